"""Reading class labels and row weights."""

from collections import Counter
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import InputError, Notice, warn
from latentzoo.tables.order import Order, ranking
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.spellings import commonest, find, merged_note, spelling_key

MOST_CLASSES = 2000


def check_same_index(table: Any, column: Any, name: str) -> None:
    """Refuse pandas objects whose rows would be paired wrongly."""
    if not (isinstance(table, pd.DataFrame) and isinstance(column, pd.Series | pd.DataFrame)):
        return
    if len(table) == len(column) and not table.index.equals(column.index):
        raise InputError(
            f"X and {name} have different pandas indexes, so their rows may not match. "
            f"Use {name}.loc[X.index] to align them, or {name}.to_numpy() to pair them by position."
        )


def read_labels(y: Any, n_rows: int, order: Order) -> tuple[Labels, Ints, list[Notice]]:
    """The classes, in `order` or else sorted; each row's class number; and any notice given.

    None, NaN and "" mean no label.
    """
    values, known = label_values(y, n_rows)
    values, notices = (values, []) if order else _respelt(y, values, None)
    codes, seen = pd.factorize(values[known])
    classes = typed_labels(seen)
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labelled rows"
        raise InputError(f"y has {found}. A classifier needs rows from at least two classes.")
    if len(classes) > 20 and len(classes) > len(codes) / 2:
        raise InputError(
            f"y has {len(classes)} different values in {len(codes)} rows, so it looks like a measurement or "
            "an identifier. Choose a column of class labels."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. Merge the rare ones."
        )
    rising = ranking(classes, order)
    numbers = np.full(n_rows, UNLABELLED)
    numbers[known] = np.argsort(rising)[codes]
    return classes[rising], numbers, notices


def encode_labels(y: Any, classes: Labels, n_rows: int) -> Ints:
    """Each row's number among known `classes`."""
    values, known = label_values(y, n_rows, classes)
    numbers = np.full(n_rows, UNLABELLED)
    numbers[known] = pd.Index(classes.astype(object)).get_indexer(values[known].astype(object))
    strange = known & (numbers == UNLABELLED)
    if strange.any():
        label = values[strange].tolist()[0]
        raise InputError(f"The label {label!r} was not seen in training. The classes are {classes.tolist()}.")
    return numbers


def unlabelled_code(classes: Labels) -> list[Notice]:
    """A warning if -1 stands beside class codes, as it does for "no label" in scikit-learn."""
    spelt = {str(label).removesuffix(".0") for label in classes.tolist()}
    n_codes = len(spelt) - 1
    codings = [{"-1", *map(str, range(first, first + n_codes))} for first in (0, 1)]
    # Beside just 0 and 1 it may also be the low end of a scale, but that cannot be told.
    if n_codes < 2 or spelt not in codings:
        return []
    message = "The label -1 is taken as a class. If it means that a row has no label, make it NaN or blank."
    return [Notice("labels", message, is_doubt=True)]


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Row weights, where a weight of 2 counts as the row seen twice."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weight = np.array(np.asarray(sample_weight), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers.") from None
    if weight.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    bad = ~np.isfinite(weight) | (weight < 0)
    if bad.any():
        raise InputError(f"sample_weight is {weight[bad][0]} at position {bad.argmax()}. Use 0 or more.")
    if not weight.any():
        raise InputError("sample_weight is zero for every row. At least one weight must be above zero.")
    return weight


def read_groups(table: Any, index: pd.Index, groups: Any) -> Ints:
    """The group number of each of the table's rows, which `index` names."""
    check_same_index(table, groups, "groups")
    values = np.asarray(groups, dtype=object)
    if values.shape != index.shape:
        raise InputError(f"groups has shape {values.shape}, but X has {len(index)} rows.")
    numbers: Ints = pd.factorize(values)[0]
    if (numbers < 0).any():
        raise InputError(f"Row {index[numbers.argmin()]} has no group. Give every row one.")
    return numbers


def label_values(y: Any, n_rows: int, classes: Labels | None = None) -> tuple[Labels, Bools]:
    """The labels, and which rows have one. With `classes`, each is spelt as its class is."""
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "to_pandas"):
        y = y.to_list() if hasattr(y, "to_list") else y.to_pandas()
    if isinstance(y, np.ma.MaskedArray):
        y = y.tolist()  # a masked label becomes None
    # As objects, so that NaN among words does not become the word "nan", nor 1 beside a gap 1.0.
    as_objects = isinstance(y, list | tuple) or not isinstance(getattr(y, "dtype", np.dtype(int)), np.dtype)
    if as_objects and hasattr(y, "astype"):
        y = y.astype(object)
    values = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if values.shape[1:] == (1,):
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"y should be a 1d array with one label for each row, not of shape {values.shape}.")
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(values)}: inconsistent numbers of samples.")
    known = ~pd.isna(values)
    if values.dtype.kind in "OUT":
        blank = [value for value in pd.unique(values[known]) if isinstance(value, str) and not value.strip()]
        known &= ~pd.Series(values).isin(blank).to_numpy()
    return values if classes is None else _respelt(y, values, classes)[0], known


def _respelt(y: Any, values: Labels, classes: Labels | None) -> tuple[Labels, list[Notice]]:
    """With each spelling as its class has it, or else as the commonest does. Declared levels stay."""
    if values.dtype.kind not in "OUT" or str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return values, []
    counts = Counter(label for label in values.tolist() if isinstance(label, str) and label.strip())
    usual = commonest(counts)
    if classes is not None:
        texts = [label for label in classes.tolist() if isinstance(label, str)]
        found = zip(counts, find(counts, texts, spelling_key), strict=True)
        usual = {label: texts[at] for label, at in found if at is not None}
    for notice in (notices := merged_note("The labels", usual)):
        notice.issue()
        values = np.array([usual.get(label, label) for label in values.tolist()], object)
    return values, notices


def typed_labels(seen: Labels) -> Labels:
    """The distinct labels as text or as whole numbers."""
    labels = seen.tolist()
    if all(isinstance(label, str) for label in labels):
        return seen
    if any(isinstance(label, complex) for label in labels):
        raise InputError("Complex data not supported, and y is complex. Use text or whole numbers.")
    if not all(isinstance(label, Real | np.bool_) for label in labels):
        kinds = sorted({type(label).__name__ for label in labels})
        raise InputError(f"Unknown label type: y holds {' and '.join(kinds)}. Use text or whole numbers.")
    numbers = np.array(labels) if seen.dtype == object else seen
    if numbers.dtype.kind == "f" and not (np.isfinite(numbers) & (numbers == np.round(numbers))).all():
        raise InputError("Unknown label type: y is continuous or infinite. A classifier needs class labels.")
    return numbers
