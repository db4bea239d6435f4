"""Plausible values for a row's missing cells, from a joint model of the features.

The model is one Gaussian, fitted by EM with the label among its columns, so that cells may be missing at
random given the label too. A skewed number enters by its normal scores. A category is drawn as one of its
levels, with the chances that linear discriminant analysis gives it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.storage.registry import storable
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.rows import UNLABELLED, Rows, patterns

N_COMPLETIONS = 32
_SKEWED = 1.0
_MOST_STEPS, _TOLERANCE = 100, 1e-4
_BLOCK_NUMBERS = 2_000_000
_DIMENSIONS, _CANDIDATES = 32, 240


@storable("Choice")
@dataclass(frozen=True, eq=False)
class Choice:
    """Some columns that together take only the `points` (level, column), with these `shares`."""

    columns: Ints
    points: Floats
    shares: Floats


class Completed(NamedTuple):
    """Some rows, the complete ones first, with the others repeated for each completion in turn.

    Attributes:
        rows: With their missing cells.
        x: With those filled in.
        versions: (row, completion): where each of the original rows stands. A complete one has one place.
    """

    rows: Rows
    x: Floats
    versions: Ints

    @staticmethod
    def of(rows: Rows, lacking: Bools, filled: Floats, completions: Floats) -> "Completed":
        """`completions` (completion, row, column) are of the `lacking` rows. The others are as `filled`."""
        n_complete, (n_versions, n_lacking, width) = int((~lacking).sum()), completions.shape
        versions = np.empty((len(rows), n_versions), int)
        versions[~lacking] = np.arange(n_complete)[:, None]
        versions[lacking] = n_complete + np.arange(n_versions * n_lacking).reshape(n_versions, -1).T
        order = np.r_[np.flatnonzero(~lacking), np.tile(np.flatnonzero(lacking), n_versions)]
        return Completed(
            rows.take(order), np.vstack([filled[~lacking], completions.reshape(-1, width)]), versions
        )


@storable("Imputer")
@dataclass(frozen=True, eq=False)
class Imputer:
    """The Gaussian, and how the features are brought to it.

    Attributes:
        mean: With `covariance`, of the standardised features after any normal scores.
        covariance: See `mean`.
        skewed: The columns that have normal scores.
        scores: Those.
        ends: The least and the greatest of each column, which no completion passes.
        choices: The categories, and the numbers with two values.
        strata: (completion, dimension): in which of equally likely slices each missing cell of a row falls.
    """

    mean: Floats
    covariance: Floats
    skewed: Ints
    scores: NormalScores
    ends: Floats
    choices: list[Choice]
    strata: Ints

    @staticmethod
    def of(rows: Rows) -> "Imputer":
        x, weight, width = rows.x.copy(), rows.weight, rows.n_features
        ends = np.nan_to_num([np.fmin.reduce(x), np.fmax.reduce(x)])
        codes = [first + np.arange(len(shares)) for first, shares in rows.layout.codes.items()]
        is_pair = (np.isnan(x) | (x == ends[0]) | (x == ends[1])).all(axis=0)
        is_code = rows.layout.is_code(width)
        skewed = np.flatnonzero(~is_pair & (np.abs(_skewness(x, weight)) > _SKEWED))
        scores = NormalScores.of(x[:, skewed], weight, 12)
        x[:, skewed] = scores(x[:, skewed])
        labels = np.where(rows.y[:, None] == UNLABELLED, np.nan, np.eye(rows.n_classes)[rows.y])
        mean, covariance = _fit_gaussian(np.c_[x, labels], weight)
        choices = [_choice(x, own, mean) for own in [*codes, *np.flatnonzero(is_pair & ~is_code)[:, None]]]
        own = covariance[:width, :width].copy()
        return Imputer(mean[:width], own, skewed, scores, ends, choices, _strata(min(width, _DIMENSIONS)))

    def complete(self, rows: Rows) -> Completed:
        """A row's completions depend on that row alone, and not on its label."""
        lacking = np.isnan(rows.x).any(axis=1)
        given = rows.x[lacking]
        x = given.copy()
        x[:, self.skewed] = self.scores(np.clip(x, *self.ends)[:, self.skewed])
        drawn = np.zeros((len(self.strata), *x.shape))
        for seen, which in patterns(x) if len(x) else ():
            columns, values = self._draw(x[which], seen)
            drawn[:, which[:, None], columns] = values
        for j, values, scores in zip(self.skewed, self.scores.values, self.scores.scores, strict=True):
            drawn[..., j] = np.interp(drawn[..., j], scores, values)
        return Completed.of(
            rows, lacking, rows.x, np.where(np.isnan(given), np.clip(drawn, *self.ends), given)
        )

    def _draw(self, x: Floats, seen: Bools) -> tuple[Ints, Floats]:
        """The missing columns, and their values (completion, row, column): each given those before it."""
        choices = [at for at, choice in enumerate(self.choices) if not seen[choice.columns[0]]]
        numbers = np.flatnonzero(~seen & self._is_number)
        columns = np.concatenate([*(self.choices[at].columns for at in choices), numbers])
        covariance = np.linalg.inv(self._precision[np.ix_(columns, columns)])
        pull = np.where(seen, x - self.mean, 0) @ self._precision[:, columns]
        root, n_versions = np.linalg.cholesky(covariance), len(self.strata)
        whiten = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
        values = np.tile(self.mean[columns] - pull @ covariance, (n_versions, 1, 1))
        strata = self.strata.take(np.arange(len(choices) + len(numbers)), axis=1, mode="wrap")
        start = 0
        for at, stratum in zip(choices, strata.T, strict=False):
            points = self.choices[at].points
            own = slice(start, start := start + points.shape[1])
            centre, levels = values[..., own] @ whiten[own, own].T, points @ whiten[own, own].T
            logits = self._log_weights[at] + centre @ levels.T - (levels**2).sum(axis=1) / 2
            ladder = np.exp(logits - logits.max(axis=2, keepdims=True)).cumsum(axis=2)
            level = (ladder < ladder[..., -1:] * (stratum[:, None, None] + 0.5) / n_versions).sum(axis=2)
            values[..., start:] += (levels[level] - centre) @ root[start:, own].T
            values[..., own] = points[level]
        values[..., start:] += (
            _normal_points(n_versions)[strata[:, len(choices) :]] @ root[start:, start:].T
        )[:, None]
        return columns, values

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _is_number(self) -> Bools:
        return ~np.isin(np.arange(len(self.mean)), [j for choice in self.choices for j in choice.columns])

    @cached_property
    def _log_weights(self) -> list[Floats]:
        """Each level's share over its Gaussian density, which turns that given the row into Bayes' rule."""
        found = []
        for choice in self.choices:
            away, spread = (
                choice.points - self.mean[choice.columns],
                self.covariance[np.ix_(*[choice.columns] * 2)],
            )
            found.append(np.log(choice.shares) + np.vecdot(away, np.linalg.solve(spread, away.T).T) / 2)
        return found


