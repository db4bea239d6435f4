"""The predictive distribution of missing cells, given the rest of their row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from latentzoo.arrays import Bools, Floats, Ints, shares
from latentzoo.numerics.codes import level_chances
from latentzoo.numerics.conditioning import condition
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Factored
from latentzoo.tables.coding import Coding, decode
from latentzoo.tables.rows import Rows, patterns
from latentzoo.tables.schema import Schema

_BLOCK = 100
_MOST_VARIANTS = 5000
_FARTHEST = 6.0  # standard deviations

type _Gaps = tuple[Ints, Ints, Floats, Floats, Floats, float | None]
"""Some rows and their gaps; weight, centre and variance (draw, component, gap, row); and any Student's df."""


def affordable_draws(schema: Schema) -> int:
    """How many draws to condition on a row, since each needs matrices over the features."""
    return int(np.clip(2e7 // (len(schema.classes) * max(len(schema.axes), 1) ** 2), 4, 100))


def conditionals(mixture: Mixture, table: Rows, wanted: Bools | None = None) -> Iterator[_Gaps]:
    """Each component's distribution of the gaps in the `wanted` columns of `x`, given the rest of the row."""
    wanted = np.ones(table.n_features, bool) if wanted is None else wanted
    return (_latent_gaps if mixture.layout.has_probit else _gaussian_gaps)(mixture, table, wanted)


def impute(mixture: Mixture, table: Rows, levels: Any, wanted: Bools | None = None) -> Floats:
    """`x` with each gap at its mean, and then at each quantile in `levels`, which may differ by row.

    Only the `wanted` columns are filled. Under a probit link a gap gets its latent value.
    """
    result = np.repeat(table.x[None], 1 + len(levels), axis=0)
    for rows, gaps, responsibility, centre, variance, df in conditionals(mixture, table, wanted):
        # One mixture for each cell, over draws and components: (part, gap, row).
        weight, centre, sd = (
            part.reshape(-1, len(gaps), len(rows))
            for part in np.broadcast_arrays(responsibility / mixture.n_draws, centre, np.sqrt(variance))
        )
        quantiles = (
            mixture_quantile(weight, centre, sd, df, np.broadcast_to(q, len(table))[rows]) for q in levels
        )
        summaries = [(weight * centre).sum(axis=0), *quantiles]
        result[np.ix_(range(len(result)), rows, gaps)] = np.transpose(summaries, (0, 2, 1))
    return np.where(np.isnan(table.x), result, table.x)


def impute_column(
    mixture: Mixture, coding: Coding, cells: Floats, j: int, ends: list[float], bound: Floats
) -> tuple[Floats, Floats]:
    """For rows that all lack column j: a central value and the interval's ends, and the levels' chances.

    The central value is a number's mean, the median of a skewed or floored one, and the likeliest level.
    `bound` (2, row) has the limit that a cell is known to be beyond, and the side of it; or NaN.
    """
    column, form, own = coding.columns[j], coding.forms[j], coding.source == j
    rows, no_chances = coding.rows(cells, mixture.n_classes), np.empty((len(cells), 0))
    if column.has_levels:
        if form == "codes":
            chances = level_chances(impute(mixture, rows, [], own)[0][:, own], coding.location[own])
        else:
            blocks = with_each_level(mixture, coding, cells, j)
            chances = np.vstack([each.mean(axis=1) for each, _ in blocks])
        is_ruled_out = bound[1, :, None] * (column.values - bound[0, :, None]) <= 0
        chances = shares(np.where(is_ruled_out, 1e-30 * chances, chances))
        # A category has no order, and so no interval.
        reached = (np.cumsum(chances, axis=1) >= np.reshape(ends, (2, 1, 1))).argmax(axis=2)
        bounds = column.values[reached] if column.kind == "ordinal" else np.full(reached.shape, np.nan)
        return np.vstack([column.values[chances.argmax(axis=1)], bounds]), chances
    found = _summaries(mixture, coding, rows, j, np.array([0.5, *ends])[:, None])
    found = found[[0, 2, 3]] if column.kind == "continuous" else found[1:]
    if (cut := np.isfinite(bound[0])).any():
        found[:, cut] = _median_beyond(mixture, coding, rows.take(cut), j, ends, bound[:, cut])
    return found, no_chances


def _median_beyond(
    mixture: Mixture, coding: Coding, rows: Rows, j: int, ends: list[float], bound: Floats
) -> Floats:
    """The median and the interval's ends, once the distribution is cut off at each row's limit."""
    (limit, side), (low, high) = bound, np.outer([-_FARTHEST, _FARTHEST], np.ones(len(rows)))
    for _ in range(12):  # bisection, for the normal score of the chance of lying under the limit
        middle = (low + high) / 2
        cell = _summaries(mixture, coding, rows, j, special.ndtr(middle)[None])[1]
        is_under = np.where(side > 0, cell <= limit, cell < limit)
        low, high = np.where(is_under, middle, low), np.where(is_under, high, middle)
    levels = np.array([0.5, *ends])[:, None]
    levels = np.where(side > 0, 1 - (1 - levels) * special.ndtr(-high), levels * special.ndtr(low))
    return _summaries(mixture, coding, rows, j, levels)[1:]


def _summaries(mixture: Mixture, coding: Coding, rows: Rows, j: int, levels: Floats) -> Floats:
    """A number's cell at its mean on the model's scale, and then at each quantile in `levels` (any, row)."""
    column, form, own = coding.columns[j], coding.forms[j], coding.source == j
    beyond = np.zeros((1 + len(levels), len(rows)), np.int64)
    if form == "hurdle":
        sides = np.array([0, *(limit.side for limit in column.limits)])
        variants = [
            replace(rows, levels=np.where(coding.tabled == j, k, rows.levels)) for k in range(len(sides))
        ]
        chances = _chances([mixture.score(variant).log_density for variant in variants])
        below, above, rows = chances @ (sides < 0), chances @ (sides > 0), variants[0]
        beyond[1:] = np.select([levels <= below, levels > 1 - above], [1, len(sides) - 1], 0)
        levels = np.clip((levels - below) / np.maximum(chances[:, 0], 1e-12), 1e-6, 1 - 1e-6)
    found = coding.location[own] + coding.scale[own] * impute(mixture, rows, levels, own)[:, :, own]
    return decode(column, form, found.reshape(-1, 1), beyond.reshape(-1, 1)).reshape(beyond.shape)


def with_each_level(
    mixture: Mixture, coding: Coding, cells: Floats, j: int
) -> Iterator[tuple[Floats, Floats]]:
    """Blocks of the rows, scored with each level in column j.

    Gives the levels' chances (row, draw, level), and the classes' given each (row, draw, class, level).
    """
    values = coding.columns[j].values
    for block in np.array_split(cells, min(len(cells), 1 + len(cells) * len(values) // _MOST_VARIANTS)):
        variants = np.tile(block, (len(values), 1))
        variants[:, j] = np.repeat(values, len(block))
        scores = mixture.score(coding.rows(variants, mixture.n_classes))
        log_density, probability = (
            np.moveaxis(part.reshape(*part.shape[:-1], len(values), -1), -1, 0)
            for part in (np.asarray(scores.log_density), scores.probability)
        )
        yield special.softmax(log_density, axis=2), probability


def _chances(log_densities: Any) -> Floats:
    """(row, alternative), from each alternative's log density (draw, row)."""
    return np.asarray(special.softmax(log_densities, axis=0).mean(axis=1).T)


def _gaussian_gaps(mixture: Mixture, table: Rows, wanted: Bools) -> Iterator[_Gaps]:
    dense = mixture.components.dense()
    for seen, members in patterns(table.x):
        gaps = np.flatnonzero(~seen)
        kept = wanted[gaps]
        if not kept.any():
            continue
        gap_rows = dense.precision[:, :, gaps]
        slopes, covariance = condition(gap_rows[..., gaps], gap_rows[..., seen])
        intercept = dense.mean[..., gaps, None] - slopes @ dense.mean[..., seen, None]
        for rows in np.array_split(members, 1 + len(members) // _BLOCK):
            responsibility, distance = (part[:, :, None] for part in mixture.memberships(table.take(rows)))
            centre = intercept + slopes @ table.x[rows][:, seen].T
            variance, df = np.diagonal(covariance, axis1=2, axis2=3)[..., None], None
            if mixture.df is not None:
                df = mixture.df + seen.sum()
                variance = variance * (mixture.df + distance) / df
            yield rows, gaps[kept], responsibility, centre[:, :, kept], variance[:, :, kept], df


def _latent_gaps(mixture: Mixture, table: Rows, wanted: Bools) -> Iterator[_Gaps]:
    from latentzoo.numerics.probit import factor_beliefs  # loads Numba

    parts, gaps = mixture.components, np.flatnonzero(wanted)
    assert isinstance(parts, Factored)
    each = np.arange(parts.mean.shape[1])
    loadings = parts.loadings[:, each % parts.loadings.shape[1]][:, :, gaps]
    noise = parts.noise_variance[:, each % parts.noise_variance.shape[1]][..., gaps, None]
    for rows in np.array_split(np.arange(len(table)), 1 + len(table) // 10):
        mean, covariance = factor_beliefs(parts, mixture.mass, *table.layout.bounds(table.x[rows]))[2:]
        centre = parts.mean[..., gaps, None] + loadings @ mean.mT
        variance = ((loadings[:, :, None] @ covariance) * loadings[:, :, None]).sum(axis=4).mT + noise
        yield rows, gaps, mixture.memberships(table.take(rows))[0][:, :, None], centre, variance, None


def mixture_quantile(weight: Floats, centre: Floats, sd: Floats, df: float | None, level: Floats) -> Floats:
    """By bisection: a mixture's quantile lies between the least and the greatest of its parts'."""
    matters = weight > 1e-7
    own = centre + sd * (special.ndtri(level) if df is None else special.stdtrit(df, level))
    low = own.min(axis=0, where=matters, initial=np.inf).ravel()
    high = own.max(axis=0, where=matters, initial=-np.inf).ravel()
    cell = np.nonzero(matters.reshape(len(weight), -1))[1]
    shape, weight, centre, sd = weight.shape[1:], weight[matters], centre[matters], sd[matters]
    level = np.broadcast_to(level, shape).ravel()
    for _ in range(18):
        middle = (low + high) / 2
        z = (middle[cell] - centre) / sd
        below = np.bincount(cell, weight * (special.ndtr(z) if df is None else special.stdtr(df, z))) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.asarray((low + high) / 2).reshape(shape)
