"""Code matrices, which reduce many classes to binary tasks (Allwein, Schapire and Singer 2000).

A code matrix has a row for each class and a column for each task. An entry is +1 where the class is on
the task's positive side, -1 where it is on the negative side, and 0 where the task leaves it out.
"""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import check_choice
from latentzoo.arrays import Floats, Labels
from latentzoo.errors import InputError
from latentzoo.tables.score_columns import spelling

NAMED_CODES = ("one_vs_rest", "all_pairs")
_WIDENING = 1.05  # Gebel and Weihs's rho: it keeps the largest training margin short of 1
_EDGE = 1e-3


def code_matrix(code: Any, classes: Any) -> pd.DataFrame:
    """The code matrix that `code` stands for, with the classes as its index and the tasks as its columns.

    Args:
        code: `"one_vs_rest"`, `"all_pairs"`, a frame indexed by class, or an array whose rows follow
            `classes`. Two classes make a single named task, positive for the second, as in scikit-learn.
        classes: The class labels.
    """
    labels = np.asarray(classes).tolist()
    names = [spelling(label) for label in labels]
    if not isinstance(code, str):
        return _checked(code, labels)
    check_choice("code", code, NAMED_CODES)
    unit = np.eye(len(labels), dtype=np.int64)
    if code == "one_vs_rest":
        tasks = {name: 2 * unit[k] - 1 for k, name in enumerate(names) if len(names) > 2 or k == 1}
    else:
        pairs = combinations(range(len(names)), 2) if len(names) > 2 else [(1, 0)]
        tasks = {f"{names[i]}_vs_{names[j]}": unit[i] - unit[j] for i, j in pairs}
    return pd.DataFrame(tasks, index=labels)


def is_all_pairs(code: Floats | Labels) -> bool:
    """Whether every two classes meet in a task, and no task has more than two."""
    involved = np.abs(code)
    return bool((involved.sum(axis=0) == 2).all() and (involved @ involved.T > 0).all())


def squash(margins: Floats, reach: Floats) -> Floats:
    """Margins (row, task) as proportions `(s + rho A) / (2 rho A)`, where A is the task's `reach`."""
    return np.asarray(np.clip(0.5 + margins / (2 * _WIDENING * reach), _EDGE, 1 - _EDGE))


def _checked(code: Any, labels: list[Any]) -> pd.DataFrame:
    tasks = None
    if isinstance(code, pd.DataFrame):
        if len(code) != len(labels) or set(code.index) != set(labels):
            raise InputError(f"The code matrix has rows {code.index.tolist()}, but the classes are {labels}.")
        code, tasks = code.reindex(labels), [str(name) for name in code.columns]
    try:
        entries = np.asarray(code, dtype=float)
    except (TypeError, ValueError):
        entries = np.empty(0)
    if entries.ndim != 2 or not entries.size or not np.isin(entries, (-1, 0, 1)).all():
        raise InputError('code must be "one_vs_rest", "all_pairs", or a matrix of -1, 0 and +1.')
    if len(entries) != len(labels):
        raise InputError(f"The code matrix has {len(entries)} rows, but there are {len(labels)} classes.")
    tasks = tasks or [f"task_{b}" for b in range(entries.shape[1])]
    if len(set(tasks)) < len(tasks):
        raise InputError(f"The code matrix repeats a task's name: {tasks}.")
    positive, negative = entries > 0, entries < 0
    one_sided = ~(positive.any(axis=0) & negative.any(axis=0))
    if one_sided.any():
        raise InputError(f"Task {tasks[one_sided.argmax()]!r} of the code matrix needs both a +1 and a -1.")
    for i, j in combinations(range(len(labels)), 2):
        if (entries[i] == entries[j]).all():
            raise InputError(
                f"The code matrix cannot tell {labels[i]!r} from {labels[j]!r}: their rows match."
            )
    # Each task fixes one contrast of the class probabilities, and K - 1 independent ones fix them all.
    contrasts = positive / positive.sum(axis=0) - negative / negative.sum(axis=0)
    if np.linalg.matrix_rank(contrasts) < len(labels) - 1:
        raise InputError(
            f"The code matrix does not determine the probabilities of {len(labels)} classes: "
            "some classes are never compared with the others. Add tasks."
        )
    return pd.DataFrame(entries.astype(np.int64), index=labels, columns=tasks)