def _skewness(x: Floats, weight: Floats) -> Floats:
    total = np.maximum(weight @ ~np.isnan(x), 1e-300)
    away = np.nan_to_num(x - weight @ np.nan_to_num(x) / total)
    return np.asarray(weight @ away**3 / total / np.maximum(weight @ away**2 / total, 1e-100) ** 1.5)


def _choice(x: Floats, columns: Ints, mean: Floats) -> Choice:
    own = x[:, columns]
    points = np.unique(own[~np.isnan(own[:, 0])], axis=0)
    points = points if len(points) else mean[None, columns]
    shares = np.linalg.lstsq(np.c_[points, np.ones(len(points))].T, np.r_[mean[columns], 1])[0]
    return Choice(columns, points, np.maximum(shares, 1e-4))


def _fit_gaussian(x: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance. Columns are drawn towards independence only if they have few rows."""
    gaps, total, width = np.isnan(x), weight.sum(), x.shape[1]
    n_seen = np.maximum(weight @ ~gaps, 1)
    mean = weight @ np.nan_to_num(x) / n_seen
    variance = np.maximum(weight @ np.nan_to_num(x - mean) ** 2 / n_seen, 1e-6)
    doubt = np.maximum(width**2 / n_seen, 1e-4 * total)  # in rows
    kept = np.sqrt(total / (total + doubt))
    covariance, counts = np.diag(variance), gaps.sum(axis=1)
    batches = [
        (rows, np.nonzero(gaps[rows])[1].reshape(-1, count))
        for count in np.unique(counts[counts > 0])
        for alike in [np.flatnonzero(counts == count)]
        for rows in np.array_split(alike, min(len(alike), 1 + len(alike) * count**2 // _BLOCK_NUMBERS))
    ]
    for _ in range(_MOST_STEPS if batches else 1):
        precision, away, scatter = np.linalg.inv(covariance), np.nan_to_num(x - mean), np.zeros(width**2)
        pull = away @ precision
        for rows, columns in batches:
            cells = columns[:, :, None] * width + columns[:, None]
            spread = np.linalg.inv(precision.take(cells))
            away[rows[:, None], columns] = -np.matvec(spread, pull[rows[:, None], columns])
            scatter += np.bincount(cells.ravel(), (spread * weight[rows, None, None]).ravel(), width**2)
        shift, earlier = weight @ away / total, covariance
        moments = (scatter.reshape(width, width) + (away.T * weight) @ away) / total - np.outer(shift, shift)
        mean, covariance = mean + shift, moments * np.outer(kept, kept) + np.diag((1 - kept**2) * variance)
        if np.abs(covariance - earlier).max() < _TOLERANCE:
            break
    return mean, covariance


def _normal_points(size: int) -> Floats:
    """The middles of equally likely slices of a normal distribution, stretched to its variance."""
    points = ndtri((np.arange(size) + 0.5) / size)
    return np.asarray(points / points.std())


def _strata(width: int) -> Ints:
    """A Latin hypercube, each dimension of which is chosen to have little to do with those just before it."""
    rng, points = np.random.default_rng(0), _normal_points(N_COMPLETIONS)
    moments, chosen = np.array([points, (points**2 - 1) / 2]), [np.arange(N_COMPLETIONS)]
    while len(chosen) < width:
        tried = rng.permuted(np.tile(chosen[0], (_CANDIDATES, 1)), axis=1)
        overlap = np.einsum("aim,bjm->iabj", moments[:, tried], moments[:, np.array(chosen[-8:])])
        chosen.append(tried[(overlap**2).sum(axis=(1, 2, 3)).argmin()])
    return np.array(chosen).T.copy()
