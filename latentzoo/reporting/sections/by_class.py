"""The features side by side in several sets of rows, as in a paper's first table."""

from collections.abc import Mapping
from itertools import batched
from typing import Any

import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.metrics.intervals import Units
from latentzoo.reporting.blocks import Content
from latentzoo.reporting.wording import MISSING, measurement, percent, span

_MOST_FEATURES, _MOST_LEVELS = 40, 6
_MOST_SETS = 7  # as many columns as fit a printed page


def tabulate(
    content: Content, table: FeatureTable, sets: Mapping[Any, tuple[pd.DataFrame, Floats]], caption: str
) -> None:
    """From each set's cells and weights. Many sets take several tables, with only the commonest levels."""
    names, is_crowded = list(table.cells)[:_MOST_FEATURES], len(sets) > _MOST_SETS
    if len(names) < table.cells.shape[1]:
        caption += f" (the first {len(names)} of {table.cells.shape[1]:,})"
    for number, some in enumerate(batched(sets, _MOST_SETS)):
        weights = [sets[key][1] for key in some]
        lines = [("Rows", [f"{weight.sum():,.0f}" for weight in weights])]
        for name in names:
            own = [pd.Series(sets[key][1], sets[key][0][name].array) for key in some]
            lines += _lines(name, own, table, is_crowded)
            if not is_crowded and any(each.index.hasnans for each in own):
                gaps = [_count(each[each.index.isna()].sum(), each.sum()) for each in own]
                lines.append((f"{name}: missing", gaps))
        titles, rows = zip(*lines, strict=True)
        # The space keeps the first header apart from a class of that name.
        columns = {"Feature ": titles} | dict(zip(map(str, some), zip(*rows, strict=True), strict=True))
        content.table(caption + ", continued" * bool(number), columns)
    levels = "commonest level" if is_crowded else "rows at each level"
    content.note(f"A number has its median and quartiles. A category has its {levels}, among the cells seen.")


def _lines(
    name: Any, columns: list[pd.Series], table: FeatureTable, is_crowded: bool
) -> list[tuple[str, list[str]]]:
    """`columns` has each set's weights, with the cells as their index."""
    whole, columns = table.cells[name], [each[each.index.notna() & (each > 0)] for each in columns]
    if name not in table.levels and whole.nunique() > 2:
        return [(str(name), [_quartiles(cells, whole) for cells in columns])]
    tallies = [
        each.groupby(level=0, sort=False).sum().sort_values(ascending=False, kind="stable")
        for each in columns
    ]
    if is_crowded:
        tops = [
            f"{own.index[0]}\n{percent(own.iloc[0] / own.sum())}" if own.any() else MISSING for own in tallies
        ]
        return [(str(name), tops)]
    levels = table.levels.get(name) or sorted(whole.dropna().unique())
    shown = levels[1:] if len(levels) == 2 else levels[: _MOST_LEVELS + (len(levels) == _MOST_LEVELS + 1)]
    lines = []
    for level in shown:
        title = f"{name}: {level:g}" if isinstance(level, float) else f"{name}: {level}"
        lines.append((title, [_count(own.get(level, 0), own.sum()) for own in tallies]))
    if rest := levels[len(shown) :] if len(levels) > 2 else []:
        counts = [_count(own[own.index.isin(rest)].sum(), own.sum()) for own in tallies]
        lines.append((f"{name}: {len(rest):,} others", counts))
    return lines


def _quartiles(weights: pd.Series, whole: pd.Series) -> str:
    def write(value: float) -> str:
        is_count = value.is_integer() and not (whole.dropna() % 1).any()
        return f"{value:,.0f}" if is_count else measurement(value, whole.std())

    if weights.empty:
        return MISSING
    quartiles = Units(weights.to_numpy()).quantile(weights.index.to_numpy(float), [0.25, 0.5, 0.75])
    lower, median, upper = map(float, quartiles)
    return f"{write(median)}\n{span(lower, upper, write)}"


def _count(count: float, total: float) -> str:
    return f"{count:,.0f}\N{NO-BREAK SPACE}({percent(count / total)})" if total else MISSING
