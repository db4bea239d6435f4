"""The softmax, and what its data say about its parameters."""

import numpy as np
from scipy.linalg import block_diag

from latentzoo.arrays import Floats


def log_softmax(logits: Floats, axis: int = 0) -> Floats:
    """SciPy's function without its handling of infinities, which doubles the cost of a sweep."""
    shifted = logits - logits.max(axis=axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)))


def softmax_information(probability: Floats, weight: Floats, slopes: Floats) -> Floats:
    """Fisher's information about the parameters of a softmax in which each class has its own.

    `probability` is (class, row), and `slopes` (class, parameter, row) holds the logits' derivatives.
    """
    root = np.sqrt(weight)
    spread = slopes * (probability * root)[:, None]
    own = block_diag(*(spread @ (slopes * root).transpose(0, 2, 1)))
    flat = spread.reshape(-1, len(weight))
    return np.asarray(own - flat @ flat.T)
