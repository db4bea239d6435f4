"""The arithmetic behind the models."""
