"""The latent model's factors in a readable form: uncorrelated over all rows, and rotated by varimax."""

from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, shares
from latentzoo.inference.alignment import match
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.structures import LatentStructure

_MOST_STEPS, _SETTLED = 200, 1e-3
_LEAST_SIGNAL = 0.5  # the share of a factor's squared loadings that its mean loadings keep


class Rotated(NamedTuple):
    """Draws of one factor analyser, whose factors have mean 0 and variance 1 over all its rows.

    Attributes:
        loadings: (draw, feature, factor): the correlation of each feature with each factor.
        communality: (draw, feature): the share of its variance that the factors explain, spare ones too.
        sd: (draw, feature): its standard deviation, in the model's units.
        mean: (draw, class, factor).
        covariance: (draw, class, factor, factor).
    """

    loadings: Floats
    communality: Floats
    sd: Floats
    mean: Floats
    covariance: Floats


def rotated(model: LatentStructure, draws: Parameters, component: int = 0) -> Rotated:
    """The strongest factor is first, with its largest loading positive. Spare factors are left out."""
    parts, unit = model.components(draws), np.eye(model.n_factors)
    joint = draws["class_prob"][..., None] * draws.get("weights", 1.0)
    weight, mean = shares(joint[..., component] + 1e-300)[..., None], draws["factor_mean"]
    mean, within = (
        mean - (weight * mean).sum(axis=1, keepdims=True),
        draws["factor_variance"][..., None] * unit,
    )
    root = np.linalg.cholesky((weight[..., None] * (within + mean[..., None] * mean[:, :, None])).sum(axis=1))
    loadings = parts.loadings[:, component] @ root
    explained = (loadings**2).sum(axis=2)
    sd = np.sqrt(explained + parts.noise_variance[:, component % parts.noise_variance.shape[1]])
    turn = _aligned_varimax(loadings / sd[..., None])
    scoring = turn.mT @ np.linalg.inv(root)
    covariance = scoring[:, None] @ within @ scoring[:, None].mT
    return Rotated(loadings @ turn / sd[..., None], explained / sd**2, sd, mean @ scoring.mT, covariance)


def _aligned_varimax(loadings: Floats) -> Floats:
    """Each draw is rotated for itself, so that the intervals hold the doubt about the rotation too."""
    reference = loadings[-1:] @ np.linalg.eigh(loadings[-1].T @ loadings[-1])[1]
    reference = reference @ _varimax(reference)
    turn = _nearest_rotation(loadings.mT @ reference)  # a common start, since varimax has several maxima
    turn = turn @ _varimax(loadings @ turn)
    order, sign = match((loadings @ turn).mT, signed=True)
    turn = np.take_along_axis(turn, order[:, None], axis=2) * sign[:, None]
    turned = loadings @ turn
    typical, squares = turned.mean(axis=0), (turned**2).sum(axis=1).mean(axis=0)
    strength = (typical**2).sum(axis=0)
    kept = np.argsort(-strength)
    kept = kept[(strength > _LEAST_SIGNAL * squares + _SETTLED**2)[kept] | (kept == kept[0])]
    return np.asarray(turn[..., kept] * np.copysign(1, typical[np.abs(typical).argmax(axis=0)[kept], kept]))


def _varimax(loadings: Floats) -> Floats:
    """The rotations that maximise the variance of each factor's squared loadings (Kaiser 1958)."""
    turn = np.tile(np.eye(loadings.shape[2]), (len(loadings), 1, 1))
    moving = np.arange(len(loadings))
    for _ in range(_MOST_STEPS):
        own, before = loadings[moving], turn[moving]
        turned = own @ before
        squares = turned * turned
        slope = own.mT @ (turned * (squares - squares.mean(axis=1, keepdims=True)))
        # Leaning to the present rotation keeps the steps from swinging to and fro round the maximum.
        lean = (squares**2).sum(axis=1).max(axis=1)[:, None, None] / 4
        turn[moving] = _nearest_rotation(slope + lean * before)
        if not len(moving := moving[np.abs(own @ turn[moving] - turned).max(axis=(1, 2)) > _SETTLED / 10]):
            break
    return turn


def _nearest_rotation(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return np.asarray(left @ right)
