"""Discriminant coordinates: the axes along which a mixture's means differ most."""

import numpy as np
import scipy.linalg

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.form import Mixture


def projection(mixture: Mixture, n_axes: int) -> tuple[Floats, Floats]:
    """The origin and the axes of the discriminant coordinates, from matrices averaged over the draws."""
    components, weights = mixture.components, mixture.mass
    origin = np.einsum("sc,scp->sp", weights, components.mean)
    gaps = (components.mean - origin[:, None]) * np.sqrt(weights / len(weights))[..., None]
    within = np.einsum("sc,scij->ij", weights / len(weights), components.covariance())
    return origin.mean(axis=0), discriminant_axes(np.tensordot(gaps, gaps, ((0, 1), (0, 1))), within, n_axes)


def axes_by_draw(mixture: Mixture, usual: Floats) -> Floats:
    """Each draw's own axes (draw, feature, axis), pointing the same way as the usual ones."""
    found = []
    for s, weights in enumerate(mixture.mass):
        components = mixture.components.take([s])
        gaps = components.mean[0] - weights @ components.mean[0]
        within = np.tensordot(weights, components.covariance()[0], 1)
        axes = discriminant_axes((gaps.T * weights) @ gaps, within, usual.shape[1])
        found.append(axes * np.where((within @ axes * usual).sum(axis=0) < 0, -1, 1))
    return np.array(found)


def discriminant_axes(between: Floats, within: Floats, n_axes: int) -> Floats:
    """The leading solutions of `between v = lambda within v`, with `V' within V = I` and a fixed sign."""
    axes = scipy.linalg.eigh(between, within)[1][:, ::-1][:, :n_axes]
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))


def decompose(coordinates: Floats, directions: Floats, precision: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition of their product, with directions of unit Mahalanobis length."""
    root, rank = np.linalg.cholesky(precision), coordinates.shape[-1]
    left, values, right = np.linalg.svd(coordinates @ directions @ root, full_matrices=False)
    return left[..., :rank], values[..., :rank], right[..., :rank, :] @ np.linalg.inv(root)


def as_canonical_variates(draws: Parameters) -> Parameters:
    """The same reduced-rank means, with each draw's directions turned into its canonical variates."""
    weights = draws["weights"][..., None]
    centre = (weights * draws["mean"]).sum(axis=1)
    centred = draws["coordinates"] - (weights * draws["coordinates"]).sum(axis=1, keepdims=True)
    directions = decompose(np.sqrt(weights) * centred, draws["directions"], draws["precision"])[2]
    agreement = (directions @ draws["precision"][-1] * directions[-1]).sum(axis=2, keepdims=True)
    directions *= np.where(agreement < 0, -1, 1)
    coordinates = (draws["mean"] - centre[:, None]) @ draws["precision"] @ directions.swapaxes(1, 2)
    return draws | {"centre": centre, "directions": directions, "coordinates": coordinates}
