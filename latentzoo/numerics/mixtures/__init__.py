"""EM and Gibbs for the conjugate Gaussian block, whose prior is in `models/parts/gaussians.py`."""
