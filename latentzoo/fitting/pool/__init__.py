"""A pool of fits, weighed and corrected by a regression on their out-of-fold predictions."""
