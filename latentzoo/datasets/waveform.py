"""The waveform problem of Breiman, Friedman, Olshen and Stone (1984)."""

from typing import Literal, overload

import numpy as np
from scipy.special import logsumexp

from latentzoo.arguments import check_count, read_seed
from latentzoo.arrays import Floats, Seed
from latentzoo.datasets.samples import (
    Sample,
    SampleWithProbabilities,
    as_probabilities,
    as_sample,
    numbered,
)
from latentzoo.memory import require_memory

_POSITIONS = np.arange(1, 22)
_TRIANGLES = np.array([np.maximum(6.0 - np.abs(_POSITIONS - peak), 0.0) for peak in (11, 15, 7)])
_WAVE_PAIRS = _TRIANGLES[[[0, 1], [0, 2], [1, 2]]]  # (class, wave, position)
_CLASS_NAMES = numbered("wave_", 3)
_N_QUADRATURE_NODES = 64


@overload
def make_waveform(
    n_samples: int = ..., *, random_state: Seed = ..., return_probabilities: Literal[False] = ...
) -> Sample: ...
@overload
def make_waveform(
    n_samples: int = ..., *, random_state: Seed = ..., return_probabilities: Literal[True]
) -> SampleWithProbabilities: ...
def make_waveform(
    n_samples: int = 300, *, random_state: Seed = None, return_probabilities: bool = False
) -> Sample | SampleWithProbabilities:
    """Draw noisy blends of two triangular waves, observed at 21 positions.

        class ~ Uniform{1, 2, 3}
        blend ~ Uniform(0, 1)
        x     ~ Normal(blend * first_wave[class] + (1 - blend) * second_wave[class], I)

    Returns `X, y`. With `return_probabilities`, a third item holds the true p(class | x) of each
    row, with one column per class in sorted order, as `predict_proba` has them.
    """
    check_count("n_samples", n_samples)
    floats_per_row = 5 * (_N_QUADRATURE_NODES if return_probabilities else len(_POSITIONS))
    require_memory(8.0 * n_samples * floats_per_row, f"Drawing {n_samples:,} rows", "Lower n_samples.")
    rng = read_seed(random_state)
    classes = rng.integers(len(_WAVE_PAIRS), size=n_samples)
    blend = rng.uniform(size=(n_samples, 1))
    signal = blend * _WAVE_PAIRS[classes, 0] + (1 - blend) * _WAVE_PAIRS[classes, 1]
    features = signal + rng.standard_normal(signal.shape)

    sample = as_sample(features, classes, _CLASS_NAMES)
    if not return_probabilities:
        return sample
    log_joint = np.column_stack([_log_density(features, *waves) for waves in _WAVE_PAIRS])
    return *sample, as_probabilities(log_joint, _CLASS_NAMES)


def _log_density(features: Floats, first_wave: Floats, second_wave: Floats) -> Floats:
    """Integrate the blend out by Gauss-Legendre quadrature, dropping terms that all classes share."""
    nodes, weights = np.polynomial.legendre.leggauss(_N_QUADRATURE_NODES)
    blend = (nodes[:, None] + 1) / 2
    means = blend * first_wave + (1 - blend) * second_wave
    return np.asarray(logsumexp(features @ means.T - (means**2).sum(axis=1) / 2 + np.log(weights), axis=1))
