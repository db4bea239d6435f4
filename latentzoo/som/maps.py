"""Training one self-organising map with MiniSom, and measuring it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from latentzoo.arrays import Floats, Ints

_STEPS_PER_UNIT = 20
_FINAL_RADIUS = 1.0  # where MiniSom's schedule ends


@dataclass(frozen=True)
class TrainedMap:
    """A map's units, each row's nearest unit, and the three errors."""

    codebook: Floats
    winners: Ints
    quantization_error: float
    topographic_error: float
    distortion: float


def default_shape(n_rows: int) -> tuple[int, int]:
    """A square of about 5 sqrt(n) units, the usual rule, but small enough for units to share rows."""
    side = int(np.clip(np.sqrt(min(5 * np.sqrt(n_rows), n_rows / 3)), 2, 10))
    return side, side


def train_map(X: Floats, shape: tuple[int, int], n_steps: int | None, rng: np.random.Generator) -> Floats:
    """The codebook of one map from a random start, of shape (height, width, columns)."""
    try:
        from minisom import MiniSom
    except ImportError as error:
        raise ImportError(
            "SOMSelector needs MiniSom. Install it with: pip install 'latentzoo[som]'"
        ) from error
    som = MiniSom(
        *shape,
        X.shape[1],
        sigma=max(max(shape) / 2, _FINAL_RADIUS),
        decay_function="linear_decay_to_zero",
        sigma_decay_function="linear_decay_to_one",
        random_seed=int(rng.integers(2**31)),
    )
    som.random_weights_init(X)
    n_steps = n_steps or _STEPS_PER_UNIT * max(shape[0] * shape[1], 25)
    # Drawn here, because MiniSom would see only the first rows of a table longer than `n_steps`.
    som.train(X[rng.integers(len(X), size=n_steps)], n_steps)
    return np.asarray(som.get_weights())


def measure_map(codebook: Floats, X: Floats) -> TrainedMap:
    """Place the rows on the map.

    The quantisation error is the mean distance to the nearest unit. The topographic error is the share of
    rows whose two nearest units do not touch. The distortion is the mean squared distance to all units,
    weighted by their closeness on the grid to the nearest one; it is what training roughly minimises.
    """
    units = codebook.reshape(-1, X.shape[1])
    positions = np.indices(codebook.shape[:2]).reshape(2, -1).T
    grid_squared = cdist(positions, positions, "sqeuclidean")
    squared = cdist(X, units, "sqeuclidean")
    winners, runners_up = np.argpartition(squared, 1, axis=1)[:, :2].T
    closeness = np.exp(-grid_squared / (2 * _FINAL_RADIUS**2))
    closeness /= closeness.sum(axis=1, keepdims=True)
    return TrainedMap(
        codebook=units,
        winners=winners,
        quantization_error=float(np.sqrt(squared.min(axis=1)).mean()),
        topographic_error=float((grid_squared[winners, runners_up] > 2).mean()),
        distortion=float((closeness[winners] * squared).sum(axis=1).mean()),
    )
