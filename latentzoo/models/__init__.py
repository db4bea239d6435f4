"""What each model is: its parameters, prior, PyMC graph, M step and conditionals."""
