"""The data sets that a classifier's draws would have produced."""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.fitting.run import ModelFit
from latentzoo.plots.inputs import some_rows
from latentzoo.predictive.decisions import draw_labels
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.kinds import Column
from latentzoo.tables.schema import Schema

N_REPLICATES = 200
_MOST_ROWS = 2000
_MOST_CELLS = 50_000


class Replicates(NamedTuple):
    """A table beside simulated ones with the same labels and the same missing cells, in the user's units."""

    observed: Floats
    """(row, feature)."""
    simulated: Floats
    """(replicate, row, feature)."""
    schema: Schema

    def misfit(self) -> tuple[Floats, Floats]:
        """For each feature, how far its distribution lies from the simulated ones, and how rare that is.

        The distance is the largest gap between two distribution functions, as in Kolmogorov and Smirnov's
        test, or for unordered levels the largest gap in one level's share. The rarity is the share of
        simulated tables that lie as far from the pool of them all.
        """
        distance, rarity = np.zeros(self.observed.shape[1]), np.ones(self.observed.shape[1])
        for j in np.flatnonzero(~np.isnan(self.observed).all(axis=0)).tolist():
            observed, simulated = self.feature(j)
            tables, column = np.vstack([observed, simulated]), self.column(j)
            if column.has_levels:
                curves = level_shares(column, tables)
                curves = curves.cumsum(axis=1) if column.kind == "ordinal" else curves
            else:
                knots = np.quantile(simulated[:20], np.linspace(0.01, 0.99, 99))
                below = [np.searchsorted(table, knots) for table in np.sort(tables)]
                curves = np.array(below) / len(observed)
            gaps = np.abs(curves - np.mean(curves[1:], axis=0)).max(axis=1)
            distance[j], rarity[j] = gaps[0], np.mean(gaps >= gaps[0])
        return distance, rarity

    def feature(self, j: int) -> tuple[Floats, Floats]:
        """One feature's seen cells (row), and their simulated twins (replicate, row)."""
        seen = ~np.isnan(self.observed[:, j])
        return self.observed[seen, j], self.simulated[:, seen, j]

    def column(self, j: int) -> Column:
        """One feature's kind and levels."""
        return self.schema.coding.columns[j]


def level_shares(column: Column, tables: Floats) -> Floats:
    """(table, level), from cells (table, row) of which none is missing."""
    counts = [np.bincount(levels, minlength=len(column.values)) for levels in column.level(tables)]
    return np.asarray(np.array(counts) / tables.shape[1])


def replicate_features(fit: ModelFit, X: Any, y: Any, rng: np.random.Generator) -> Replicates:
    """Simulate the table again and again, each time from one draw and with the labels as they are."""
    schema, rows = fit.schema, fit.spec.labelled(fit.schema, Dataset.read(X, y, classes=fit.classes))
    chosen = some_rows(len(rows), min(_MOST_ROWS, max(200, _MOST_CELLS // len(schema.kept))))
    observed = schema.select(X).values[chosen]
    simulated = fit.replicate(rows.take(chosen), N_REPLICATES, rng)
    # Counts and codes were recorded as whole numbers, so their twins are too.
    whole = (np.isnan(observed) | (observed == np.round(observed))).all(axis=0)
    simulated[..., whole] = np.round(simulated[..., whole])
    return Replicates(observed, simulated, schema)


def replicate_labels(probability: Floats, rng: np.random.Generator) -> Ints:
    """Class numbers (replicate, row), drawn from probabilities (draw, row, class)."""
    return np.array([draw_labels(probability[r % len(probability)], rng) for r in range(N_REPLICATES)])
