"""From a specification and a dataset to a fit, which is a value."""
