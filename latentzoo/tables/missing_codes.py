"""Numbers such as 9, -99 and 999 that stand for a missing cell."""

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.errors import Notice
from latentzoo.words import counted, listed

_NINES = np.array([*(10.0 ** np.arange(2, 10) - 1), 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99])
# Surveys tell "refused", "does not know" and "not asked" apart by these.
_BESIDE = np.array([7, 8, 9, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998.0])
_USUAL = np.r_[_NINES, -_NINES, _BESIDE, -_BESIDE, -1, -2, -3, -4, -5]
_FEWEST_ROWS = 10
_NEIGHBOURS = 5


def find_codes(values: Floats) -> list[float]:
    """The usual codes at either end of a column that stand apart from its other values."""
    if not _is_among(np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), _USUAL).any():
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found: list[float] = []
    for end in (1, -1, 1):  # a code at one end widens the column, and may hide one at the other
        rest = ~np.isin(distinct, found)
        outermost_first, rows = distinct[rest][::-end], counts[rest][::-end]
        n_usual = int(np.argmin(np.r_[_is_among(outermost_first, _USUAL), False]))
        sizes = (n for n in range(min(n_usual, len(rows) - 2), 0, -1) if _are_apart(outermost_first, rows, n))
        found += outermost_first[: next(sizes, 0)].tolist()
    return sorted(found)


def are_codes(cells: Floats, codes: list[float], low: float, high: float, whole: bool) -> Bools:
    """Of new cells: the codes of training, and any other that its range and its kind of number rule out."""
    reach, size = 2 * (high - low), np.abs(cells)
    is_far = (cells > high + reach) | (cells < low - reach) | ((cells < 0) & (low >= 0))
    is_plain = _is_among(size, _NINES) | (size > 100) | (whole & (cells < min(0, low - 3)) & (low >= 0))
    return np.asarray(_is_among(cells, np.array(codes)) | (is_far & is_plain & may_be_codes(cells)))


def may_be_codes(cells: Floats) -> Bools:
    """A quick first test, for a whole table."""
    return _is_among(cells, _USUAL)


def code_note(name: str, cells: Floats, first_row: object = None) -> Notice:
    """The warning about these cells of a column."""
    codes, where = (
        listed((f"{code:.7g}" for code in np.unique(cells)), last=" or "),
        counted(len(cells), "row"),
    )
    if first_row is not None:
        where = f"row {first_row}" + f" and {len(cells) - 1:,} more" * (len(cells) > 1)
    return Notice(
        "missing code",
        f"Column {name!r} has {codes} in {where}, apart from its other values, so that is taken to mean "
        f"missing. If it is a real value, fit with kinds={{{name!r}: 'continuous'}}, or --kind on the "
        "command line.",
        name,
        is_doubt=True,
    )


def _is_among(cells: Floats, codes: Floats) -> Bools:
    """Also as float32 holds them."""
    return np.isin(cells, np.r_[codes, codes.astype(np.float32)])


def _are_apart(values: Floats, counts: Ints, n_codes: int) -> bool:
    """Whether the first few of a column's values, which run from one end inwards, are codes."""
    (codes, rest), n_rows, beside = np.split(values, [n_codes]), counts[:n_codes].sum(), counts[n_codes]
    sizes, total = np.abs(codes), counts.sum()
    has_nines = _is_among(sizes, _NINES).any()
    if total - n_rows < _FEWEST_ROWS or not (has_nines or 9 in codes or sizes.min() > 100 or n_rows >= 3):
        return False
    gap, steps = abs(codes[-1] - rest[0]), np.abs(np.diff(rest))
    is_a_leap = gap > 3 * steps[:_NEIGHBOURS].max()
    if codes.max() < 0 <= rest.min():  # -1 may be the next step of a scale
        is_no_design = len(rest) >= 2 * _NEIGHBOURS or (steps == 1).all() or sizes.min() > 10
        return bool(is_no_design and (codes.max() < -5 or is_a_leap))
    if codes.min() > 0 and all(f"{value:g}".endswith("9") for value in rest):  # such as prices
        return False
    is_a_pile = n_rows >= max(5, 0.02 * total, 3 * beside)
    if sizes.min() < 10:
        if 9 not in sizes:
            return False
        if not (rest % 1).any():  # a rating scale ends on a common answer, where a count tails off
            is_scale = (steps == 1).all() and gap >= 2 and -5 <= rest.min() <= 1
            return bool(is_scale and (is_a_pile or beside >= 0.15 / gap * total))
        return bool(is_a_pile and is_a_leap)
    if is_a_pile and is_a_leap and len(rest) >= 2 * _NEIGHBOURS:
        return True
    # A long tail takes ever longer steps, so a code must lie beyond the next one.
    span, half = abs(rest[0] - rest[-1]), abs(np.median(rest) - rest[-1])
    return bool(1 + gap / span > np.clip(span / half, 2.5, 10))
