"""What a user asks of a fit: tables of predictions, effects, imputed cells, coefficients and graphs."""
