"""What a mixture found: its components without the empty ones, and with those that overlap taken as one."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from latentzoo.arrays import Floats, Ints, evenly_spaced, shares
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Dense

type Members = tuple[int, ...]

OVERLAPPING = 0.4
"""The Bhattacharyya distance of two normals 1.8 SD apart, whose even mixture still has a single mode."""
_FEWEST_ROWS = 3.0  # the prior alone gives a component up to one
_DRAWS = 60


@dataclass(frozen=True, eq=False)
class Cluster:
    """Draws of some components taken as one.

    Attributes:
        joint: (draw, class): the share of all rows that are of the class and in the cluster.
        mean: (draw, feature).
        covariance: (draw, block, feature, feature): one block, or one for each feature's variance alone.
        tables: (draw, level).
        df: As in `Mixture`. Tails that are too heavy for a covariance leave it as the scale matrix.
    """

    joint: Floats
    mean: Floats
    covariance: Floats
    tables: Floats
    df: float

    @staticmethod
    def of(mixture: Mixture, members: Members, *, correlated: bool = True) -> "Cluster":
        """With the moments of the members' mixture."""
        at, parts, df = list(members), mixture.components, mixture.df or np.inf
        if isinstance(parts, Dense):
            matrices = np.linalg.inv(parts.precision[:, np.array(at) % parts.precision.shape[1]])
            within = matrices[:, :, None] if correlated else np.diagonal(matrices, 0, 2, 3)[..., None, None]
        else:
            within = parts.variance(at)[..., None, None]
        tables = np.empty((mixture.n_draws, len(at), 0)) if mixture.tables is None else mixture.tables[:, at]
        joint = mixture.mass[:, at, None] * mixture.split[:, :, at].swapaxes(1, 2)
        return _pooled(joint, parts.mean[:, at], within / (1 - 2 / df if df > 2 else 1), tables, df)

    @property
    def variance(self) -> Floats:
        return np.diagonal(self.covariance, 0, 2, 3).reshape(self.mean.shape)

    @property
    def centre_name(self) -> str:
        return "mean" if self.df > 1 else "location"

    @property
    def spread_name(self) -> str:
        return "SD" if self.df > 2 else "scale"

    def predictive(self) -> "Cluster":
        """One draw that stands for all. A cluster that the draws cannot place is wide there."""
        return _pooled(self.joint[None], self.mean[None], self.covariance[None], self.tables[None], self.df)

    def distance(self, other: "Cluster") -> float:
        """Bhattacharyya's, between first draws, over the class, the numbers and the levels together."""
        average = (self.covariance[0] + other.covariance[0]) / 2
        gap = (self.mean - other.mean).reshape(*average.shape[:2], 1)
        sizes = [np.linalg.slogdet(m)[1].sum() for m in (average, self.covariance[0], other.covariance[0])]
        numbers = (gap * np.linalg.solve(average, gap)).sum() / 8 + (sizes[0] - sum(sizes[1:]) / 2) / 2
        # To first order, each table adds one less the overlap of its two versions.
        levels = ((np.sqrt(self.tables) - np.sqrt(other.tables)) ** 2).sum() / 2
        with np.errstate(divide="ignore"):
            classes = -np.log(np.sqrt(shares(self.joint) * shares(other.joint)).sum())
        return float(numbers + levels + classes)


def occupied(joint: Floats, n_rows: float) -> Ints:
    """The components that hold a few rows, or are a class's largest. `joint` is (draw, class, component)."""
    rows = n_rows * joint.mean(axis=0)
    return np.union1d(np.flatnonzero(rows.sum(axis=0) >= _FEWEST_ROWS), rows.argmax(axis=1))


def find_clusters(mixture: Mixture, n_rows: float, nearest: float = OVERLAPPING) -> list[Members]:
    """From aligned draws. The two nearest are merged until no two are nearer than `nearest`.

    A cluster must hold a row in nine draws of ten, unless it is the largest that some class has.
    """
    few = mixture.take(evenly_spaced(mixture.n_draws, _DRAWS))
    largest = few.weights.mean(axis=0).argmax(axis=1)

    @cache
    def predictive(members: Members) -> Cluster:
        return Cluster.of(few, members).predictive()

    @cache
    def distance(pair: tuple[Members, Members]) -> float:
        one, other = map(predictive, pair)
        return one.distance(other) if (one.joint * other.joint).any() else np.inf

    found: list[Members] = [(int(c),) for c in occupied(few.weights, n_rows)]
    while len(found) > 1 and distance(pair := min(combinations(found, 2), key=distance)) < nearest:
        found = sorted([*(each for each in found if each not in pair), tuple(sorted(pair[0] + pair[1]))])
    rows = [n_rows * np.quantile(mixture.mass[:, list(each)].sum(axis=1), 0.1) for each in found]
    return [each for each, size in zip(found, rows, strict=True) if size >= 1 or np.isin(each, largest).any()]


def _pooled(joint: Floats, mean: Floats, covariance: Floats, tables: Floats, df: float) -> Cluster:
    """The moments of a mixture along the second axis."""
    weight = shares(joint.sum(axis=2) + 1e-300)
    centre = np.einsum("sc,scp->sp", weight, mean)
    gaps = (mean - centre[:, None]).reshape(covariance.shape[:-1])
    spread = np.einsum("sc,scbij->sbij", weight, covariance)
    spread += np.einsum("scbi,scbj->sbij", weight[..., None, None] * gaps, gaps)
    return Cluster(joint.sum(axis=1), centre, spread, np.einsum("sc,scl->sl", weight, tables), df)
