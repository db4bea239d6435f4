"""Bringing predictions and their labels from Dask into memory, with their rows still paired."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.tables.distributed import import_dask, partitions
from latentzoo.tables.features import is_dask


def gathered(*given: Any) -> list[Any]:
    """Each argument in memory. One graph serves all, since a merge orders its rows anew in each run."""
    if not any(map(is_dask, given)):
        return list(given)
    pieces = import_dask().compute(*(partitions(each) if is_dask(each) else [] for each in given))
    return [
        (pd.concat if hasattr(own[0], "iloc") else np.concatenate)(own) if own else each
        for own, each in zip(pieces, given, strict=True)
    ]
