"""A formula's factors: what each learns of a table, and its values for any rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.storage.registry import storable
from latentzoo.tables.formula import COMPARISONS, ELEMENTWISE, OPERATORS, Expression, columns_in
from latentzoo.tables.kinds import Column

_FEWEST_KNOTS = 3


@storable("Factor")
@dataclass(frozen=True, eq=False)
class Factor:
    """What a term multiplies: a number, a spline's basis, or an indicator for each level.

    Attributes:
        name: As the formula has it.
        expression: With all that it learns from a table filled in.
        labels: The name of each of its values. A category's reference is the first.
        constants: What it learnt, such as its knots, by name.
    """

    name: str
    expression: Expression
    labels: list[str]
    constants: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_listed(self.expression)  # it may come from a saved file

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(columns_in(self.expression)))

    @property
    def has_levels(self) -> bool:
        return bool(self.expression[0] == "C")

    @property
    def is_comparison(self) -> bool:
        return self.expression[0] in COMPARISONS

    def __call__(self, cells: Mapping[str, Floats]) -> Floats:
        """(row, value), with NaN where a cell is missing or the function is not defined."""
        function, inner, *rest = self.expression
        if function not in ("C", "cr"):
            return _evaluate(self.expression, cells)[:, None]
        x = _evaluate(inner, cells)
        values = (_indicators if function == "C" else spline_basis)(np.nan_to_num(x), rest[0])
        return np.where(np.isnan(x[:, None]), np.nan, values)


@dataclass(frozen=True)
class FactorSource:
    """What factors are settled on: some rows of a table, which may be a fold."""

    described: Mapping[str, Column]
    cells: Mapping[str, Floats]
    weight: Floats
    is_part: bool

    def factor(self, name: str, expression: Expression) -> Factor:
        column = self.described[first := columns_in(expression)[0]]
        is_category = column.text is not None or column.kind == "categorical"
        if expression[0] == "C" or (expression[0] == "column" and is_category):
            values = [float(column.values[column.labels.index(label)]) for label in column.reference_first]
            labels = [f"{first}={label}" for label in column.reference_first]
            return Factor(name, ("C", ("column", first), values), labels)
        if expression[0] == "column" and (states := column.states):
            return Factor(name, ("C", expression, [*states.values()]), [f"{first}={word}" for word in states])
        constants: dict[str, float] = {}
        settled = self._settled(expression, name, constants)
        labels = [f"{name}[{k}]" for k in range(2, len(settled[2]) + 1)] if settled[0] == "cr" else [name]
        return Factor(name, settled, labels, constants)

    def _settled(self, expression: Expression, name: str, constants: dict[str, float]) -> Expression:
        function, *arguments = expression
        if function in ("column", "number"):
            return self._as_number(arguments[0], name, constants) if function == "column" else expression
        if function not in ("cr", "center", "scale"):
            inner = [self._settled(each, name, constants) for each in arguments]
            return inner[0] if function == "I" and inner[0][0] != "column" else (function, *inner)
        x = _evaluate(of := self._settled(arguments[0], name, constants), self.cells)
        x, weight = x[~np.isnan(x)], self.weight[~np.isnan(x)]
        if not len(x):
            raise InputError(f"The formula's {name} is not defined for any row.")
        if function == "cr":
            knots = _knots(name, np.unique(x), arguments[1], self.is_part)
            constants.update({f"knot {k} of {name}": knot for k, knot in enumerate(knots, 1)})
            return function, of, knots
        where = f"of {', '.join(columns_in(expression))} in {name}"
        mean = constants[f"mean {where}"] = float(np.average(x, weights=weight))
        if function == "center":
            return "Sub", of, ("number", mean)
        sd = constants[f"SD {where}"] = float(np.sqrt(weight @ (x - mean) ** 2 / max(weight.sum() - 1, 1)))
        return "Div", ("Sub", of, ("number", mean)), ("number", sd)

    def _as_number(self, column: str, name: str, constants: dict[str, float]) -> Expression:
        """A category's cells are its level numbers. If its levels are numbers, those are meant."""
        if (levels := self.described[column].text) is None:
            return "column", column
        if all(isinstance(label, Real) for label in levels.labels):
            return "labels", ("column", column), [float(label) for label in levels.labels]
        if not levels.ordered:
            raise InputError(f"The formula's {name} needs numbers, and {column!r} is a category.")
        constants.update(self.described[column].scores(column))
        return "column", column


def measured_columns(factors: Iterable[Factor]) -> list[str]:
    """The columns that enter as numbers, and not only by their levels or a comparison."""
    numbers = (each for each in factors if not (each.is_comparison or each.has_levels))
    return list(dict.fromkeys(name for each in numbers for name in each.columns))


def _evaluate(expression: Expression, cells: Mapping[str, Floats]) -> Floats:
    function, *arguments = expression
    if function in ("column", "number"):
        return cells[arguments[0]] if function == "column" else np.array(arguments[0], float)
    if function == "labels":
        return np.interp(_evaluate(arguments[0], cells), np.arange(len(arguments[1])), arguments[1])
    values = np.broadcast_arrays(*(_evaluate(each, cells) for each in arguments))
    with np.errstate(all="ignore"):
        result = (ELEMENTWISE | OPERATORS)[function](*values)
    return np.where(np.isfinite(result) & ~np.isnan(values).any(axis=0), result, np.nan)


def _require_listed(expression: Expression) -> None:
    if expression[0] not in ("column", "number", "labels", "C", "cr", *ELEMENTWISE, *OPERATORS):
        raise InputError(f"The formula cannot use the function {expression[0]}.")
    for part in expression[1:]:
        if isinstance(part, tuple):
            _require_listed(part)


def _knots(name: str, distinct: Floats, options: dict[str, Any], is_part: bool) -> list[float]:
    from formulaic.transforms import natural_cubic_spline

    if isinstance(df := options.get("df"), int) and df > len(distinct):
        if not is_part:  # a fold may lack a rare value
            raise InputError(f"The formula's {name} needs {df} different values, and has {len(distinct)}.")
        options = options | {"df": max(len(distinct), _FEWEST_KNOTS)}
    state: dict[str, list[float]] = {}
    try:
        natural_cubic_spline(distinct, **options, _state=state)
    except (ValueError, TypeError) as error:
        raise InputError(f"The formula's {name} cannot be built: {error}") from None
    if len(state["knots"]) < _FEWEST_KNOTS:
        raise InputError(f"The formula's {name} is a straight line. Give it df={_FEWEST_KNOTS} or more.")
    return state["knots"]


def _indicators(x: Floats, levels: list[float]) -> Floats:
    """An ordered level that training did not have is shared between its neighbours."""
    rising = np.sort(levels)
    return np.column_stack([np.interp(x, rising, 1.0 * (rising == level)) for level in levels])


def spline_basis(x: Floats, knots: list[float]) -> Floats:
    """For each knot but the first, the natural cubic spline that is 1 there and 0 at the other knots."""
    from formulaic.transforms import natural_cubic_spline

    basis = natural_cubic_spline(x, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
    return np.column_stack(list(basis.values())[1:])
