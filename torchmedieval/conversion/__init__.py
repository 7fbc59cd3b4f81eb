"""Models from other tools, turned into ours."""
