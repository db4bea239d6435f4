"""Array type names, the one reading of `random_state`, and counts as shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Labels = NDArray[Any]
type Seed = int | np.random.Generator | np.random.RandomState | None


def as_generator(seed: Seed) -> np.random.Generator:
    """A generator for any form of `random_state` that scikit-learn or NumPy users pass."""
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31))
    return np.random.default_rng(seed)


def shares(counts: Floats, axis: int = -1) -> Floats:
    """Counts as proportions along an axis."""
    return np.asarray(counts / np.maximum(counts.sum(axis=axis, keepdims=True), 1e-300))
