"""Softmax regression on basis functions: its density, its bases, and its missing cells."""
