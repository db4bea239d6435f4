"""What a report was asked for beyond its table, checked against that table before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import check_fraction
from latentzoo.arrays import Floats
from latentzoo.catalogue import CLASSIFIERS, named_models
from latentzoo.errors import InputError, quietly
from latentzoo.evaluation.cross_validation import refittable
from latentzoo.fitting.calibrated import CalibratedSpec
from latentzoo.fitting.fit import Spec
from latentzoo.metrics import threshold_for
from latentzoo.metrics.events import event_number
from latentzoo.predictive.decisions import read_loss
from latentzoo.tables.contents import LESS_THAN, MORE_THAN, NOT_DETECTED
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.labels import check_same_index
from latentzoo.tables.training import code
from latentzoo.words import quoted

_UNBALANCED_BELOW = 0.4
_MOST_SUBGROUPS, _MOST_NUMBERED, _BANDS = 60, 20, 4
_BELOW, _ABOVE = f"{LESS_THAN}.+|{NOT_DETECTED}", f"{MORE_THAN}.+"


@dataclass(frozen=True)
class Target:
    """The class whose risk the report follows.

    Attributes:
        label: That class.
        threshold: The risk from which a row is flagged.
        source: Where the threshold came from: "threshold", "loss", the event's "share", or its "prior".
        leads: Whether the headline is about the event, and not about accuracy.
    """

    label: Any
    threshold: float
    source: str
    leads: bool


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of `report` that have the same names."""

    target: Target | None
    loss: Floats | None
    by: dict[str, pd.Categorical]
    test: Dataset | None
    baselines: dict[Any, Any] | None
    """Each an estimator or a short name. None leaves the choice to the report."""

    @staticmethod
    def read(
        spec: Spec,
        data: Dataset,
        *,
        positive: Any,
        threshold: float | None,
        loss: Any,
        by: Any,
        test: Any,
        baseline: Any,
        columns: list[str] | None = None,
    ) -> "Request":
        costs = None if loss is None else read_loss(loss, data.classes)
        return Request(
            _target(spec, data, positive, threshold, costs),
            costs,
            _subgroups(data, by),
            None if test is None else _external(spec, data.with_columns(columns), test),
            None if baseline is None else _baselines(baseline),
        )


def _target(spec: Spec, data: Dataset, positive: Any, threshold: Any, loss: Any) -> Target | None:
    counts = data.class_counts
    if len(counts) > 2 and positive is None and threshold is None:
        return None
    event, shares = event_number(positive, data.classes, counts), counts / counts.sum()
    label = data.classes.tolist()[event]
    if threshold is not None:
        check_fraction("threshold", threshold)
        if loss is not None and len(counts) == 2:
            raise InputError("Of two classes, a loss implies a threshold. Give threshold or loss, not both.")
        return Target(label, float(threshold), "threshold", True)
    if loss is not None and len(counts) == 2:
        return Target(label, threshold_for(loss, data.classes, positive=label), "loss", True)
    leads = positive is not None or shares.min() < _UNBALANCED_BELOW
    assumed = spec.shares_among(data.classes)
    share, source = (shares[event], "share") if assumed is None else (assumed[event], "prior")
    return Target(label, float(np.clip(float(f"{share:.2g}"), 1e-4, 0.99)), source, bool(leads))


def _subgroups(data: Dataset, by: Any) -> dict[str, pd.Categorical]:
    if by is None:
        return {}
    if isinstance(by, pd.DataFrame | Mapping):
        columns = dict(by.items())
    elif np.ndim(by) == 0 or (isinstance(by, list | tuple) and len(by) < len(data.index) and _are_names(by)):
        columns = {name: _column(data, name) for name in ([by] if np.ndim(by) == 0 else by)}
    else:
        columns = {getattr(by, "name", None) or "subgroup": by}
    return {str(name): _levels(data, str(name), cells) for name, cells in columns.items()}


def _are_names(given: Any) -> bool:
    return all(isinstance(name, str) for name in given) and 0 < len(set(given)) == len(given)


def _column(data: Dataset, name: Any) -> Any:
    frame = as_frame(data.table)
    names = [] if frame is None else column_names(frame)
    if frame is None or str(name) not in names:
        has = f"only {quoted(names)}" if names else "no named columns"
        raise InputError(f"by names the column {name!r}, but X has {has}. Name one, or give a value a row.")
    return frame.iloc[:, names.index(str(name))]


