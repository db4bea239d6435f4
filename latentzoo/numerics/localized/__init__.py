"""Localized LDA: for each query, a linear discriminant fitted to the training rows around it."""
