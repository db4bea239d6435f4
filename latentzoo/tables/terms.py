"""A formula's terms, as they were settled on one table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.errors import InputError
from latentzoo.memory import require_memory
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import MOST_CODED_LEVELS, Coding
from latentzoo.tables.formula import ELEMENTWISE, OPERATORS, Expression, Formula, columns_in
from latentzoo.tables.rows import Rows


@storable("Factor")
@dataclass(frozen=True, eq=False)
class Factor:
    """What a term multiplies: a number, a spline's basis, or an indicator for each level.

    Attributes:
        name: As the formula has it.
        expression: With all that it learns from a table filled in.
        labels: The name of each of its values. A category's reference is the first.
    """

    name: str
    expression: Expression
    labels: list[str]

    def __post_init__(self) -> None:
        _require_listed(self.expression)  # it may come from a saved file

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(columns_in(self.expression)))

    @property
    def has_levels(self) -> bool:
        return bool(self.expression[0] == "C")

    def __call__(self, cells: Mapping[str, Floats]) -> Floats:
        """(row, value), with NaN where a cell is missing or the function is not defined."""
        function, inner, *rest = self.expression
        if function not in ("C", "cr"):
            return _evaluate(self.expression, cells)[:, None]
        x = _evaluate(inner, cells)
        values = x[:, None] == np.array(rest[0]) if function == "C" else _spline(np.nan_to_num(x), rest[0])
        return np.where(np.isnan(x[:, None]), np.nan, values)


@storable("Terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """The columns of a design matrix, each a product of some of the factors' values.

    Attributes:
        coding: That of the user's columns.
        factors: Their values stand side by side, with a column of ones after them.
        products: (term, order): which of those each term multiplies. The ones are -1.
        constants: What was learnt of the table, such as the knots, by name.
        quartiles: (quartile, column): three of each column's cells, for contrasts.
        centre: Each term's mean.
    """

    coding: Coding
    factors: list[Factor]
    products: Ints
    constants: dict[str, float]
    quartiles: Floats
    centre: Floats

    @staticmethod
    def of(formula: Formula, coding: Coding, sample: Rows) -> "Terms":
        """Without the terms of a column that is left out. A column with a table has a part of its own."""
        assert sample.cells is not None
        constants: dict[str, float] = {}
        cells, terms = (
            _by_name(coding, sample.cells),
            [term for term in formula.terms if _is_kept(term, formula, coding)],
        )
        factors = {
            name: _settle(name, formula.factors[name], coding, cells, sample.weight, constants)
            for name in dict.fromkeys(name for term in terms for name in term)
        }
        products = _products(terms, factors)
        quartiles = np.array([_quartiles(column, sample.weight) for column in sample.cells.T]).T
        settled = Terms(
            coding, list(factors.values()), products, constants, quartiles, np.zeros(len(products))
        )
        typical = settled.multiply(at_their_means(settled.values(sample.cells), sample.weight))
        return replace(settled, centre=np.average(typical, axis=0, weights=sample.weight))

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

    def multiply(self, values: Floats) -> Floats:
        """(row, term)."""
        terms = values[:, self.products[:, 0]]
        for further in self.products.T[1:]:
            terms *= values[:, further]
        return terms


def at_their_means(values: Floats, weight: Floats) -> Floats:
    """With each missing value at its column's mean."""
    seen = ~np.isnan(values)
    return np.where(seen, values, weight @ np.nan_to_num(values) / np.maximum(weight @ seen, 1e-300))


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
    starts = dict(
        zip(factors, np.cumsum([0, *(len(each.labels) for each in factors.values())]), strict=False)
    )
    present, ranges = {frozenset(), *map(frozenset, terms)}, []
    for term in terms:
        drops = [factors[name].has_levels and frozenset(term) - {name} in present for name in term]
        own = [
            starts[name] + np.arange(drop, len(factors[name].labels))
            for name, drop in zip(term, drops, strict=True)
        ]
        ranges.append((own, not any(drops) and all(factors[name].has_levels for name in term)))
    size, order = (
        sum(np.prod([float(len(each)) for each in own]) for own, _ in ranges),
        max(map(len, terms), default=1),
    )
    require_memory(48.0 * size**2, f"A formula with {size:,.0f} coefficients", "Give it fewer interactions.")
    # The cells of a whole table add up to the intercept, so the first is its reference.
    columns = [each for own, is_whole in ranges for each in list(product(*own))[is_whole:]]
    return np.array([[*each, *[-1] * (order - len(each))] for each in columns], int).reshape(-1, order)


