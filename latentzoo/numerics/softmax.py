"""The softmax, and what its data say about its parameters."""

import numpy as np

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
    flat, classes = spread.reshape(-1, len(weight)), np.arange(len(slopes))
    information = -(flat @ flat.T).reshape(slopes.shape[:2] * 2)
    information[classes, :, classes] += spread @ (slopes * root).mT
    return np.asarray(information.reshape(len(flat), len(flat)))
