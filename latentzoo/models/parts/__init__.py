"""Fragments that the models share: the Wishart-normal block, the observed rows, and two base classes."""
