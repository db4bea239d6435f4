"""How any model is fitted. Nothing here names a particular model."""
