"""How much worse held-out rows are predicted when a feature is not known."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.linalg import orth
from scipy.spatial.distance import squareform

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.estimators.describing import FeatureTable
from latentzoo.evaluation.cross_validation import cross_validate, seeded_copy
from latentzoo.evaluation.folds import Labelled, make_folds
from latentzoo.metrics.forecasts import row_losses
from latentzoo.metrics.intervals import mean_interval
from latentzoo.parallel import parallel_map, progress
from latentzoo.tables.features import take_rows
from latentzoo.tables.labels import check_same_index, encode_labels, read_groups
from latentzoo.tables.rows import UNLABELLED, spread_over_classes

DRAWS = 24
"""Enough for a difference in loss, since both sides use the same draws."""

_FOLDS = 5
_MOST_ROWS = 5000
_RELATED = 0.6
_MOST_LEVELS = 8

type Tested = Sequence[tuple[Any, Ints]]
"""Fitted classifiers, each with the positions of rows that it has not seen."""


def importance(
    clf: Any, X: Any, y: Any, features: Any, cv: Any, groups: Any, ci_prob: float, random_state: Seed
) -> pd.DataFrame:
    """See `ZooClassifier.importance`."""
    levels, table = interval_levels(ci_prob), clf.feature_table(X)
    check_same_index(X, y, "y")
    sets, labels = feature_sets(table, features), encode_labels(y, clf.classes_, len(table.cells))
    if cv is None and not clf.was_fitted_to(X, y):
        warn(
            "These are not the training rows, so the fit is scored on them as new ones. If it has seen any "
            "of them, pass cv=5.",
            DataNotice,
        )
        method, tested = "new rows", [(clf.thinned(DRAWS), np.flatnonzero(labels != UNLABELLED))]
        units = None if groups is None else read_groups(X, table.cells.index, groups)
    else:
        data = Labelled.read(X, y).as_seen_by(clf)
        folds = make_folds(data, _FOLDS if cv is None else cv, groups, random_state)
        with progress("Cross-validating", len(folds.splits), clf.progressbar) as bar:
            held = cross_validate(seeded_copy(clf, random_state), data, folds, clf.n_jobs, bar, DRAWS)
        method, tested, units = folds.method, list(held.fits), folds.groups
    result = losses_without(sets, tested, X, clf.classes_, labels, units, levels, clf.n_jobs)
    result.attrs |= {"method": method, "ci_prob": ci_prob}
    return result


def losses_without(
    sets: Mapping[Any, list[Any]],
    tested: Tested,
    X: Any,
    classes: Any,
    labels: Ints,
    groups: Ints | None,
    levels: list[float],
    n_jobs: int | None,
) -> pd.DataFrame:
    """The mean rise in log loss without each set of features, the largest first."""
    kept = spread_over_classes(labels, _MOST_ROWS)

    def score(pair: tuple[Any, Ints]) -> Floats:
        fitted, rows = pair
        with quietly():
            probability = fitted.predict_without(take_rows(X, rows), [[], *sets.values()])
        own = pd.Index(fitted.classes_).get_indexer(classes[labels[rows]])
        losses = np.array([row_losses(each, own) for each in probability])
        return np.where(own < 0, 0, losses[1:] - losses[0])  # no feature helps with a class not learnt

    pairs = [(fitted, shown) for fitted, rows in tested if len(shown := np.intersect1d(rows, kept))]
    if not pairs:
        raise InputError("No labelled row could be held out from a fit, so there is no loss to measure.")
    rises = np.hstack(parallel_map(score, pairs, n_jobs))
    units = None if groups is None else groups[np.concatenate([rows for _, rows in pairs])]
    index, figures = (
        pd.Index(list(sets), name="feature"),
        [mean_interval(rise, units, levels) for rise in rises],
    )
    result = pd.DataFrame(figures, index, ["importance", "lower", "upper"])
    result["n_features"] = [len(names) for names in sets.values()]
    return result.sort_values("importance", ascending=False, kind="stable")


def feature_sets(table: FeatureTable, features: Any) -> dict[Any, list[Any]]:
    """The sets to leave out, by name: those asked for, or each feature and then each set of related ones."""
    if isinstance(features, Mapping) and features:
        return {name: table.find(members) for name, members in features.items()}
    if features is None:
        sets = [[name] for name in table.cells] + related_features(table)
    else:
        sets = [
            table.find(each) for each in (features if pd.api.types.is_list_like(features) else [features])
        ]
    if not sets:
        raise InputError("features is empty. Name some, or pass None for all.")
    return {names[0] if len(names) == 1 else " + ".join(map(str, names)): names for names in sets}


def related_features(table: FeatureTable) -> list[list[Any]]:
    """Clusters whose features are associated by 0.6 or more on average.

    The association is Spearman's between numbers, Cramér's V between categories, and the correlation ratio
    between one of each. All three are one formula in the features' orthonormal codes.
    """
    cells = table.cells.iloc[np.random.default_rng(0).permutation(len(table.cells))[:_MOST_ROWS]]
    codes = {name: _codes(cells[name], name in table.levels) for name in cells}
    codes = {name: own for name, own in codes.items() if own.shape[1]}
    if len(codes) < 2:
        return []
    widths, stacked = np.array([own.shape[1] for own in codes.values()]), np.hstack(list(codes.values()))
    starts = np.cumsum(widths) - widths
    shared = np.add.reduceat(np.add.reduceat((stacked.T @ stacked) ** 2, starts), starts, axis=1)
    distance = np.maximum(1 - np.sqrt(shared / np.minimum.outer(widths, widths)), 0)
    tree = hierarchy.linkage(squareform(distance, checks=False), "average")
    cluster = hierarchy.fcluster(tree, 1 - _RELATED, "distance")
    members = (
        [name for name, own in zip(codes, cluster, strict=True) if own == c] for c in pd.unique(cluster)
    )
    return [names for names in members if len(names) > 1]


def _codes(cells: pd.Series, has_levels: bool) -> Floats:
    """Centred and orthonormal, with 0 for a missing cell."""
    if has_levels:
        levels = cells.value_counts().index[:_MOST_LEVELS]
        raw = pd.DataFrame({k: 1.0 * (cells == level).where(cells.notna()) for k, level in enumerate(levels)})
    else:
        raw = cells.rank().to_frame()
    centred = np.nan_to_num((raw - raw.mean()).to_numpy(dtype=float, na_value=np.nan))
    return np.asarray(orth(centred, rcond=1e-9)) if centred.any() else np.empty((len(cells), 0))