def _levels(data: Dataset, name: str, given: Any) -> pd.Categorical:
    """Each row's subgroup. A measurement is cut at its quartiles, and missing cells are a subgroup too."""
    check_same_index(data.table, given, "by")
    if np.shape(given) != data.index.shape:
        raise InputError(f"by has shape {np.shape(given)}, but X has {len(data.index):,} rows.")
    cells = pd.Series(given).infer_objects().reset_index(drop=True)
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").astype(float)
    words = cells[numbers.isna()].dropna().astype(str).str.strip()
    is_measured = cells.dtype.kind in "iuf" or words.str.fullmatch(f"{_BELOW}|{_ABOVE}").any()
    if is_measured and numbers.nunique() > _MOST_NUMBERED:
        levels = _bands(numbers, words[words != ""])
    else:
        levels = pd.Categorical(cells).remove_unused_categories()
    if levels.isna().any():
        levels = levels.set_categories([*levels.categories, "(no value)"]).fillna("(no value)")
    if not 2 <= len(levels.categories) <= _MOST_SUBGROUPS:
        raise InputError(
            f"by must part the rows into 2 to {_MOST_SUBGROUPS} subgroups, and {name!r} makes "
            f"{len(levels.categories):,}."
        )
    return levels


def _bands(numbers: pd.Series, words: pd.Series) -> pd.Categorical:
    """The quarters of the measurements. Each cell beyond a limit, such as "<0.05", has its own subgroup."""
    band = np.searchsorted(numbers.quantile(np.arange(1, _BANDS) / _BANDS), numbers)
    ends = numbers.groupby(band).agg(["min", "max"]).dropna()
    names = {
        b: f"{low:.6g}" + f"\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high:.6g}" * (low < high)
        for b, low, high in ends.itertuples()
    }
    words = words.str.replace(r"(?<=[^\w\s.])\s+", "", regex=True)  # "< 5" is "<5"
    cells = pd.Series(band).map(names).where(numbers.notna(), words)
    is_below = words.str.fullmatch(_BELOW)
    return pd.Categorical(
        cells, [*sorted(set(words[is_below])), *names.values(), *sorted(set(words[~is_below]))]
    )


def _external(spec: Spec, data: Dataset, test: Any) -> Dataset:
    frame = as_frame(test)
    if frame is not None and data.target is not None and data.target in frame:
        test = frame.drop(columns=data.target), frame[data.target]
    if not (isinstance(test, tuple | list) and len(test) == 2 and np.ndim(test[1]) and np.ndim(test[0])):
        whole = "" if data.target is None else f", or one table that has the column {data.target!r} too"
        raise InputError(f"test must be a pair (X, y){whole}.")
    try:
        outside = replace(Dataset.read(*test, classes=data.classes), order=data.order)
        if not len(outside.scored):
            raise InputError("No row has a label. Pass rows without labels as new.")
        with quietly():
            _check_columns(spec, data, outside.table)
    except InputError as error:
        raise InputError(f"The test table does not fit. {error}") from None
    return outside


def _check_columns(spec: Spec, data: Dataset, X: Any) -> None:
    """Read the table as the fit will."""
    reader = spec.estimator if isinstance(spec, CalibratedSpec) else spec
    ours, theirs = as_frame(data.table), as_frame(X)
    if isinstance(reader, Spec) and not reader.takes_scores:
        code(reader.read(data), "cells")[0].select(X)
    elif ours is None or theirs is None:
        if np.shape(X)[1:] != np.shape(data.table)[1:]:
            raise InputError(f"It has the shape {np.shape(X)}, and X has {np.shape(data.table)}.")
    elif absent := [name for name in column_names(ours) if name not in column_names(theirs)]:
        raise InputError(f"It lacks {quoted(absent)}, which X has.")


def _baselines(given: Any) -> dict[Any, Any]:
    if given is False:
        return {}
    many = given if isinstance(given, Mapping | list | tuple) else [given]
    models = list(many.values() if isinstance(many, Mapping) else many)
    for model in models:
        if not isinstance(model, str):
            refittable(model)  # refuses what gives no probabilities
        elif model not in CLASSIFIERS:
            raise InputError(f"baseline={model!r} is not known. Use one of {quoted(CLASSIFIERS)}.")
    return dict(zip(named_models(many), models, strict=True)) if models else {}
