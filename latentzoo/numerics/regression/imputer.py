"""Plausible values for a row's missing cells, from a joint model of the features.

The model is one Gaussian, fitted by EM with the label among its columns, so that cells may be missing at
random given the label too. A skewed number enters by its normal scores. A category is drawn as one of its
levels, as in the general location model: its chances are linear in the other categories, and are then
updated by the Gaussian likelihood of the numbers.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from latentzoo.arrays import Bools, Floats, Ints, seen_mean
from latentzoo.numerics.conditioning import condition
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import MOST_COMPLETED_LEVELS
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.rows import UNLABELLED, Rows, patterns

_FEW_ROWS, _MANY_ROWS = 5_000, 20_000  # with missing cells; each completion costs as much as a row
_SKEWED, _LEAST_CHANCE = 1.0, 1e-3
_MOST_STEPS, _TOLERANCE = 100, 1e-4
_BLOCK_NUMBERS = 2_000_000
_DIMENSIONS, _CANDIDATES = 32, 240


@storable("Choice")
@dataclass(frozen=True, eq=False)
class Choice:
    """Some columns that together take only the `points` (level, column)."""

    columns: Ints
    points: Floats

    def chances(self, mean: Floats) -> Floats:
        """The mixture of the levels that has this mean, without any negative weight."""
        return np.asarray(np.maximum(mean @ self.inverse[:-1] + self.inverse[-1], _LEAST_CHANCE))

    @cached_property
    def inverse(self) -> Floats:
        """From a mean, with a 1 after it, to the levels' chances."""
        return np.linalg.pinv(np.c_[self.points, np.ones(len(self.points))])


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
        tables: The columns of `levels` that had missing cells. Their dummy variables follow the features.
        strata: (completion, dimension): in which of equally likely slices each missing cell of a row falls.
    """

    mean: Floats
    covariance: Floats
    skewed: Ints
    scores: NormalScores
    ends: Floats
    choices: list[Choice]
    tables: list[int]
    strata: Ints

    @staticmethod
    def of(rows: Rows, n_rows: int) -> "Imputer":
        """From a sample of a table that has `n_rows`."""
        sizes = [len(table.labels) for table in rows.layout.tables]
        tables = [
            j
            for j in np.flatnonzero((rows.levels == UNSEEN).any(axis=0)).tolist()
            if sizes[j] <= MOST_COMPLETED_LEVELS
        ]
        (x, dummies), weight = _with_dummies(rows, tables), rows.weight
        n_lacking, width = n_rows * np.isnan(x).any(axis=1).mean(), x.shape[1]
        n_completions = 32 if n_lacking <= _FEW_ROWS else 16 if n_lacking <= _MANY_ROWS else 8
        ends = np.nan_to_num([np.fmin.reduce(x), np.fmax.reduce(x)])
        codes = [*rows.layout.code_columns, *dummies]
        is_pair = (np.isnan(x) | (x == ends[0]) | (x == ends[1])).all(axis=0)
        pairs = np.setdiff1d(np.flatnonzero(is_pair), [j for own in codes for j in own])
        skewed = np.flatnonzero(~is_pair & (np.abs(_skewness(x, weight)) > _SKEWED))
        scores = NormalScores.of(x[:, skewed], weight, 12)
        x[:, skewed] = scores(x[:, skewed])
        labels = np.where(rows.y[:, None] == UNLABELLED, np.nan, np.eye(rows.n_classes)[rows.y])
        mean, covariance = _fit_gaussian(np.c_[x, labels], weight)
        choices = [_choice(x, own) for own in [*codes, *pairs[:, None]]]
        strata, own = _strata(n_completions, min(width, _DIMENSIONS)), covariance[:width, :width].copy()
        return Imputer(mean[:width], own, skewed, scores, ends, choices, tables, strata)

    def complete(self, rows: Rows) -> Completed:
        """A row's completions depend on that row alone, and not on its label."""
        whole, dummies = _with_dummies(rows, self.tables)
        given = whole[lacking := np.isnan(whole).any(axis=1)]
        x = given.copy()
        x[:, self.skewed] = self.scores(np.clip(x, *self.ends)[:, self.skewed])
        drawn = np.zeros((len(self.strata), *x.shape))
        for seen, which in patterns(x) if len(x) else ():
            columns, values = self._draw(x[which], seen)
            drawn[:, which[:, None], columns] = values
        for j, values, scores in zip(self.skewed, self.scores.values, self.scores.scores, strict=True):
            drawn[..., j] = np.interp(drawn[..., j], scores, values)
        drawn = np.where(np.isnan(given), np.clip(drawn, *self.ends), given)
        rows, x, versions = Completed.of(rows, lacking, whole, drawn)
        for j, own in zip(self.tables, dummies, strict=True):
            rows.levels[:, j] = x[:, own] @ np.arange(1, len(own) + 1)
        return Completed(rows, x[:, : rows.n_features], versions)

    def _draw(self, x: Floats, seen: Bools) -> tuple[Ints, Floats]:
        """The missing columns, and their values (completion, row, column): each given those before it."""
        choices = [choice for choice in self.choices if not seen[choice.columns[0]]]
        codes = np.concatenate([np.empty(0, int), *(choice.columns for choice in choices)])
        columns, n_versions = np.r_[codes, np.flatnonzero(~seen & ~self._is_code)], len(self.strata)
        away = np.where(seen, x - self.mean, 0)
        by_all = _Conditional(self._precision, self.mean, away, columns, n_versions)
        turns = np.arange(len(choices) + len(columns) - len(codes))
        strata = self.strata.take(turns, axis=1, mode="wrap")
        by_codes = _Conditional(self._code_precision, self.mean, away, codes, n_versions)
        for choice, stratum in zip(choices, strata.T, strict=False):
            (_, fit), (mean, earlier_fit) = by_all.weigh(choice.points), by_codes.weigh(choice.points)
            logits = np.log(choice.chances(mean)) + fit - earlier_fit
            ladder = np.exp(logits - logits.max(axis=2, keepdims=True)).cumsum(axis=2)
            level = (ladder < ladder[..., -1:] * (stratum[:, None, None] + 0.5) / n_versions).sum(axis=2)
            by_all.settle(choice.points[level])
            by_codes.settle(choice.points[level])
        return columns, by_all.finish(self.normals.take(turns[len(choices) :], axis=1, mode="wrap"))

    @cached_property
    def normals(self) -> Floats:
        """The standard normal value that stands for each of the `strata`."""
        return np.asarray(_normal_points(len(self.strata))[self.strata])

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _code_precision(self) -> Floats:
        """That of the choices' columns alone, with zeros for the numbers."""
        precision, own = np.zeros_like(self.covariance), np.ix_(self._is_code, self._is_code)
        precision[own] = np.linalg.inv(self.covariance[own])
        return precision

    @cached_property
    def _is_code(self) -> Bools:
        return np.isin(np.arange(len(self.mean)), [j for choice in self.choices for j in choice.columns])


