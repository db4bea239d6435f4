"""A formula's terms, as they were settled on one table."""

from dataclasses import dataclass, replace
from itertools import compress, product
from typing import Any

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints, seen_mean
from latentzoo.errors import InputError
from latentzoo.memory import require_memory
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import MOST_CODED_LEVELS, Coding
from latentzoo.tables.factors import Factor, FactorSource, measured_columns
from latentzoo.tables.formula import Formula, columns_in
from latentzoo.tables.kinds import Column
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema


@storable("Terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """The columns of a design matrix, each a product of some of the factors' values.

    Attributes:
        coding: That of the user's columns.
        factors: Their values stand side by side, with a column of ones after them.
        products: (term, order): which of those each term multiplies. The ones are -1.
        quartiles: (quartile, column): five of each column's cells, from end to end, for contrasts.
        centre: Each term's mean.
    """

    coding: Coding
    factors: list[Factor]
    products: Ints
    quartiles: Floats
    centre: Floats

    @staticmethod
    def of(formula: Formula, schema: Schema, sample: Rows) -> "Terms":
        """Without the terms of a column that is left out. A column with a table has a part of its own."""
        assert sample.cells is not None
        coding = schema.coding
        terms = [term for term in formula.terms if _is_kept(term, formula, coding)]
        source = FactorSource(schema.described, _by_name(coding, sample.cells), sample.weight, schema.is_part)
        names = dict.fromkeys(name for term in terms for name in term)
        factors = {name: source.factor(name, formula.factors[name]) for name in names}
        measured = measured_columns(factors.values())
        for name, column in schema.described.items():
            for limit in column.limits if name in measured else ():  # a censored cell is not its limit
                label, test = name + limit.suffix, "LtE" if limit.is_floor else "Eq"
                factors[label] = Factor(label, (test, ("column", name), ("number", limit.cell)), [label])
                terms.append([label])
        products = _products(terms, factors)
        columns = zip(coding.columns, sample.cells.T, strict=True)
        quartiles = np.array([_quartiles(column, cells, sample.weight) for column, cells in columns]).T
        settled = Terms(coding, list(factors.values()), products, quartiles, np.zeros(len(products)))
        if len(set(settled.names)) < len(products):
            raise InputError("The formula has a category both by itself and inside C(). Write it in one way.")
        return replace(settled, centre=np.average(settled.roughly(sample), axis=0, weights=sample.weight))

    @property
    def names(self) -> list[str]:
        labels = [label for factor in self.factors for label in factor.labels]
        return [":".join(labels[at] for at in own if at >= 0) for own in self.products]

    @property
    def owners(self) -> list[Factor]:
        """The factor that each value belongs to."""
        return [factor for factor in self.factors for _ in factor.labels]

    @property
    def made_of(self) -> list[list[Factor]]:
        """Each term's factors."""
        owners = self.owners
        return [[owners[at] for at in own if at >= 0] for own in self.products]

    def __call__(self, rows: Rows, x: Floats) -> Floats:
        """(row, term), less the centre. `x` has the rows' missing cells filled in."""
        assert rows.cells is not None
        seen = self.coding.seen(rows)
        cells = (
            rows.cells if seen.all() else np.where(seen, rows.cells, self.coding.cells(replace(rows, x=x)))
        )
        return self.multiply(np.nan_to_num(self.values(cells, seen))) - self.centre

    def values(self, cells: Floats, seen: Bools | None = None) -> Floats:
        """(row, value). A function that is not defined at cells that were `seen` is refused."""
        named, found = _by_name(self.coding, cells), []
        known = _by_name(self.coding, ~np.isnan(cells) if seen is None else seen)
        for factor in self.factors:
            found.append(factor(named))
            undefined = np.isnan(found[-1][:, 0]) & np.all([known[name] for name in factor.columns], axis=0)
            if undefined.any():
                where = " and ".join(f"{name} is {named[name][undefined][0]:g}" for name in factor.columns)
                raise InputError(f"The formula's {factor.name} is not defined where {where}.")
        return np.hstack([*found, np.ones((len(cells), 1))])

    def roughly(self, rows: Rows) -> Floats:
        """(row, term), with each missing value of a factor at its mean."""
        assert rows.cells is not None
        return self.multiply(at_their_means(self.values(rows.cells), rows.weight))

    def aliased(self, rows: Rows) -> list[str]:
        """The terms that are constant in these rows, or follow from the earlier ones."""
        design = np.c_[np.ones(len(rows)), self.roughly(rows)]
        if len(design) < design.shape[1]:
            return []
        left = np.abs(np.diag(np.linalg.qr(design, mode="r")))
        return list(compress(self.names, (left <= 1e-11 * np.linalg.norm(design, axis=0))[1:]))

    def multiply(self, values: Floats) -> Floats:
        """(row, term)."""
        terms = values[:, self.products[:, 0]]
        for further in self.products.T[1:]:
            terms *= values[:, further]
        return terms


def at_their_means(values: Floats, weight: Floats) -> Floats:
    """With each missing value at its column's mean."""
    return np.where(np.isnan(values), seen_mean(values, weight), values)


def _by_name(coding: Coding, cells: Any) -> dict[str, Any]:
    return dict(zip(coding.names, cells.T, strict=True))


def _is_kept(term: list[str], formula: Formula, coding: Coding) -> bool:
    columns = [column for name in term for column in columns_in(formula.factors[name])]
    if not set(columns) <= set(coding.names):
        return False
    tabled = [name for name in columns if coding.forms[coding.names.index(name)] == "table"]
    if tabled and (len(term) > 1 or formula.factors[term[0]][0] not in ("column", "C")):
        raise InputError(
            f"Column {tabled[0]!r} has over {MOST_CODED_LEVELS} levels, so it can stand only by itself, "
            f"and not in {':'.join(term)}. Merge its rare levels."
        )
    return not tabled


def _products(terms: list[list[str]], factors: dict[str, Factor]) -> Ints:
    """As in R, a category loses its reference level if the formula has the same term without it."""
    widths = [len(each.labels) for each in factors.values()]
    starts = dict(zip(factors, np.cumsum(widths) - widths, strict=True))
    present, ranges = {frozenset(), *map(frozenset, terms)}, []
    for term in terms:
        drops = [factors[name].has_levels and frozenset(term) - {name} in present for name in term]
        own = [
            starts[name] + np.arange(drop, len(factors[name].labels))
            for name, drop in zip(term, drops, strict=True)
        ]
        ranges.append((own, not any(drops) and all(factors[name].has_levels for name in term)))
    size = sum(np.prod([float(len(each)) for each in own]) for own, _ in ranges)
    order = max(map(len, terms), default=1)
    require_memory(48.0 * size**2, f"A formula with {size:,.0f} coefficients", "Give it fewer interactions.")
    # The cells of a whole table add up to the intercept, so the first is its reference.
    columns = [each for own, is_whole in ranges for each in list(product(*own))[is_whole:]]
    return np.array([[*each, *[-1] * (order - len(each))] for each in columns], int).reshape(-1, order)


def _quartiles(column: Column, cells: Floats, weight: Floats) -> Floats:
    """From the least measurement to the greatest. The number that stands for a censored cell is not one."""
    seen: Bools = ~np.isnan(cells) & (column.censoring(cells) == 0)
    if not seen.any():
        return np.zeros(5)
    return np.quantile(cells[seen], np.linspace(0, 1, 5), method="inverted_cdf", weights=weight[seen])
