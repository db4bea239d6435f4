"""How much worse held-out rows are predicted when a feature is not known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.linalg import orth
from scipy.spatial.distance import squareform

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Seed
from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.evaluation.cross_validation import cross_validate, read_for, require_stock_prior
from latentzoo.fitting.crossfit import FOLD_DRAWS
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.fit import Fit
from latentzoo.metrics.forecasts import row_losses
from latentzoo.metrics.intervals import Units
from latentzoo.parallel import parallel_map
from latentzoo.queries.explaining import predict_without
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import N_FOLDS, scoring_folds
from latentzoo.tables.rows import spread_over_classes

_MOST_ROWS = 5000
_RELATED = 0.6
_MOST_LEVELS = 8

type Tested = Sequence[tuple[Fit, Dataset]]
"""Fits, each with rows that it has not seen."""


def importance(
    fit: Fit,
    X: Any,
    y: Any,
    features: Any,
    cv: Any,
    design: dict[str, Any],
    ci_prob: float,
    random_state: Seed,
) -> pd.DataFrame:
    """See `Classifier.importance`. `design` has its `sample_weight` and `groups`."""
    levels, sets, spec = interval_levels(ci_prob), feature_sets(fit.feature_table(X), features), fit.spec
    data = Dataset.read(X, y, **design, classes=fit.classes)
    if cv is None and not fit.match(data).rows:
        warn(
            "These are not the training rows, so the fit is scored on them as new ones. If it has seen any "
            "of them, pass cv=5.",
            DataNotice,
        )
        method, tested = "new rows", [(fit.thin(FOLD_DRAWS), data.take(data.scored))]
    else:
        require_stock_prior(fit)
        data = read_for(fit, X, y, **design, declared=spec.declared).with_columns(fit.feature_names)
        if cv is None and (own := fit.held_out_of(data)):
            held, folds = own
        else:
            folds = scoring_folds(data, N_FOLDS if cv is None else cv, random_state)
            held = cross_validate(spec, data, folds, random_state, spec.n_jobs, spec.progressbar, FOLD_DRAWS)
        method, tested, data = folds.method, list(held.fits), replace(data, groups=folds.groups)
    result = losses_without(sets, tested, data, levels, spec.n_jobs)
    result.attrs |= {"method": method, "ci_prob": ci_prob}
    return result


def losses_without(
    sets: Mapping[Any, list[Any]], tested: Tested, data: Dataset, levels: list[float], n_jobs: int | None
) -> pd.DataFrame:
    """The mean rise in log loss without each set of features, the largest first."""
    kept = spread_over_classes(data.y, _MOST_ROWS)

    def score(pair: tuple[Fit, Dataset]) -> Floats:
        fit, rows = pair
        with quietly():
            probability = predict_without(fit, rows, [[], *sets.values()])
        own = pd.Index(fit.classes).get_indexer(pd.Index(rows.labels))
        losses = np.array([row_losses(each, own) for each in probability])
        return np.where(own < 0, 0, losses[1:] - losses[0])  # no feature helps with a class not learnt

    pairs = [(fit, shown) for fit, rows in tested if len(shown := rows.take(np.isin(rows.positions, kept)))]
    if not pairs:
        raise InputError("No labelled row could be held out from a fit, so there is no loss to measure.")
    at, weight = (
        np.concatenate([getattr(rows, name) for _, rows in pairs]) for name in ("positions", "weight")
    )
    units = Units(weight, None if data.groups is None else data.groups[at])
    figures = [units.mean_interval(rise, levels) for rise in np.hstack(parallel_map(score, pairs, n_jobs))]
    index = pd.Index(list(sets), name="feature")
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
