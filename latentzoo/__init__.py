"""A model zoo for Bayesian classification."""

import lazy_loader

# Names load on first use, so that `latentzoo --help` does not wait for scikit-learn or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.2.0"
