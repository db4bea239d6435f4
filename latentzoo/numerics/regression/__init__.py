"""Softmax and ordinal regression on basis functions: their densities, bases and missing cells."""
