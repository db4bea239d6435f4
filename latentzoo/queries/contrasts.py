"""What a change in each of the user's columns does to a regression's log odds."""

from collections.abc import Iterator
from itertools import compress, product

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.fitting.run import ModelFit
from latentzoo.tables.factors import Factor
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
    if column.states:
        measured, *words = column.states
        yield from ((f"{word} against {measured}", slopes[:, at]) for at, word in enumerate(words))
        return
    near = "" if column.power is None else f" near {column.power.middle:.3g}"
    yield f"+1{near}" if column.text is None else "+1 level", slopes[:, -1]
    for at, limit in enumerate(column.limits):
        beyond = limit.word if column.had_words else f"{column.low:.5g}"
        yield f"{beyond} against just {'above' if limit.side < 0 else 'below'} it", slopes[:, at]


def _through_terms(terms: Terms, j: int, slopes: Floats) -> Contrasts:
    """At each level of the columns that it interacts with, and at the median of such a number."""
    names, made_of = terms.coding.names, terms.made_of
    entered = np.array([any(names[j] in factor.columns for factor in own) for own in made_of], bool)
    factors = dict.fromkeys(factor for own in compress(made_of, entered) for factor in own)
    partners = sorted({names.index(name) for factor in factors for name in factor.columns} - {j})
    own = [factor for factor in factors if names[j] in factor.columns]
    medians = [[(f"{cell:.5g}", cell)] for cell in terms.quartiles[2]]
    for setting in product(*(_levels(terms, at) or medians[at] for at in partners)):
        cells = terms.quartiles[2].copy()
        cells[partners] = [cell for _, cell in setting]
        where = ", ".join(f"{names[at]}={label}" for at, (label, _) in zip(partners, setting, strict=True))
        for words, values in _changes(terms, j, own, cells):
            before, after = terms.multiply(values)[:, entered]
            yield f"{words} at {where}" if where else words, (after - before) @ slopes[:, entered]


def _changes(terms: Terms, j: int, own: list[Factor], cells: Floats) -> Iterator[tuple[str, Floats]]:
    """Each change of a column in words, and the factors' values (2, value) before and after it."""

    def values(start: float, end: float) -> Floats:
        pair = np.tile(cells, (2, 1))
        pair[:, j] = start, end
        return terms.values(pair, np.zeros_like(pair, bool))

    if own and (levels := _levels(terms, j)):
        (start, first), *others = levels
        yield from ((f"{end} against {start}", values(first, cell)) for end, cell in others)
        return
    # A comparison is a jump, which has a contrast of its own and is held still in the others.
    jumps = [at for at, factor in enumerate(terms.owners) if factor in own and factor.is_comparison]
    smooth = [factor for factor in own if not factor.is_comparison]
    least, low, middle, high, most = terms.quartiles[:, j]
    is_straight = all(factor.expression[0] == "column" for factor in smooth)
    steps = [(middle, middle + 1)] if is_straight else [(low, high)]
    if sum(len(factor.labels) for factor in smooth) > 1:  # the two quartiles would hide a U
        steps = [(middle, low), (middle, high)]
    steps = [step for step in steps if np.delete(np.diff(values(*step), axis=0), jumps).any()] or [
        (least, most)
    ]
    for start, end in steps if smooth else ():
        both = values(start, end)
        both[1, jumps] = both[0, jumps]
        yield "+1" if is_straight else f"{end:.5g} against {start:.5g}", both
    for at in jumps:
        both = values(middle, middle)
        both[:, at] = 0, 1
        yield terms.owners[at].name, both


def _levels(terms: Terms, j: int) -> list[tuple[str, float]]:
    """Each level's name and cell, from the reference on. A number has some only if it has just two values."""
    column = terms.coding.columns[j]
    if column.states:
        return list(column.states.items())
    if column.is_pair:
        return [(f"{cell:.5g}", cell) for cell in (column.low, column.high)]
    return [(str(label), column.values[column.labels.index(label)]) for label in column.reference_first]
