"""From `--kind` and `--site` to the reader's `categories`, the labels' order and the models' arguments."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.catalogue import CLASSIFIERS, make_model
from latentzoo.cli.options import ONLY_NUMBERS, Source, commas_apart
from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.labels import ordered_type
from latentzoo.files.names import find_columns
from latentzoo.tables.contents import Content, no_features, number_content
from latentzoo.tables.features import is_dask
from latentzoo.tables.kinds import KINDS
from latentzoo.tables.score_columns import spelling
from latentzoo.tables.spellings import find, fold, spelling_key
from latentzoo.words import quoted

type _Kind = str | list[str]

# Both a column's name and its levels may hold an equals sign.
_ASKED = re.compile(rf"(.+?)=\s*(?:ordinal:(.+)|({'|'.join(KINDS)}|auto))\s*", re.IGNORECASE)


def for_models(source: Source, names: Collection[str]) -> Source:
    """The source as these models read it: a calibrator takes only numbers."""
    if source.site is not None and not any("site" in make_model(name).get_params() for name in names):
        raise InputError("--site needs a model that pools sites. Add --model logistic, gp or auto.")
    if source.formula is not None and not any("formula" in make_model(name).get_params() for name in names):
        raise InputError("--formula needs --model logistic or ordinal.")
    if source.site is not None and source.only_numbers:
        raise InputError(f"--kind {ONLY_NUMBERS} leaves out categories, so it cannot go with --site.")
    if any(name in CLASSIFIERS for name in names):
        return source
    return replace(source, kinds=[*(source.kinds or []), ONLY_NUMBERS])


def reader_arguments(source: Source) -> dict[str, Any]:
    """What makes the reader keep every column that was given a kind."""
    asked = _asked(source)
    if source.only_numbers:
        return {"categories": False}
    categories = [name for name, kind in asked.items() if kind == "categorical" or isinstance(kind, list)]
    return {
        "categories": categories if source.site is None else [*categories, source.site],
        "keep": list(asked),
    }


def label_type(source: Source, X: Any, y: Any, seen: Iterable[Any]) -> pd.CategoricalDtype | None:
    """What `--kind` makes of the labels, whose distinct values are `seen`; or None to leave them be."""
    kind, labels = _parted(source, X.columns, y.name)[1], list(seen)
    where = f"--kind {y.name}"
    if isinstance(kind, list):
        found = find(map(spelling, labels), kind, spelling_key)
        if len(set(kind)) < len(kind):
            raise InputError(f"{where} lists a level twice: {quoted(kind)}.")
        if unlisted := [label for label, at in zip(labels, found, strict=True) if at is None]:
            raise InputError(
                f"{where} lacks the label {quoted(unlisted)}. List every level, from the lowest."
            )
        return ordered_type(label for _, label in sorted(zip(found, labels, strict=True)))
    if kind == "categorical":
        return pd.CategoricalDtype(pd.Index(sorted(labels)), ordered=False)
    if kind not in ("auto", "ordinal"):
        raise InputError(f"{where} names the labels, which can be categorical or ordinal, but not {kind}.")
    if kind == "auto" or getattr(y.dtype, "ordered", False):
        return None
    if any(isinstance(label, str) for label in labels):
        raise InputError(f"The labels are text, so list them from the lowest: {where}=ordinal:low,mid,high.")
    return ordered_type(sorted(labels))


def column_arguments(source: Source, columns: Collection[str], target: Any) -> dict[str, Any]:
    """The models' `kinds` and `formula`, and their `site` if there is one."""
    if source.only_numbers:
        return {"kinds": None, "formula": source.formula}
    asked, names, site = _parted(source, columns, target)[0], list(columns), {}
    found = find_columns(source.data, names, list(asked), " among its features, for --kind")
    chosen = {names[at]: kind for at, kind in zip(found, asked.values(), strict=True)}
    if source.site is not None:
        (at,) = find_columns(source.data, names, [source.site], " among its features, for --site")
        site = {"site": names[at]}
        chosen.setdefault(names[at], "categorical")  # for the models that cannot pool it
    return {"kinds": chosen or "auto", "formula": source.formula} | site


def usable(X: Any, source: Source) -> Any:
    """What the reader would have kept of a pandas or Dask table whose columns are already typed."""
    if not source.only_numbers:  # the model leaves out what is no feature
        return X
    contents = dict.fromkeys(X.columns, Content.TEXT)
    for name, cells in (X.partitions[0].compute() if is_dask(X) else X).items():
        if cells.dtype.kind in "fiub":
            contents[name] = number_content(name, cells.to_numpy(float, na_value=np.nan))
    others = [name for name, content in no_features(contents).items() if content is not Content.EMPTY]
    if others:
        warn(f"{source.data}: left out columns that are not measurements: {quoted(others)}.", DataNotice)
    return X.drop(columns=others) if others else X


def _parted(source: Source, features: Collection[str], target: Any) -> tuple[dict[str, _Kind], _Kind]:
    """The kinds that were asked of the features, and that of the labels."""
    asked = _asked(source)
    own = [name for name in asked if name not in features and fold(name) == fold(str(target))]
    if len(own) > 1:
        raise InputError(f"--kind names {target!r} twice.")
    kind = asked.pop(own[0]) if own else "auto"
    if asked and source.only_numbers:
        raise InputError(
            f"With a calibrator or --kind {ONLY_NUMBERS}, every column is a number, so --kind can name only "
            f"the labels. Omit it for {quoted(asked)}."
        )
    return asked, kind


def _asked(source: Source) -> dict[str, _Kind]:
    asked: dict[str, _Kind] = {}
    for text in (text for text in source.kinds or [] if text != ONLY_NUMBERS):
        if not (match := _ASKED.fullmatch(text)):
            raise InputError(
                f"--kind takes COLUMN=KIND, COLUMN=ordinal:low,mid,high or, on its own, {ONLY_NUMBERS}; "
                f"not {text!r}. The kinds are {', '.join(KINDS)} and auto."
            )
        name = match[1].strip()
        if name in asked:
            raise InputError(f"--kind names {name!r} twice.")
        asked[name] = commas_apart([match[2]]) if match[2] else match[3].lower()
    return asked
