"""What we need of the operating system: cores, and files that are whole or absent."""
