"""Numbers and lists as a reader wants them."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.words import listed

MISSING = "\N{EN DASH}"


def decimal(value: float, digits: int = 3) -> str:
    """A number with a true minus sign, and none on zero."""
    return MISSING if np.isnan(value) else f"{value:z,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def brief(value: float) -> str:
    """A number to two decimals."""
    return decimal(value, 2)


def coefficient(figures: Sequence[float]) -> str:
    """An `estimate` of any size, with all three numbers to about two digits of the interval's width."""
    value, lower, upper = figures
    return estimate(figures, partial(measurement, spread=np.fmin(upper - lower, 0.5 * abs(value) + 0.1)))


def setting(value: object) -> str:
    """An argument's value."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def points(change: float) -> str:
    """A change in probability as percentage points, with its sign."""
    text = decimal(100 * change, 1)
    return f"+{text}" if round(100 * change, 1) > 0 else text


def convergence(diagnosis: Diagnosis) -> str:
    """Whether a fit converged, for a table's cell."""
    return {"converged": "yes", "repeatable": "no, but repeatable", "neither": "no"}[diagnosis.outcome]


def measurement(value: float, spread: float) -> str:
    """A value to about three digits of its column's spread, so that 1.518 and 1.521 stay apart."""
    if not (np.isfinite(spread) and spread > 0):
        spread = abs(value) if np.isfinite(value) and value else 1.0
    digits = int(np.ceil(1.3 - np.log10(spread)))
    if not np.isfinite(value) or (-6 <= digits <= 7 and abs(value) < 1e12):
        return decimal(value, max(digits, 0))
    figures = int(np.clip(np.log10(abs(value) + spread) + digits, 2, 15))
    return f"{value:.{figures}e}".replace("-", "\N{MINUS SIGN}")


def percent(share: float) -> str:
    """A share that reads 0% or 100% only if it is."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else MISSING if np.isnan(share) else f"{share:.1%}"


def chance(probability: float, digits: int = 2) -> str:
    """A probability, which is never rounded to certainty."""
    step = 10.0**-digits
    if probability < step / 2:
        return f"<{step:.{digits}f}"
    return f">{1 - step:.{digits}f}" if probability >= 1 - step / 2 else decimal(probability, digits)


def span(lower: float, upper: float, write: Callable[[float], str] = decimal) -> str:
    """The two ends of an interval, which stay on one line."""
    ends = dict.fromkeys((write(lower), write(upper)))  # ends that read alike are written once
    return MISSING if np.isnan(lower) else "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}".join(ends)


def estimate(figures: Iterable[float], write: Callable[[float], str] = decimal) -> str:
    """A value from (value, lower, upper), and on a second line its interval if it has one."""
    value, lower, upper = figures
    return write(value) if np.isnan(lower) else f"{write(value)}\n{span(lower, upper, write)}"


def in_quotes(text: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{text}\N{RIGHT DOUBLE QUOTATION MARK}"


def rows_named(names: Sequence[Any]) -> str:
    """Such as "row 7" or "rows 7, 9, 12 and 30 more"."""
    return f"{'row' if len(names) == 1 else 'rows'} {listed(names, 3)}"


def arguments_of(estimator: Any) -> str:
    """An estimator as it would be typed, on one line. A function's address would differ from run to run."""
    text = " ".join(estimator.__repr__(N_CHAR_MAX=10_000).split())
    return re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", text)
