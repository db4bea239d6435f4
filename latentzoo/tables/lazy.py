"""Predictions for a Dask collection: a task for each partition, computed only when asked for."""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.errors import InputError
from latentzoo.tables.distributed import import_dask, is_array, partitions, task


def needed_columns(estimator: Any) -> list[str] | None:
    """The columns that a fitted classifier reads, or None if it was fitted to columns without names."""
    if not hasattr(estimator, "feature_names_in_"):
        return None
    return [name for name in estimator.feature_names_in_ if name not in estimator.schema_.left_out]


def predict_array(estimator: Any, method: str, table: Any, **options: Any) -> Any:
    """`predict` or `predict_proba` as a Dask array."""
    dask, shared = import_dask(), _shared(estimator, table)
    classes = estimator.classes_
    empty = classes[:0] if method == "predict" else np.empty((0, len(classes)))
    blocks = partitions(table)
    sizes = table.chunks[0] if is_array(table) else [np.nan] * len(blocks)
    results = [task(_predict, shared, block, method=method, options=options, empty=empty) for block in blocks]
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (size, *empty.shape[1:]), meta=empty)
            for result, size in zip(results, sizes, strict=True)
        ]
    )


def predict_frame(estimator: Any, table: Any, by_class: list[str], **options: Any) -> Any:
    """`predict_table` as a Dask DataFrame on the table's index. An array's rows count from 0."""
    dask, shared = import_dask(), _shared(estimator, table)
    if not is_array(table):
        # Dask joins these rows to their table by position only if it sees that they came from it.
        empty = _empty_table(estimator.classes_, by_class, table._meta.index)
        tabulate = partial(_tabulate, start=None, options=options, empty=empty)
        return table.map_partitions(tabulate, shared, meta=empty, enforce_metadata=False)
    blocks, unknown = partitions(table), np.isnan(table.shape[0])  # rows cannot be numbered until counted
    sizes = dask.compute(*(task(len, block) for block in blocks)) if unknown else table.chunks[0]
    empty = _empty_table(estimator.classes_, by_class, pd.RangeIndex(0))
    results = [
        task(_tabulate, block, shared, start=start, options=options, empty=empty)
        for block, start in zip(blocks, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True)
    ]
    return dask.dataframe.from_delayed(results, meta=empty, verify_meta=False)


def _shared(estimator: Any, table: Any) -> Any:
    """The classifier as one task that all partitions use, once the table's columns are seen to suit it."""
    check_is_fitted(estimator)
    name, needed = type(estimator).__name__, needed_columns(estimator)
    if table.ndim != 2:
        raise InputError(f"X must be a table with rows and columns, not of {table.ndim} dimensions.")
    if needed is not None and hasattr(table, "columns"):
        if absent := [column for column in needed if column not in table.columns.map(str)]:
            raise InputError(f"X lacks {', '.join(map(repr, absent))}, which {name} was fitted with.")
    elif table.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {table.shape[1]} features, but {name} is expecting {estimator.n_features_in_}."
        )
    # A copy, so that a later fit cannot change predictions that are still waiting to be computed.
    frozen = copy.copy(estimator)
    frozen.n_jobs = 1
    return import_dask().delayed(frozen, pure=False, traverse=False)


def _empty_table(classes: Any, by_class: list[str], index: pd.Index) -> pd.DataFrame:
    labels, numbers = pd.Series(classes).array[:0], np.empty(0)
    columns: dict[str, Any] = {"label": labels}
    columns |= dict.fromkeys(["probability", "lower", "upper", "agreement"], numbers)
    columns |= {"runner_up": labels, "typicality": numbers, "novel": numbers.astype(bool)}
    return pd.DataFrame(columns | dict.fromkeys(by_class, numbers), index=index)


def _predict(estimator: Any, block: Any, method: str, options: dict[str, Any], empty: Any) -> Any:
    return getattr(estimator, method)(block, **options) if len(block) else empty


def _tabulate(block: Any, estimator: Any, start: int | None, options: dict[str, Any], empty: Any) -> Any:
    table = _predict(estimator, block, "predict_table", options, empty)
    return table if start is None else table.set_axis(table.index + start)
