"""Finding the columns that add nothing, and the cells and rows that deserve a word."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.errors import InputError, Notice
from latentzoo.tables.cells import Cells
from latentzoo.tables.contents import Content, may_be_serial, no_features
from latentzoo.tables.copies import count_distinct_rows
from latentzoo.tables.features import Features
from latentzoo.tables.text import Levels
from latentzoo.words import quoted

UNUSED = "it is not in the formula"

_ROWS_PER_COLUMN = 5  # with fewer, columns can be dependent by chance
_DEPENDENT = 1e-9  # the share of a column's variance that the others leave unexplained
_BLOCK = 50_000
_WILD_GAP = 8  # how many times farther from the median than the rest of its column a wild value lies
_LEAST_TAME = 0.7  # the share of a column that must remain; a commoner value may be a real one
_CODE = re.compile(r"-?([1-9])\1+(\.\1*)?")  # such as -999, which may fill any share of a column
_TELLING = 0.05  # the share of a gap's variance that the class must explain
_MOST_WILD_VALUES = 3  # in one column; more are a long tail rather than codes or slips


@dataclass(frozen=True)
class ColumnSums:
    """Weighted sums over rows, which add across the parts of a table."""

    weight: Floats
    total: Floats
    squares: Floats
    low: Floats
    high: Floats
    n_complete: int
    products: Floats
    """Of (1, x) with itself over the complete rows; empty where columns are too many to judge."""

    @staticmethod
    def of(values: Floats, weight: Floats, origin: Floats, unit: Floats, products: bool) -> "ColumnSums":
        """ColumnSums of `(values - origin) / unit`. A rough origin and unit keep the sums from cancelling."""
        if len(values) > _BLOCK:
            first, *rest = (
                ColumnSums.of(values[i : i + _BLOCK], weight[i : i + _BLOCK], origin, unit, products)
                for i in range(0, len(values), _BLOCK)
            )
            return sum(rest, first)
        x = np.ascontiguousarray((values - origin) / unit)
        seen = ~np.isnan(x)
        filled, complete = np.where(seen, x, 0.0), seen.all(axis=1)
        design = np.c_[np.ones(complete.sum()), x[complete]] if products else np.empty((complete.sum(), 0))
        return ColumnSums(
            weight @ seen,
            weight @ filled,
            weight @ filled**2,
            np.fmin.reduce(x, axis=0, initial=np.inf),
            np.fmax.reduce(x, axis=0, initial=-np.inf),
            int(complete.sum()),
            (design.T * weight[complete]) @ design,
        )

    def __add__(self, other: "ColumnSums") -> "ColumnSums":
        return ColumnSums(
            self.weight + other.weight,
            self.total + other.total,
            self.squares + other.squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.n_complete + other.n_complete,
            self.products + other.products,
        )

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.weight, 1e-300)

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(self.squares / np.maximum(self.weight, 1e-300) - self.mean**2, 0))


def rough_units(values: Floats) -> tuple[Floats, Floats]:
    """An origin inside each column, and a unit near its range."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    half_range = high / 2 - low / 2
    return np.nan_to_num(low + half_range), np.where(half_range > 0, half_range, 1.0)


def without_empty(values: Floats, empty: Bools) -> Floats:
    """With zeros in the empty columns, which would otherwise make every row incomplete."""
    return np.where(empty, 0.0, values) if empty.any() else values


class Screened(NamedTuple):
    """The fields of `Schema` that have the same names."""

    kept: Ints
    moments: Floats
    rebuild: Floats
    left_out: dict[str, str]
    ranges: Floats


