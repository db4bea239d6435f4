"""What a change in each of the user's columns does to a regression's log odds."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.fitting.run import ModelFit
from latentzoo.tables.kinds import Column
from latentzoo.tables.terms import Terms

type Contrasts = Iterator[tuple[str, Floats]]
"""Each one in words, with its draws (draw, class)."""


def slopes_of(fit: ModelFit) -> Floats:
    """(draw, term, class), per unit of each."""
    draws = fit.posterior.draws.get("slope", np.empty((fit.n_draws, 0, len(fit.model.contrasts))))
    return np.asarray(draws if fit.model.terms else draws / fit.schema.scale[:, None])


def contrasts(fit: ModelFit) -> Iterator[tuple[str, str, Floats]]:
    """Each feature's name, with its `Contrasts`."""
    coding, slopes, tables = fit.schema.coding, slopes_of(fit), iter(fit.model.levels)
    for j, (name, column, form) in enumerate(zip(coding.names, coding.columns, coding.forms, strict=True)):
        if form == "table":
            own = _between_levels(column, fit.posterior.draws[next(tables)])
        elif fit.model.terms is not None:
            own = _through_terms(fit.model.terms, j, slopes)
        elif form == "codes":
            own = _between_levels(column, np.insert(slopes[:, coding.source == j], 0, 0.0, axis=1))
        else:
            own = _of_a_number(column, slopes[:, coding.source == j])
        yield from ((name, words, draws) for words, draws in own)


def _between_levels(column: Column, by_level: Floats) -> Contrasts:
    first, *others = map(column.labels.index, column.reference_first)
    for at in others:
        yield f"{column.labels[at]} against {column.labels[first]}", by_level[:, at] - by_level[:, first]


def _of_a_number(column: Column, slopes: Floats) -> Contrasts:
    if column.is_pair and column.power is None:
        yield f"{column.high:.5g} against {column.low:.5g}", (column.high - column.low) * slopes[:, 0]
        return
    near = "" if column.power is None else f" near {column.power.middle:.3g}"
    yield f"+1{near}" if column.text is None else "+1 level", slopes[:, -1]
    if slopes.shape[1] > 1:
        yield f"{column.low:.5g} against just above it", slopes[:, 0]


def _through_terms(terms: Terms, j: int, slopes: Floats) -> Contrasts:
    """At each level of the columns that it interacts with, and at the median of such a number.

    A number that enters through a function goes from its lower quartile to its upper one, or if it has
    a curve, from its median to each.
    """
    names, made_of = terms.coding.names, terms.made_of
    entered = np.array([any(names[j] in factor.columns for factor in own) for own in made_of], bool)
    if not entered.any():
        return
    factors = [factor for own, enters in zip(made_of, entered, strict=True) if enters for factor in own]
    partners = sorted({names.index(name) for factor in factors for name in factor.columns} - {j})
    (start, first), *others = _levels(terms, j) or [(f"{cell:.5g}", cell) for cell in terms.quartiles[::2, j]]
    changes = [(f"{end} against {start}", first, cell) for end, cell in others]
    own, (low, middle, high) = {each for each in factors if names[j] in each.columns}, terms.quartiles[:, j]
    if not _levels(terms, j) and all(each.expression[0] == "column" for each in own):
        changes = [("+1", first, first + 1)]
    elif not _levels(terms, j) and sum(len(each.labels) for each in own) > 1:  # the quartiles would hide a U
        changes = [(f"{end:.5g} against {middle:.5g}", middle, end) for end in (low, high) if end != middle]
    settings = [
        _levels(terms, at) or [(f"{terms.quartiles[1, at]:.5g}", terms.quartiles[1, at])] for at in partners
    ]
    for (words, *ends), setting in product(changes, product(*settings)):
        cells = np.tile(terms.quartiles[1], (2, 1))
        cells[:, j], cells[:, partners] = ends, [cell for _, cell in setting]
        before, after = terms.multiply(terms.values(cells, np.zeros_like(cells, bool)))[:, entered]
        where = ", ".join(f"{names[at]}={label}" for at, (label, _) in zip(partners, setting, strict=True))
        yield f"{words} at {where}" if where else words, (after - before) @ slopes[:, entered]


def _levels(terms: Terms, j: int) -> list[tuple[str, float]]:
    """Each level's name and cell, from the reference on. A number has some only if it has just two values."""
    column = terms.coding.columns[j]
    if column.is_pair:
        return [(f"{cell:.5g}", cell) for cell in (column.low, column.high)]
    return [(str(label), column.values[column.labels.index(label)]) for label in column.reference_first]
