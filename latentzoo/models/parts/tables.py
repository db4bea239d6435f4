"""Tables of level probabilities, for the columns that are not numbers.

    level_strength[j] ~ LogNormal(log(level_rows m_j), 1.5)        for a column j of m_j levels
    table_j[c] ~ Dirichlet(level_strength[j] shares_j)
    level_j | c ~ Categorical(table_j[c])

`shares_j` are the column's overall shares. A column that says nothing learns a high strength, and so has
nearly that one table in every component c. The columns are independent given the component.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from latentzoo.inference.protocol import Coords, Distribution, Parameters, Table
from latentzoo.numerics import densities
from latentzoo.numerics.level_tables import STRENGTH_LOG_SD, LevelTables
from latentzoo.tables.layout import UNSEEN, Layout


def level_tables(block: LevelTables, dims: tuple[str, ...]) -> list[Any]:
    """Add a table for each cell of `dims`, for each such column."""
    import pymc as pm

    if not block.names:
        return []
    strength = pm.LogNormal("level_strength", block.log_median, STRENGTH_LOG_SD, dims="table")
    return [
        pm.Dirichlet(
            f"table_{column.name}", strength[j] * column.shares, dims=(*dims, f"{column.name}_level")
        )
        for j, column in enumerate(block.layout.tables)
    ]


def observe_levels(table: Table, chances: list[Any]) -> None:
    """In the textbook form, add each column's cells, given each row's probabilities for it."""
    import pymc as pm

    for column, levels, own in zip(table.data.layout.tables, table.rows.levels.T, chances, strict=True):
        observed = np.ma.masked_equal(levels, UNSEEN) if UNSEEN in levels else levels
        pm.Categorical(f"cells_{column.name}", own, observed=observed, dims="obs")


# The same in NumPy.


def table_coords(layout: Layout) -> Coords:
    """The labels along their dims."""
    tables = layout.tables
    names = {"table": [column.name for column in tables]} if tables else {}
    return names | {f"{column.name}_level": column.labels for column in tables}


def table_terms(block: LevelTables, values: Parameters) -> Iterator[tuple[str, Distribution]]:
    """Their priors."""
    if block.names:
        yield "level_strength", densities.LogNormal(block.log_median, STRENGTH_LOG_SD)
    for j, column in enumerate(block.layout.tables):
        yield f"table_{column.name}", densities.Dirichlet(values["level_strength"][j] * column.shares)
