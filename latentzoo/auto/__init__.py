"""Pooling the zoo's models by their out-of-fold predictions."""
