"""The unit of each term of a regression, over which a slope's prior speaks of the change in the log odds."""

import numpy as np

from latentzoo.arrays import Bools, Floats
from latentzoo.tables.factors import Factor
from latentzoo.tables.rows import Rows
from latentzoo.tables.terms import Terms, at_their_means

_SD_PER_STEP = np.sqrt(np.pi / 2)  # of a normal distribution


def measure(
    terms: Terms | None, sample: Rows, is_learnt: bool, is_given: Bools
) -> tuple[Floats, Floats | None]:
    """Each term's unit, and the `mixing` of `Slopes`."""
    if terms is None:
        return _units(sample.x, sample.weight, is_learnt), None
    return _term_units(terms, sample, is_learnt), _mixing(
        terms.roughly(sample), sample.weight, terms.made_of, ~is_given
    )


def _units(x: Floats, weight: Floats, is_learnt: bool) -> Floats:
    """For a bell-shaped column, its standard deviation. For one with two values, the step between them.

    The standard deviation of a rare flag would allow an astronomical odds ratio, and that of a long tail
    none that matters. So it is held near the mean distance from the median, among the cells that differ from
    that. A learnt scale serves all the columns, and there half a step is like one standard deviation.
    """
    weights = weight[:, None] * ~np.isnan(x)
    filled = at_their_means(x, weight)
    total, order = np.maximum(weights.sum(axis=0), 1e-300), np.argsort(filled, axis=0)
    middle = (np.take_along_axis(weights, order, 0).cumsum(axis=0) < total / 2).sum(axis=0)
    columns = np.arange(x.shape[1])
    distance = np.abs(filled - filled[order[np.minimum(middle, len(x) - 1), columns], columns])
    step = (weights * distance).sum(axis=0) / np.maximum((weights * (distance > 0)).sum(axis=0), 1e-300)
    sd = np.sqrt((weights * (filled - (weights * filled).sum(axis=0) / total) ** 2).sum(axis=0) / total)
    units = np.maximum(sd, step / 2) if is_learnt else np.clip(sd, step, _SD_PER_STEP * step)
    return np.where(step > 0, units, 1.0)


def _term_units(terms: Terms, sample: Rows, is_learnt: bool) -> Floats:
    """The product of each term's factors' units.

    A square, or a piece of a spline, is measured by what the column's earlier factors and pieces leave of it.
    """
    assert sample.cells is not None
    values, weight, owners = terms.values(sample.cells), sample.weight, terms.owners
    filled, units = at_their_means(values, weight), _units(values, weight, is_learnt)
    is_number = np.array([not factor.has_levels for factor in owners], bool)
    factors = [[factor] for factor in owners]
    left = filled[:, :-1] @ _mixing(filled[:, :-1], weight, factors, is_number)
    for at in np.flatnonzero(is_number & (left != filled[:, :-1]).any(axis=0)):
        own = _units(np.where(np.isnan(values[:, [at]]), np.nan, left[:, [at]]), weight, is_learnt)[0]
        units[at] = own if 1e-7 * units[at] < own < units[at] else units[at]
    return np.asarray(units[terms.products].prod(axis=1))


def _mixing(design: Floats, weight: Floats, made_of: list[list[Factor]], may_explain: Bools) -> Floats:
    """What takes out of each column its regression on the earlier terms that have no other feature."""
    centred = (design - np.average(design, axis=0, weights=weight)) * np.sqrt(weight)[:, None]
    length = np.linalg.norm(centred, axis=0)
    features = [{name for factor in factors for name in factor.columns} for factors in made_of]
    mixing = np.eye(len(made_of))
    for j, factors in enumerate(made_of):
        peers = factors if any(factor.has_levels for factor in factors) else None  # levels are on a par
        lower = [
            i
            for i in np.flatnonzero(may_explain[:j] & (length[:j] > 0))
            if features[i] <= features[j] and made_of[i] != peers
        ]
        if lower:
            mixing[lower, j] = (
                -np.linalg.lstsq(centred[:, lower] / length[lower], centred[:, j], 1e-10)[0] / length[lower]
            )
    return mixing