class _Conditional:
    """A Gaussian's missing columns, given the rows' other cells and those that are settled so far."""

    def __init__(self, precision: Floats, mean: Floats, away: Floats, columns: Ints, n_versions: int) -> None:
        own = precision[:, columns]
        covariance = np.linalg.inv(own[columns])
        self.root = np.linalg.cholesky(covariance)
        self.whiten, self.start = np.linalg.inv(self.root), 0
        self.values = np.tile(mean[columns] - away @ own @ covariance, (n_versions, 1, 1))

    def weigh(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean of the next columns, and the log density of each point up to a constant."""
        own = slice(self.start, self.start + points.shape[1])
        mean, levels = self.values[..., own], points @ self.whiten[own, own].T
        return mean, mean @ (levels @ self.whiten[own, own]).T - np.vecdot(levels, levels) / 2

    def settle(self, cells: Floats) -> None:
        own = slice(self.start, end := self.start + cells.shape[2])
        self.values[..., end:] += (cells - self.values[..., own]) @ (
            self.root[end:, own] @ self.whiten[own, own]
        ).T
        self.values[..., own], self.start = cells, end

    def finish(self, normals: Floats) -> Floats:
        """All the columns, with the rest drawn from these standard normals (completion, column)."""
        rest = slice(self.start, None)
        self.values[..., rest] += (normals @ self.root[rest, rest].T)[:, None]
        return np.asarray(self.values)


def _with_dummies(rows: Rows, tables: list[int]) -> tuple[Floats, list[Ints]]:
    """A copy of `x` with a dummy variable for each level but the first of these tables, and their columns."""
    parts = [
        np.where(
            rows.levels[:, [j]] == UNSEEN,
            np.nan,
            rows.levels[:, [j]] == np.arange(1, len(rows.layout.tables[j].labels)),
        )
        for j in tables
    ]
    edges = np.cumsum([rows.n_features, *(part.shape[1] for part in parts)])
    return np.hstack([rows.x, *parts]), list(map(np.arange, edges, edges[1:]))


def _skewness(x: Floats, weight: Floats) -> Floats:
    away = x - seen_mean(x, weight)
    return np.asarray(seen_mean(away**3, weight) / np.maximum(seen_mean(away**2, weight), 1e-100) ** 1.5)


def _choice(x: Floats, columns: Ints) -> Choice:
    own = x[:, columns]
    points = np.unique(own[~np.isnan(own[:, 0])], axis=0)
    return Choice(columns, points if len(points) else np.zeros((1, len(columns))))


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
            moved, spread = condition(precision.take(cells), pull[rows[:, None], columns, None])
            away[rows[:, None], columns] = moved[..., 0]
            scatter += np.bincount(cells.ravel(), (spread * weight[rows, None, None]).ravel(), width**2)
        shift, earlier = weight @ away / total, covariance
        moments = (scatter.reshape(width, width) + (away.T * weight) @ away) / total - np.outer(shift, shift)
        mean, covariance = mean + shift, moments * np.outer(kept, kept) + np.diag((1 - kept**2) * variance)
        if np.abs(covariance - earlier).max() < _TOLERANCE:
            break
    return mean, covariance


@cache
def _normal_points(size: int) -> Floats:
    """The middles of equally likely slices of a normal distribution, stretched to its variance."""
    points = ndtri((np.arange(size) + 0.5) / size)
    return np.asarray(points / points.std())


def _strata(size: int, width: int) -> Ints:
    """A Latin hypercube, each dimension of which is chosen to have little to do with those just before it."""
    rng, points = np.random.default_rng(0), _normal_points(size)
    moments, chosen = np.array([points, (points**2 - 1) / 2]), [np.arange(size)]
    while len(chosen) < width:
        tried = rng.permuted(np.tile(chosen[0], (_CANDIDATES, 1)), axis=1)
        overlap = np.einsum("aim,bjm->iabj", moments[:, tried], moments[:, np.array(chosen[-8:])])
        chosen.append(tried[(overlap**2).sum(axis=(1, 2, 3)).argmin()])
    return np.array(chosen).T.copy()
