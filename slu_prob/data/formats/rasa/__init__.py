"""Rasa's training data: YAML of versions 2 and 3, JSON, and project directories."""
