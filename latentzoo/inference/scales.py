"""Centred normal priors whose scales are learnt: one for each group of coordinates, or the horseshoe.

Scales may have a leading axis of chains. Their densities are those of their logarithms.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class GroupScales:
    """First come the groups, each with a Gamma scale, and then the coordinates whose prior is fixed.

    Attributes:
        sizes: The number of coordinates in each group.
        shapes: Those of the scales' priors.
        means: Likewise.
        fixed_precision: That of every coordinate, with 0 in the groups.
    """

    sizes: Ints
    shapes: Floats
    means: Floats
    fixed_precision: Floats

    def start(self) -> Floats:
        return self.means / self.shapes

    def precision(self, scales: Floats) -> Floats:
        """That of every coordinate, with 0 outside the groups."""
        return np.asarray(scales[..., : len(self.sizes)] ** -2.0 @ self.membership)

    def by_scale(self, scales: Floats, by_coordinate: Floats) -> Floats:
        """A derivative by the log scales, from that by each coordinate's log standard deviation."""
        return by_coordinate @ self.membership.T

    def log_prior(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Its value, and the two positive terms whose difference is its gradient."""
        rate = self.shapes * scales / self.means
        return (self.shapes * np.log(scales) - rate).sum(axis=-1), self.shapes, rate

    def log_joint(self, points: Floats, scales: Floats) -> Floats:
        """Of the coordinates and the log scales."""
        precision = self.precision(scales)
        volume = np.log(precision[..., : self.sizes.sum()]).sum(axis=-1)
        squares = np.vecdot(precision + self.fixed_precision, points**2)
        return np.asarray(self.log_prior(scales)[0] + (volume - squares) / 2)

    def updated(self, scales: Floats, squares: Floats, determined: Floats) -> Floats:
        """MacKay's update, from each coordinate's square and how far the rows determine it."""
        _, up, down = self.log_prior(scales)
        gain = self.by_scale(scales, squares * self.precision(scales)) + up
        return np.asarray(scales * np.sqrt(gain / (self.by_scale(scales, determined) + down)))

    @cached_property
    def membership(self) -> Floats:
        """(group, coordinate)."""
        edges, at = np.cumsum([0, *self.sizes])[:, None], np.arange(len(self.fixed_precision))
        return np.asarray(1.0 * ((edges[:-1] <= at) & (at < edges[1:])))


@dataclass(frozen=True, eq=False)
class HorseshoeScales(GroupScales):
    """The last group has the regularised horseshoe (Piironen and Vehtari 2017).

    Its precision is `1 / (scale * local)^2 + 1`. The scale is half-Cauchy, with its entry of `means` as the
    median. So is each local scale, with the median 1; those follow the groups' scales.
    """

    n_local: int

    def start(self) -> Floats:
        # About half a standard error: a clear effect grows from there, and noise sinks.
        return np.append(super().start(), np.full(self.n_local, max(self.n_local / 10, 3)))

    def precision(self, scales: Floats) -> Floats:
        precision = super().precision(scales)
        precision[..., self.own] = np.repeat(self._spike(scales) + 1, self.sizes[-1] // self.n_local, axis=-1)
        return precision

    def by_scale(self, scales: Floats, by_coordinate: Floats) -> Floats:
        by_term = by_coordinate[..., self.own].reshape(*scales.shape[:-1], self.n_local, -1).sum(axis=-1)
        local = by_term / (1 + 1 / self._spike(scales))
        others = super().by_scale(scales, by_coordinate)[..., :-1]
        return np.asarray(np.concatenate([others, local.sum(axis=-1, keepdims=True), local], axis=-1))

    def log_prior(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        ones, n_gamma = np.ones(self.n_local), len(self.sizes) - 1
        shapes, size = np.r_[self.shapes[:-1], 1, ones], scales / np.r_[self.means, ones]
        is_gamma = np.arange(len(shapes)) < n_gamma
        value = shapes * np.log(size) - np.where(is_gamma, shapes * size, np.log1p(size**2))
        return value.sum(axis=-1), shapes, np.where(is_gamma, shapes * size, 2 / (1 + size**-2.0))

    def updated(self, scales: Floats, squares: Floats, determined: Floats) -> Floats:
        """Half a step, since the scale and the local scales would each make the whole of one change."""
        return np.asarray(np.sqrt(scales * super().updated(scales, squares, determined)))

    @property
    def own(self) -> slice:
        return slice(int(self.sizes[:-1].sum()), int(self.sizes.sum()))

    def _spike(self, scales: Floats) -> Floats:
        return (scales[..., -self.n_local - 1, None] * scales[..., -self.n_local :]) ** -2.0