def choose_columns(cells: Cells, sums: ColumnSums, origin: Floats, unit: Floats, screen: bool) -> Screened:
    """Decide which columns to keep, from the sums over the whole table. `cells` may be a part of it."""
    features, site = cells.features, cells.site
    names = [features.name(j) for j in range(len(origin))]
    location, scale = origin + unit * sums.mean, unit * sums.sd
    # Differences in the last digits are rounding, not variation.
    varies = (sums.high - sums.low) * unit > 1e-14 * np.abs(location)
    blank = np.isnan(features.values).all(axis=0) & ~varies
    reasons = {int(j): "it is constant" for j in np.flatnonzero(~varies)} if screen else {}
    reasons |= {int(j): "it is empty" for j in np.flatnonzero(blank & screen)}
    unfit = no_features(cells.contents)
    for j, name in enumerate(names):
        if name in unfit and unfit[name] is not Content.EMPTY:
            reasons[j], blank[j] = _why_left_out(name, unfit[name], j in cells.readers), True
    reasons |= dict.fromkeys(features.not_numeric, "it holds free text, identifiers or dates")
    if features.not_numeric and not screen:
        raise InputError(f"Column {names[features.not_numeric[0]]!r} holds text or dates, not numbers.")
    # Of two columns that say the same, the later is left out, and text before a number.
    candidates = sorted((j for j in range(len(names)) if j not in reasons), key=lambda j: j in cells.readers)
    if site is not None:
        candidates = [j for j in candidates if names[j] != site]  # its level numbers are not amounts
        if (gaps := np.isnan(features.values[:, names.index(site)])).any():
            raise InputError(f"Row {features.index[gaps][0]} has no site in {site!r}. Give every row one.")
    # A category's level numbers are not amounts, so it can follow only from a twin.
    named = {
        j for j in candidates if isinstance(cells.readers.get(j), Levels) or cells.asked[j] == "categorical"
    }
    categories = [
        j for j in candidates if j in named and len(pd.Series(features.values[:, j]).dropna().unique()) > 2
    ]
    dependent = _dependent_columns(sums, [j for j in candidates if j not in categories])
    twins = _dependent_columns(sums, categories).items()
    dependent |= {j: own for j, own in twins if sum(abs(slope) > 1e-4 for slope in own.values()) == 1}
    dependent = {} if cells.formula else dependent  # its terms may differ
    if dependent and _too_few_distinct_rows(features.values[:, candidates]):
        dependent = {}
    for j, slopes in dependent.items():
        parts = ", ".join(repr(names[part]) for part, slope in slopes.items() if abs(slope) > 1e-4)
        reasons[j] = f"it follows exactly from {parts}"
    kept, absent = [j for j in range(len(names)) if j not in reasons], sorted(reasons)
    if not kept:
        why = f" Column {names[0]!r} is left out: {reasons[0]}." if names else ""
        raise InputError(
            f"X has no column of numbers or categories that varies, so there is nothing to classify by.{why}"
        )

    scale, rebuild = np.where(varies, scale, 1.0), np.zeros((1 + len(kept), len(absent)))
    rebuild[0] = np.where(blank, np.nan, location)[absent]
    for j, slopes in dependent.items():
        own = rebuild[:, absent.index(j)]
        own[1:] = [scale[j] * slopes.get(part, 0.0) / scale[part] for part in kept]
        # The relation holds at the mean of the complete rows, which need not be the columns' own means.
        centre = origin + unit * sums.products[0, 1:] / sums.products[0, 0]
        own[0] = centre[j] - centre[kept] @ own[1:]
    moments = np.array([location[kept], scale[kept]])
    ranges = (origin + unit * np.array([sums.low, sums.high]))[:, kept]
    return Screened(np.array(kept), moments, rebuild, {names[j]: reasons[j] for j in absent}, ranges)


def _why_left_out(name: str, content: Content, is_text: bool) -> str:
    if content is Content.UNUSED:
        return UNUSED
    what = {Content.SERIAL: "numbers the rows", Content.DATE: "holds dates"}.get(content, "holds identifiers")
    kind = "categorical" if is_text else "continuous"
    return f"it {what}. To use it, pass kinds={{{name!r}: {kind!r}}}, or --kind on the command line"


def can_judge_dependence(n_rows: int, n_columns: int) -> bool:
    """Whether there are enough rows to tell a real dependence among columns from chance."""
    return n_rows >= _ROWS_PER_COLUMN * n_columns


def _too_few_distinct_rows(values: Floats) -> bool:
    """Whether the complete rows are copies of so few that any columns at all would be dependent."""
    return bool(count_distinct_rows(values[~np.isnan(values).any(axis=1)]) <= values.shape[1])


def _dependent_columns(moments: ColumnSums, candidates: list[int]) -> dict[int, dict[int, float]]:
    """Columns that others determine, each with its coefficients on the standardised columns that stay."""
    if not (candidates and moments.products.size) or not can_judge_dependence(
        moments.n_complete, len(candidates)
    ):
        return {}
    mean = moments.products[0, 1:] / moments.products[0, 0]
    covariance = moments.products[1:, 1:] / moments.products[0, 0] - np.outer(mean, mean)
    # A column may vary only in the incomplete rows, where nothing can be said of it.
    kept = [j for j in candidates if covariance[j, j] > 1e-6 * moments.sd[j] ** 2]
    sd = np.where(moments.sd > 0, moments.sd, 1.0)
    covariance = covariance / np.outer(sd, sd)
    dropped = []
    while (redundant := _first_redundant(covariance[np.ix_(kept, kept)])) is not None:
        dropped.append(kept.pop(redundant))
    if not dropped:
        return {}
    slopes = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[np.ix_(kept, dropped)])
    return {j: dict(zip(kept, slopes[:, i], strict=True)) for i, j in enumerate(dropped)}


