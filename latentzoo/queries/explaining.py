"""Predictions with some features not known, and so how much each one moves a row's probability."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Bools, Floats, summarise
from latentzoo.fitting.fit import Fit
from latentzoo.queries.estimate import Estimate
from latentzoo.tables.labels import check_same_index, encode_labels
from latentzoo.tables.rows import UNLABELLED, Rows

_BLOCK_CELLS = 1_000_000
_DONORS = 16


def explain(fit: Fit, X: Any, label: Any, ci_prob: float) -> Estimate:
    """See `Classifier.explain`."""
    levels, (table, index), features = interval_levels(ci_prob), fit.encode(X), fit.schema.features
    check_same_index(X, label, "label")
    asked = encode_labels(label if np.ndim(label) else [label] * len(table), fit.classes, len(table))
    hidden = np.vstack([np.zeros(len(features), bool), np.eye(len(features), dtype=bool)])
    step, blocks = max(1, 2000 // len(hidden)), []
    for start in range(0, len(table), step):
        rows, given = table.take(slice(start, start + step)), asked[start : start + step]
        draws = np.concatenate(fit.map_scores(_hiding(fit, rows, hidden), lambda s: s.probability), axis=2)
        draws = draws.reshape(*draws.shape[:2], len(hidden), len(rows)).swapaxes(2, 3)
        chosen = np.where(given == UNLABELLED, draws[..., 0].mean(axis=0).argmax(axis=0), given)
        own = draws[:, chosen, np.arange(len(rows))]
        blocks.append(summarise(own[..., :1] - own[..., 1:], levels))
    return Estimate(*(pd.DataFrame(part, index, features) for part in np.hstack(blocks)))


def predict_without(fit: Fit, X: Any, unknown: list[list[Any]]) -> Floats:
    """Probabilities (set, row, class) with the features in each set integrated out."""
    if not fit.spec.takes_gaps:
        return _with_borrowed_cells(fit, X, unknown)
    table, results = fit.encode(X)[0], []
    hidden = np.array([np.isin(fit.schema.features, names) for names in unknown])
    for some in np.array_split(hidden, min(1 + len(table) * hidden.size // _BLOCK_CELLS, len(hidden))):
        means = fit.map_scores(_hiding(fit, table, some), lambda scores: scores.probability.mean(axis=0).T)
        results.append(np.concatenate(means).reshape(len(some), len(table), -1))
    return np.concatenate(results)


def _with_borrowed_cells(fit: Fit, X: Any, unknown: list[list[Any]]) -> Floats:
    """Without a model of the features, their cells are taken from other rows, and the results averaged."""
    cells, rng = fit.feature_table(X).cells.reset_index(drop=True), np.random.default_rng(0)
    rows = cells.iloc[np.tile(cells.index, _DONORS)].reset_index(drop=True)
    donors = rows.iloc[rng.permutation(len(rows))].reset_index(drop=True)
    tables = (
        pd.DataFrame({name: (donors if name in names else rows)[name] for name in rows}) for names in unknown
    )
    return np.array(
        [fit.probabilities(mixed).reshape(_DONORS, len(cells), -1).mean(axis=0) for mixed in tables]
    )


def _hiding(fit: Fit, rows: Rows, hidden: Bools) -> Rows:
    """The rows again for each set of features (set, feature), without those."""
    variants = rows.take(np.tile(np.arange(len(rows)), len(hidden)))
    return fit.schema.hide(variants, hidden.repeat(len(rows), axis=0))
