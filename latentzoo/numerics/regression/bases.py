"""Basis functions whose coefficients, under independent normal priors, make a Gaussian process.

Each basis keeps the leading principal components of its kernel over a sample of the rows, centred, and scaled
so that a unit scale gives a function of unit variance. The cost of a fit is then linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from latentzoo.arrays import Floats, Ints
from latentzoo.kernels.inputs import gram_matrix
from latentzoo.numerics.regression.sample import principal_axes, with_fixed_signs
from latentzoo.storage.registry import storable
from latentzoo.tables.ranks import NormalScores

ORDERS = np.arange(1, 9)
_DECAY = 1.25  # between the roughness of a random walk and that of a cubic spline
_EVENING = 0.2
_KNOTS = 12  # with more, a value that many rows share would become a cliff
_BLOCK_ROWS = 2000


def matern(distance: Floats) -> Floats:
    """The Matern kernel of order 5/2, for distances that already carry its factor of root 5."""
    return np.asarray((1 + distance + distance**2 / 3) * np.exp(-distance))


@storable("ColumnRanks")
@dataclass(frozen=True, eq=False)
class Ranks:
    """The normal scores of the columns that have more than two values."""

    columns: Ints
    scores: NormalScores

    @staticmethod
    def of(x: Floats) -> "Ranks":
        """`x` may have gaps."""
        columns = np.flatnonzero([len(np.unique(column[~np.isnan(column)])) > 2 for column in x.T])
        return Ranks(columns, NormalScores.of(x[:, columns], np.ones(len(x)), _KNOTS))

    def waves(self, x: Floats) -> Floats:
        """(row, column, order): cosines of each cell's rank, the faster ones the weaker."""
        rank = special.ndtr(self.scores(x[:, self.columns]))
        return np.asarray(np.sqrt(2) * np.cos(np.pi * ORDERS * rank[..., None]) / ORDERS**_DECAY)

    def evened(self, x: Floats) -> Floats:
        """Part of the way to the normal scores, which draws in long tails and keeps the gaps between rows."""
        evened, share = x.copy(), _EVENING
        evened[:, self.columns] = (1 - share) * x[:, self.columns] + share * self.scores(x[:, self.columns])
        return evened


@storable("Additive")
@dataclass(frozen=True, eq=False)
class Additive:
    """Smooth functions of one column at a time."""

    ranks: Ranks
    relevance: Floats

    def __call__(self, x: Floats) -> Floats:
        return (self.ranks.waves(x) * self.relevance[self.ranks.columns, None]).reshape(len(x), -1)


@storable("Radial")
@dataclass(frozen=True, eq=False)
class Radial:
    """A row's likeness to each landmark, with every column stretched by its relevance."""

    ranks: Ranks
    relevance: Floats
    landmarks: Floats

    def __call__(self, x: Floats) -> Floats:
        return matern(cdist(*(self.ranks.evened(each) * self.relevance for each in (x, self.landmarks))))


@storable("GivenKernel")
@dataclass(frozen=True, eq=False)
class GivenKernel:
    """The same by a kernel of the user's, which sees rows in the table's units."""

    kernel: Any
    location: Floats
    scale: Floats
    landmarks: Floats

    def __call__(self, x: Floats) -> Floats:
        return gram_matrix(self.kernel, *(self.location + self.scale * each for each in (x, self.landmarks)))


@storable("Basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """`(functions(x) - centre) @ projection`."""

    functions: Callable[[Floats], Floats]
    centre: Floats
    projection: Floats

    @staticmethod
    def of_functions(functions: Additive, x: Floats, most: int) -> "Basis":
        values = functions(x)
        sizes, axes = principal_axes(values - values.mean(axis=0), most)
        return Basis(functions, values.mean(axis=0), axes * np.sqrt(len(x) / np.sum(sizes**2)))

    @staticmethod
    def of_kernel(functions: Radial | GivenKernel, most: int) -> "Basis":
        """Nystrom's features. An indefinite kernel loses its negative eigenvalues."""
        gram = functions(functions.landmarks)
        centre = gram.mean(axis=0)
        values, axes = np.linalg.eigh(gram - centre - centre[:, None] + centre.mean())
        kept = np.flatnonzero(values > 1e-7 * np.abs(values).max() + 1e-12 * np.abs(gram).max())[::-1][:most]
        stretch = np.sqrt(len(gram) / (values[kept] * values[kept].sum()))
        return Basis(functions, centre, with_fixed_signs(axes[:, kept]) * stretch)

    @property
    def width(self) -> int:
        return int(self.projection.shape[1])

    def __call__(self, x: Floats) -> Floats:
        blocks = np.array_split(x, 1 + len(x) // _BLOCK_ROWS)
        return np.vstack([(self.functions(block) - self.centre) @ self.projection for block in blocks])
