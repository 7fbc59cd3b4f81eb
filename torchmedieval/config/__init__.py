"""The settings, and reading them from YAML."""
