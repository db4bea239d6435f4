"""Estimators that turn a classifier's scores into probabilities."""
