"""`summary()`: each model's parameters as a paper prints them."""
