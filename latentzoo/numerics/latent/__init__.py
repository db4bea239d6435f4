"""Latent classification models (Langseth and Nielsen 2005)."""
