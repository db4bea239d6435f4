"""Deciding which column of a table of scores belongs to which class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError, Notice
from latentzoo.tables.features import as_frame
from latentzoo.tables.labels import typed_labels

_BACKWARDS = 0.001  # how often a score that says nothing is accused


def as_score_table(scores: Any) -> Any:
    """The scores as a frame if their columns have names, else as an array. A vector is one column."""
    if isinstance(scores, pd.Series) or (hasattr(scores, "to_frame") and not hasattr(scores, "columns")):
        scores = scores.to_frame()
    frame = as_frame(scores)
    if frame is not None:
        return frame
    if isinstance(scores, list | tuple) and not any(np.ndim(row) for row in scores):
        scores = np.asarray(scores)
    return scores[:, None] if isinstance(scores, np.ndarray) and scores.ndim == 1 else scores


def read_classes(classes: Any) -> Labels:
    """The `classes` argument as an array, in the order given."""
    labels = list(classes) if np.ndim(classes) == 1 else []
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if len(labels) < 2 or len(set(labels)) < len(labels) or pd.isna(labels).any():
        raise InputError(f"classes must list two or more different labels, not {classes!r}.")
    return typed_labels(np.array(labels, object))


def spelling(label: Any) -> str:
    """A label as it would be written in a header: the label 1.0 is "1"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def find_columns(names: Sequence[str], wanted: Sequence[Any]) -> dict[str, int] | None:
    """The columns that are named in the same way as those of the `wanted` labels, or None.

    A name is a label after a common prefix: "cat", "p_cat" or "score.cat". The result gives each such
    column's position under its label's spelling. The wanted labels come first, in their own order.
    """
    labels = [spelling(label) for label in wanted]
    for fold in (str, lambda text: text.strip().casefold()):
        keys, heads = [fold(label) for label in labels], [fold(name).removesuffix(".0") for name in names]
        if any(key.endswith(".0") for key in keys):
            heads = [fold(name) for name in names]
        prefixes = [head.removesuffix(keys[0]) for head in heads if head.endswith(keys[0])]
        prefixes = [prefix for prefix in prefixes if all(prefix + key in heads for key in keys)]
        if not prefixes or len(set(keys)) < len(keys):
            continue
        usual = [prefix for prefix in ("p_", "") if prefix in prefixes]
        if len(prefixes) > 1 and not usual:
            raise InputError(
                f"The columns starting {prefixes[0]!r} and those starting {prefixes[1]!r} could both be "
                "the scores. Pass one set."
            )
        prefix = (usual or prefixes)[0]
        found = {label: heads.index(prefix + key) for label, key in zip(labels, keys, strict=True)}
        others = [j for j, head in enumerate(heads) if head.startswith(prefix) and j not in found.values()]
        return found | {names[j].strip()[len(prefix) :]: j for j in others}
    return None


def refuse_partial_names(names: Sequence[str], wanted: Sequence[Any]) -> None:
    """Refuse a header that names only some labels, since reading it by position could swap classes."""
    if list(names) == [str(j) for j in range(len(names))]:
        return  # pandas' default header names nothing
    heads = {name.strip().casefold().removeprefix("p_") for name in names}
    lacking = [label for label in map(spelling, wanted) if label.strip().casefold() not in heads]
    if 0 < len(lacking) < len(wanted):
        raise InputError(
            f"The scores have no column for {lacking[0]!r}, though other columns are named in that way. "
            f"The columns are {list(names)}."
        )


def match_classes(names: Sequence[str] | None, seen: Labels, classes: Any) -> tuple[Labels, list[int] | None]:
    """Every class, and the position of each one's column if the header tells.

    The classes are `classes` if given. Otherwise they are the labels `seen`, and any more that the
    header names in the same way.
    """
    listed = seen if classes is None else read_classes(classes)
    unlisted = [label for label in seen.tolist() if label not in listed.tolist()]
    if unlisted:
        raise InputError(f"y holds the label {unlisted[0]!r}, which is not among {listed.tolist()}.")
    found = None if names is None else find_columns(names, listed.tolist())
    if found is None:
        return listed, None
    if classes is not None:
        return listed, list(found.values())[: len(listed)]
    extra = [_like(name, listed) for name in list(found)[len(listed) :]]
    return (read_classes(listed.tolist() + extra) if extra else listed), list(found.values())


def named_class(names: list[str] | None, listed: Labels) -> int | None:
    """Which of two classes a lone column is named after, if either."""
    if names is None or names == ["0"]:  # "0" is pandas' name for an unnamed column
        return None
    head = names[0].strip().casefold()
    labels = [spelling(label).casefold() for label in listed.tolist()]
    hits = [k for k, label in enumerate(labels) if head == label or head.endswith((f"_{label}", f".{label}"))]
    return max(hits, key=lambda k: len(labels[k]), default=None)


def backwards_score(score: Floats, scored: int, y: Ints, classes: Labels) -> list[Notice]:
    """A warning if a lone score is clearly lower in the class that it is taken to speak for."""
    own, other = score[y == scored], score[y == 1 - scored]
    if len(classes) != 2 or not (len(own) and len(other)):
        return []
    if not mannwhitneyu(own, other, alternative="less", method="asymptotic").pvalue < _BACKWARDS:
        return []
    taken, meant = classes.tolist()[scored], classes.tolist()[1 - scored]
    message = (
        f"The score is read as that of {taken!r}, but runs the other way. If it is that of {meant!r}, "
        f"name its column 'p_{spelling(meant)}'."
    )
    return [Notice("scores", message, is_doubt=True)]


def _like(name: str, labels: Labels) -> Any:
    """A column's name as a label of the same kind as the others."""
    example = labels.tolist()[0]
    try:
        return name if isinstance(example, str) else type(example)(float(name))
    except ValueError:
        raise InputError(
            f"Column {name!r} is not named after a class. Leave it out, or list the classes in classes=."
        ) from None
