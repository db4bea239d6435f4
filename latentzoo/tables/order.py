"""The order of the classes: the one that the labels declare, or else the sorted one."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Ints, Labels
from latentzoo.errors import InputError

type Order = list[Any] | None
"""Every declared level from the lowest, even one that no row has; or None if the labels have no order."""


def declared_order(y: Any) -> Order:
    """That of an ordered pandas or Dask category, a Polars Enum or an ordered Arrow dictionary."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    kind = getattr(y, "dtype", getattr(y, "type", None))
    if not (getattr(getattr(kind, "pyarrow_dtype", kind), "ordered", False) or str(kind).startswith("Enum")):
        return None
    if hasattr(y, "compute"):  # Dask may not know the levels until it has read them
        y = y.compute()
    if isinstance(kind, pd.ArrowDtype):
        y = getattr(y, "array", y).__arrow_array__()
    kind = (y.to_pandas() if hasattr(y, "to_pandas") else y).dtype
    return kind.categories.tolist() if getattr(kind, "ordered", False) else None


def covers(order: Order, classes: Labels) -> bool:
    """Whether there is an order, and it has a place for each class."""
    return order is not None and set(classes.tolist()) <= set(order)


def ranking(classes: Labels, order: Order) -> Ints:
    """The positions that put the classes in this order if it covers them, and otherwise sort them."""
    if not covers(order, classes):
        return np.argsort(classes)
    place = {level: at for at, level in enumerate(order or [])}
    return np.argsort([place[label] for label in classes.tolist()])


def order_behind(classes: Labels, order: Order) -> Order:
    """The order of labels once they are numbered among a fit's classes, which overrule their own."""
    if covers(order, classes) and _is_rising(ranking(classes, order)):
        return order
    return None if _is_rising(classes) else classes.tolist()


def refuse_by_position(name: str, classes: Any, remedy: str) -> None:
    """Refuse an argument without labels, if it could follow either the labels' order or the sorted one."""
    if not _is_rising(labels := np.asarray(classes)):
        raise InputError(
            f"{name} has no labels, so it could follow the labels' own order, {labels.tolist()}, or the "
            f"sorted order of classes_. {remedy}"
        )


def _is_rising(values: Labels) -> bool:
    return bool((values[:-1] < values[1:]).all())
