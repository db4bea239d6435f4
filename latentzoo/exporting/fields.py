"""What the calculator knows of each column. `page/fields.js` reads an entry by it.

A level or a limit is coded here, so that the script has only numbers to code.
"""

from typing import Any

import numpy as np

from latentzoo.exporting.packing import plain
from latentzoo.tables.schema import Schema
from latentzoo.tables.score_columns import spelling


def of(schema: Schema) -> list[dict[str, Any]]:
    """One for each column that the model uses."""
    return [_field(schema, j, name) for j, name in enumerate(schema.features)]


def _field(schema: Schema, j: int, name: str) -> dict[str, Any]:
    coding, column = schema.coding, schema.coding.columns[j]
    axes, table = np.flatnonzero(coding.source == j), np.flatnonzero(coding.tabled == j)
    field = {"name": name, "axes": axes.tolist(), "table": int(table[0]) if len(table) else None}
    field |= {"unit": (schema.units or {}).get(name), "isSite": name == schema.site}

    def coded(cell: float, **more: Any) -> dict[str, Any]:
        rows = coding.rows(
            np.where(np.arange(len(coding.names)) == j, cell, np.nan)[None], len(schema.classes)
        )
        lower, upper = (plain(ends[0, axes]) for ends in coding.layout.bounds(rows.x))
        return {
            "cell": cell,
            "lower": lower,
            "upper": upper,
            "level": int(rows.levels[0, table].sum()),
        } | more

    if column.has_levels:
        options = [
            coded(cell, text=spelling(label))
            for cell, label in zip(column.values, column.labels, strict=True)
        ]
        by_name = column.kind == "categorical" and column.text is not None
        return field | {
            "options": sorted(options, key=lambda it: it["text"].casefold() if by_name else it["cell"])
        }
    limits = [
        coded(limit.cell, text=limit.word, stated=limit.stated, side=limit.side, isFloor=limit.is_floor)
        for limit in column.limits
    ]
    candidates = np.linspace(column.least, column.high, 5) if limits else np.zeros(1)
    measured = column.only or candidates[column.censoring(candidates).argmin()]
    ends = [column.low, column.high] if schema.ranges is None or limits else schema.ranges[:, j]
    stated = {limit.cell: limit.stated for limit in column.limits}
    has_number = not (coding.forms[j] == "spike" and column.only is not None)
    return field | {
        "measured": coded(float(measured)),
        "units": [coding.location[axes[-1]], coding.scale[axes[-1]]] if has_number else None,
        "power": column.power and vars(column.power),
        "limits": limits,
        "isCensored": column.had_words,
        "only": column.only,
        "range": plain([stated.get(end, end) for end in ends]),
        "bounds": plain(column.bounds),
        "whole": column.whole,
        "codes": schema.codes.get(name, []),
    }
