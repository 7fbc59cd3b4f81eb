"""What we need of the platform: cores, files that are whole or absent, and a quick start."""
