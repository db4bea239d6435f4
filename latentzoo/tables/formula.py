"""Reading a model formula. formulaic expands its operators, and no part of it is ever run as Python.

Each factor becomes an expression: `("column", name)`, `("number", value)`, or the name of a function or an
operator followed by its arguments.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from latentzoo.errors import InputError
from latentzoo.words import quoted

type Expression = tuple[Any, ...]

ELEMENTWISE = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
} | {"I": np.positive}
COMPARISONS = {
    "Lt": np.less, "LtE": np.less_equal, "Gt": np.greater, "GtE": np.greater_equal, "Eq": np.equal,
    "NotEq": np.not_equal,
}  # fmt: skip
OPERATORS = COMPARISONS | {
    "Add": np.add, "Sub": np.subtract, "Mult": np.multiply, "Div": np.divide, "Pow": np.power,
    "USub": np.negative, "UAdd": np.positive,
}  # fmt: skip
FUNCTIONS = (*ELEMENTWISE, "center", "scale", "cr", "C")
_SPLINE_OPTIONS = ("df", "knots", "lower_bound", "upper_bound", "constraints")
_TREATMENT = ("Treatment", "contr.treatment")
_ONE = "_column_1_"
_QUOTED = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'""")


class Formula(NamedTuple):
    """The terms, lowest order first, each as the names of its factors; and each factor's expression."""

    terms: list[list[str]]
    factors: dict[str, Expression]
    outcome: str | None

    @staticmethod
    def read(text: str, names: list[str], site: str | None) -> "Formula":
        """For a table with these columns. A dot stands for all of them but the site."""
        from formulaic import Formula as Expanded

        check_formula(text)
        with _explained(text):
            rest = [_ONE if name == "1" else name for name in names if name != site]
            expanded: Any = Expanded(_respelt(text), _context={"__formulaic_variables_available__": rest})
        outcome, found = getattr(expanded, "lhs", None), list(getattr(expanded, "rhs", expanded))
        if "1" not in map(str, found):
            raise InputError("The model always has an intercept. Take the 0 or the -1 out of the formula.")
        terms = [term.factors for term in found if str(term) != "1"]
        factors = {_name(each.expr): _factor(each) for term in terms for each in term}
        formula = Formula(
            [[_name(each.expr) for each in term] for term in terms], factors, outcome and str(outcome)
        )
        for name in formula.columns:
            if name == site:
                raise InputError(f"site={site!r} adds that column's intercepts. Take it out of the formula.")
            if name not in names:
                raise InputError(f"The formula names the column {name!r}, but X has only {quoted(names)}.")
        if not terms and site is None:
            raise InputError("The formula names no column.")
        return formula

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.factors.values() for name in columns_in(each)))

    @property
    def references(self) -> dict[str, Any]:
        """For each column inside `C()`, the level that was named as its reference, or None."""
        found: dict[str, Any] = {}
        for _, (_, name), level in (each for each in self.factors.values() if each[0] == "C"):
            if found.setdefault(name, level) != level:
                raise InputError(f"The formula gives {name!r} two different reference levels.")
        return found


def check_formula(text: Any) -> None:
    """Refuse anything but columns, operators and the listed functions."""
    from formulaic.parser.algos.tokenize import tokenize

    if not isinstance(text, str):
        raise InputError(f'formula must be text, such as "age + drug * sex", not a {type(text).__name__}.')
    with _explained(text):
        tokens = list(tokenize(_respelt(text)))
    for token in tokens:
        if token.kind is token.Kind.PYTHON:
            _expression(token.token)
        elif token.kind is token.Kind.OPERATOR and "|" in token.token:
            raise InputError(
                'A formula has no random effects. For random intercepts, use site="hospital". For random '
                "slopes or several groupings, use Bambi."
            )


def columns_in(expression: Expression) -> list[str]:
    if expression[0] == "column":
        return [expression[1]]
    return [name for part in expression[1:] if isinstance(part, tuple) for name in columns_in(part)]


