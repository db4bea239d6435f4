"""Simard's tangent distance between grey-level images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from latentzoo.arguments import check_count, check_positive
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.euclidean import squared_euclidean
from latentzoo.kernels.transformation import Transformation

_TANGENTS = ("horizontal", "vertical", "rotation", "scaling", "stretch", "shear", "thickness")
_RIDGE = 1e-13  # relative; lets tangents vanish (a blank image) or coincide (equal images)


@dataclass
class TangentDistance(Transformation):
    """The distance between the planes that touch each image's small deformations.

        D(x, y) = min over a, b of |x + T_x a - y - T_y b| + penalty |(a, b)|

    The columns of T_x are the derivatives of x under each deformation. An amount of one moves the edge
    of the image, or of a stroke, by about a pixel.

    Parameters
    ----------
    shape
        Height and width. Each row of the data is one image, flattened line by line.
    tangents
        Any of "horizontal", "vertical", "rotation", "scaling", "stretch", "shear" and "thickness".
    smoothing
        The standard deviation, in pixels, of the blur applied before taking derivatives.
    """

    shape: tuple[int, int]
    tangents: Sequence[str] = _TANGENTS
    smoothing: float = 0.5

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,):
            raise InputError(f"shape must be the height and width of an image, not {self.shape!r}.")
        for side in self.shape:
            check_count("Each side of an image", side, 2)
        if len(self.tangents) == 0 or not set(self.tangents) <= set(_TANGENTS):
            raise InputError(f"tangents must be a list of names from {_TANGENTS}, not {self.tangents!r}.")
        if 2 * len(self.tangents) >= np.prod(self.shape):
            raise InputError(
                f"With {len(self.tangents)} tangents, all images of shape {self.shape} look alike. "
                "Use fewer tangents."
            )
        check_positive("smoothing", self.smoothing, zero=True)

    def check(self, X: Floats) -> None:
        if X.shape[1] != np.prod(self.shape):
            raise InputError(
                f"An image of shape {self.shape} has {np.prod(self.shape)} pixels, "
                f"but the data has {X.shape[1]} columns."
            )

    def tangent_vectors(self, X: Floats) -> Floats:
        """The derivatives of each flattened image, of shape (rows, tangents, pixels)."""
        images = np.asarray(X, dtype=np.float64).reshape(len(X), *self.shape)
        blurred = gaussian_filter(images, self.smoothing, mode="nearest", axes=(1, 2))
        down, right = np.gradient(blurred, axis=(1, 2))
        middle = (np.array(self.shape) - 1) / 2
        v, u = (np.indices(self.shape) - middle[:, None, None]) / middle.max()
        derivatives = {
            "horizontal": right,
            "vertical": down,
            "rotation": v * right - u * down,
            "scaling": u * right + v * down,
            "stretch": u * right - v * down,
            "shear": v * right + u * down,
            "thickness": np.hypot(right, down),
        }
        return np.stack([derivatives[name].reshape(len(X), -1) for name in self.tangents], axis=1)

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        plain = squared_euclidean(X, Y)
        normal, pull = _normal_equations(X, Y, self.tangent_vectors(X), self.tangent_vectors(Y))
        ridge = _RIDGE * np.trace(normal, axis1=2, axis2=3) + 1e-100
        if penalty:
            return _penalised(plain, normal, pull, ridge, penalty)
        np.einsum("ijkk->ijk", normal)[...] += ridge[..., None]
        amounts = np.linalg.solve(normal, pull[..., None])[..., 0]
        return np.asarray(np.maximum(plain - (amounts * pull).sum(axis=-1), 0))


def _normal_equations(X: Floats, Y: Floats, x_tangents: Floats, y_tangents: Floats) -> tuple[Floats, Floats]:
    """T'T and T'(x - y) for every pair, where T holds the tangents of both images."""
    k = x_tangents.shape[1]
    cross = np.tensordot(x_tangents, y_tangents, axes=(2, 2))
    normal = np.empty((len(X), len(Y), 2 * k, 2 * k))
    normal[..., :k, :k] = (x_tangents @ x_tangents.mT)[:, None]
    normal[..., k:, k:] = y_tangents @ y_tangents.mT
    normal[..., :k, k:] = cross.transpose(0, 2, 1, 3)
    normal[..., k:, :k] = cross.transpose(0, 2, 3, 1)
    x_pull = x_tangents @ X[:, :, None] - x_tangents @ Y.T
    y_pull = y_tangents @ X.T - y_tangents @ Y[:, :, None]
    return normal, np.concatenate([x_pull.transpose(0, 2, 1), y_pull.transpose(2, 0, 1)], axis=-1)


def _penalised(plain: Floats, normal: Floats, pull: Floats, ridge: Floats, penalty: float) -> Floats:
    """The minimum is the ridge regression whose `ridge * |amounts| = penalty * distance`; bisect for it."""
    values, vectors = np.linalg.eigh(normal)
    values = np.maximum(values, 0)
    pull_squares = (pull[..., None, :] @ vectors)[..., 0, :] ** 2
    low, high = ridge, ridge / _RIDGE**2
    for _ in range(30):
        ridge = np.sqrt(low * high)
        shifted = values + ridge[..., None]
        explained = pull_squares / shifted
        squared_size = (explained / shifted).sum(axis=-1)
        size = np.sqrt(squared_size)
        distance = np.sqrt(np.maximum(plain - explained.sum(axis=-1) - ridge * squared_size, 0))
        too_small = ridge * size < penalty * distance
        low, high = np.where(too_small, ridge, low), np.where(too_small, high, ridge)
    return np.asarray(np.minimum((distance + penalty * size) ** 2, plain))
