"""Fragments that the models share."""