@contextmanager
def _explained(text: str) -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = str(getattr(error, "msg", error)).partition("\n")[0]
        raise InputError(f"The formula {text!r} cannot be read: {reason}") from None


def _factor(factor: Any) -> Expression:
    if factor.eval_method.value == "literal":
        raise InputError(
            f"The formula has a bare {factor.expr}. Put arithmetic inside I(), as in I(age / 10)."
        )
    return (
        ("column", _name(factor.expr)) if factor.eval_method.value == "lookup" else _expression(factor.expr)
    )


def _respelt(text: str) -> str:
    """With R's power as Python's, and with a column that is called 1 told from the intercept."""
    pattern = re.compile(rf"{_QUOTED.pattern}|\^")
    return pattern.sub(lambda found: {"^": "**", "`1`": f"`{_ONE}`"}.get(found[0], found[0]), text)


def _name(spelt: str) -> str:
    return spelt.replace(_ONE, "1")


def _expression(text: str) -> Expression:
    aliases: dict[str, str] = {}

    def alias(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        aliases[key := f"_quoted_{len(aliases)}"] = _name(found[1])
        return key

    def refuse(what: str) -> InputError:
        allowed = f"columns, numbers, operators and the functions {', '.join(FUNCTIONS)}"
        hint = " For a category, use C()." * ("factor" in what or what[0] in "'\"")
        return InputError(f"The formula cannot use {what}, in {text!r}. It may have only {allowed}.{hint}")

    def literal(node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise refuse(ast.unparse(node)) from None

    def reference(node: ast.Call) -> Any:
        match [*node.args[1:], *(keyword.value for keyword in node.keywords)]:
            case []:
                return None
            case [
                ast.Call(args=[level], keywords=[])
                | ast.Call(args=[], keywords=[ast.keyword(value=level)]) as call
            ] if ast.unparse(call.func) in _TREATMENT:
                if isinstance(found := literal(level), str | int | float):
                    return found
        raise InputError(f'The formula cannot use {text!r}. Write C(arm), or C(arm, Treatment("placebo")).')

    def read(node: ast.expr, is_whole: bool = False) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value):
                return "number", float(value)
            case ast.Name() | ast.Attribute() if (
                re.fullmatch(r"[\w.]+", name := ast.unparse(node)) and ".__" not in name
            ):
                return "column", aliases.get(name, name)  # such as Sepal.Length
            case ast.UnaryOp(op=op, operand=only) if type(op).__name__ in OPERATORS:
                return type(op).__name__, read(only)
            case (
                ast.BinOp(op=op, left=left, right=right)
                | ast.Compare(ops=[op], left=left, comparators=[right])
            ):
                if type(op).__name__ in OPERATORS:
                    return type(op).__name__, read(left), read(right)
            case ast.Call(args=args, keywords=keywords):
                if (name := ast.unparse(node.func).removeprefix("np.")) not in FUNCTIONS:
                    raise refuse(f"the function {ast.unparse(node.func)}")
                if name in ("C", "cr") and not is_whole:
                    raise refuse(f"{name}() inside another expression")
                if name == "C" and args and (column := read(args[0]))[0] == "column":
                    return name, column, reference(node)
                options = dict(zip(["df"], args[1:], strict=False)) | {str(k.arg): k.value for k in keywords}
                if name == "cr" and 0 < len(args) < 3 and set(options) <= set(_SPLINE_OPTIONS):
                    return name, read(args[0]), {key: literal(value) for key, value in options.items()}
                if name not in ("C", "cr") and len(args) == 1 and not keywords:
                    return name, read(args[0])
                raise refuse(f"{name}() with these arguments")
        raise refuse(ast.unparse(node))

    with _explained(text):
        expression = read(ast.parse(_QUOTED.sub(alias, text).strip(), mode="eval").body, is_whole=True)
    if not columns_in(expression):
        raise refuse("a term without a column")
    return expression
