"""Case files: their settings, reading them, and building the models that they describe."""