def _first_redundant(covariance: Floats) -> int | None:
    """The position of one column to drop: the total rather than one of its parts, else the later one."""
    whitener = np.zeros_like(covariance)
    for j in range(len(covariance)):
        projection = whitener[:j, :j] @ covariance[:j, j]
        relation = np.append(-projection @ whitener[:j, :j], 1.0)
        unexplained = covariance[j, j] - projection @ projection
        if unexplained < _DEPENDENT * covariance[j, j]:
            rising, falling = np.flatnonzero(relation > 1e-4), np.flatnonzero(relation < -1e-4)
            return int(falling[0]) if len(falling) == 1 and len(rising) > 1 else j
        whitener[j, : j + 1] = relation / np.sqrt(unexplained)
    return None


def wild_cells(features: Features, columns: list[int]) -> list[Notice]:
    """Warnings about a value far beyond the rest of its column, such as -999 for "unknown"."""
    notices: list[Notice] = []
    for column in columns:
        values = features.values[:, column]
        seen = values[~np.isnan(values)]
        for wild in _wild_values(seen) if len(seen) >= 10 else ():
            rows = np.flatnonzero(values == wild)
            more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            message = (
                f"The value {wild:g} in {features.cell(rows[0], column)}{more} is far from the rest of the "
                "column. If it stands for a missing value, make it NaN."
            )
            notices.append(Notice("wild cell", message, features.name(column), is_doubt=True))
    return notices


def _wild_values(values: Floats) -> list[float]:
    """The outermost few values, if a wide gap parts them from the rest. Judged one by one, two would hide."""
    for end in (values.min(), values.max()):
        if _CODE.fullmatch(f"{end:.10g}") and len(rest := values[values != end]) >= 10:
            centre, is_common = _centre(rest), len(rest) < _LEAST_TAME * len(values)
            if is_common and abs(end - centre) > _WILD_GAP * np.abs(rest - centre).max() > 0:
                return [float(end)]
    distance = np.abs(values - _centre(values))
    outermost: list[float] = []
    wild, n_left = [], len(values)
    for _ in range(_MOST_WILD_VALUES):
        position = distance.argmax()
        reach, copies = distance[position], values == values[position]
        outermost.append(float(values[position]))
        distance[copies] = 0
        n_left -= int(copies.sum())
        if n_left >= _LEAST_TAME * len(values) and reach > _WILD_GAP * distance.max() > 0:
            wild = outermost.copy()
    return wild


def _centre(values: Floats) -> float:
    """The median of about 10,000 of them."""
    return float(np.median(values[:: 1 + len(values) // 10_000]))


def serial_numbers(features: Features, columns: list[int]) -> list[Notice]:
    """Warnings about a column that numbers the rows. In a table sorted by class, it gives the class away."""
    return [
        Notice(
            "serial number",
            f"Column {features.name(column)!r} looks like a serial number, and is used as a feature. If it "
            "is one, leave it out: it can make held-out scores look far better than they are.",
            features.name(column),
            is_doubt=True,
        )
        for column in columns
        if may_be_serial(features.values[:, column])
    ]


def telling_gaps(cells: Floats, y: Ints, names: list[str]) -> list[Notice]:
    """A notice about the columns whose gaps clearly depend on the class, by Pearson's chi-square."""
    gaps, y = np.isnan(cells[y >= 0]), np.unique(y[y >= 0], return_inverse=True)[1]
    partly, sizes = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)), np.bincount(y)
    found = []
    for j in partly:
        rate = gaps[:, j].mean()
        chi_square = sizes @ (np.bincount(y, gaps[:, j]) / sizes - rate) ** 2 / (rate * (1 - rate))
        is_clear = gaps[:, j].sum() >= 10 and chdtrc(len(sizes) - 1, chi_square) * len(partly) < 1e-3
        if is_clear and chi_square > _TELLING * len(y):
            found.append(names[j])
    message = (
        f"Whether a cell is missing depends on the class in {quoted(found, 5)}, and this model does not "
        "predict from that. AutoClassifier and GPClassifier do, with missingness indicators."
    )
    return [Notice("telling gaps", message)] if found else []
