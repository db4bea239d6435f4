"""The arithmetic behind the models: compiled kernels, M steps, chains and predictive forms."""
