"""The model that `fit` and `report` take when none is named."""

import numpy as np

from latentzoo.cli.console import say
from latentzoo.cli.options import Source
from latentzoo.tables.dataset import Dataset

POOL = "auto"
_FEWEST_ROWS, _MOST_ROWS, _MOST_CLASSES = 30, 100_000, 30
_MOST_COLUMNS_FOR_A_COVARIANCE = 100


def model_for_formula(source: Source) -> str | None:
    """The model that a formula implies, if there is one."""
    return None if source.formula is None else "logistic"


def default_model(data: Dataset | None, source: Source) -> str:
    """The pool, or else a model that suits the table, with a line on why. `data` is None for a Dask table."""
    if data is None:
        name, why = "lda", "needs its table in memory"
    elif (n_rows := max(len(data.scored), data.class_counts.sum())) < _FEWEST_ROWS:
        name, why = (
            "lda",
            f"needs {_FEWEST_ROWS} labelled rows to weigh its models, and there are {n_rows:.0f}",
        )
    elif len(data.classes) > _MOST_CLASSES:
        name, why = "lda", f"is slow with more than {_MOST_CLASSES} classes"
    elif len(data) > _MOST_ROWS and source.site is not None:
        name, why = "logistic", f"is slow with sites on more than {_MOST_ROWS:,} rows"
    else:
        return POOL
    if source.site is not None or (data and np.shape(data.table)[1] > _MOST_COLUMNS_FOR_A_COVARIANCE):
        name = "logistic"
    say(f"Note: Using {name}, since the pool {why}. Choose another with --model.")
    return name
