"""One file for each model: its equations, its prior, its PyMC graph, and the map to its predictive form.

Importing a model loads neither PyMC nor Numba. What fits it quickly is in `numerics`.
"""