def _settle(
    name: str,
    expression: Expression,
    coding: Coding,
    cells: dict[str, Floats],
    weight: Floats,
    constants: dict[str, float],
) -> Factor:
    first, described = columns_in(expression)[0], dict(zip(coding.names, coding.columns, strict=True))
    column = described[first]
    if expression[0] == "C" or (expression[0] == "column" and (column.text or column.kind == "categorical")):
        values = [float(column.values[column.labels.index(label)]) for label in column.reference_first]
        return Factor(
            name, ("C", ("column", first), values), [f"{first}={label}" for label in column.reference_first]
        )
    for own in columns_in(expression):
        if described[own].text is not None and described[own].kind == "categorical":
            raise InputError(f"The formula's {name} needs numbers, and {own!r} is a category.")

    def learn(part: Expression) -> Expression:
        function, *arguments = part
        if function in ("column", "number"):
            return part
        if function not in ("cr", "center", "scale"):
            return function, *map(learn, arguments)
        x = _evaluate(inner := learn(arguments[0]), cells)
        x, own = x[~np.isnan(x)], weight[~np.isnan(x)]
        if not len(x):
            raise InputError(f"The formula's {name} is not defined for any row.")
        if function == "cr":
            knots = _knots(name, x, arguments[1])
            constants.update({f"knot {k} of {name}": knot for k, knot in enumerate(knots, 1)})
            return function, inner, knots
        mean = constants[f"mean of {', '.join(columns_in(part))} in {name}"] = float(
            np.average(x, weights=own)
        )
        if function == "center":
            return "Sub", inner, ("number", mean)
        sd = float(np.sqrt(own @ (x - mean) ** 2 / max(own.sum() - 1, 1)))
        constants[f"SD of {', '.join(columns_in(part))} in {name}"] = sd
        return "Div", ("Sub", inner, ("number", mean)), ("number", sd)

    settled = learn(expression)
    is_spline = settled[0] == "cr"
    return Factor(
        name, settled, [f"{name}[{k}]" for k in range(2, len(settled[2]) + 1)] if is_spline else [name]
    )


def _evaluate(expression: Expression, cells: Mapping[str, Floats]) -> Floats:
    function, *arguments = expression
    if function in ("column", "number"):
        return cells[arguments[0]] if function == "column" else np.array(arguments[0], float)
    values = np.broadcast_arrays(*(_evaluate(each, cells) for each in arguments))
    with np.errstate(all="ignore"):
        result = (ELEMENTWISE | OPERATORS)[function](*values)
    return np.where(np.isfinite(result) & ~np.isnan(values).any(axis=0), result, np.nan)


def _require_listed(expression: Expression) -> None:
    if expression[0] not in ("column", "number", "C", "cr", *ELEMENTWISE, *OPERATORS):
        raise InputError(f"The formula cannot use the function {expression[0]}.")
    for part in expression[1:]:
        if isinstance(part, tuple):
            _require_listed(part)


def _knots(name: str, x: Floats, options: dict[str, object]) -> list[float]:
    from formulaic.transforms import natural_cubic_spline

    state: dict[str, list[float]] = {}
    if isinstance(df := options.get("df"), int) and df > (n_values := len(np.unique(x))):
        raise InputError(f"The formula's {name} needs {df} different values, and has {n_values}. Lower df.")
    try:
        natural_cubic_spline(np.unique(x), **options, _state=state)
    except (ValueError, TypeError) as error:
        raise InputError(f"The formula's {name} cannot be built: {error}") from None
    if len(state["knots"]) < 3:
        raise InputError(f"The formula's {name} is a straight line. Give it df=3 or more.")
    return state["knots"]


def _spline(x: Floats, knots: list[float]) -> Floats:
    """For each knot but the first, the natural cubic spline that is 1 there and 0 at the other knots."""
    from formulaic.transforms import natural_cubic_spline

    basis = natural_cubic_spline(x, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
    return np.column_stack(list(basis.values())[1:])


def _quartiles(cells: Floats, weight: Floats) -> Floats:
    """Where the outer two are alike, the ends stand in for them."""
    seen = ~np.isnan(cells)
    if not seen.any():
        return np.zeros(3)
    low, middle, high = np.quantile(
        cells[seen], [0.25, 0.5, 0.75], method="inverted_cdf", weights=weight[seen]
    )
    return np.array([low, middle, high] if low < high else [cells[seen].min(), middle, cells[seen].max()])
