"""From `--kind` and `--site` to the reader's `categories` and the models' arguments."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.catalogue import CLASSIFIERS, make_model
from latentzoo.cli.options import ONLY_NUMBERS, Source, commas_apart
from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.names import find_columns
from latentzoo.tables.contents import Content, no_features, number_content
from latentzoo.tables.features import is_dask
from latentzoo.tables.kinds import KINDS
from latentzoo.words import quoted

# Both a column's name and its levels may hold an equals sign.
_ASKED = re.compile(rf"(.+?)=\s*(?:ordinal:(.+)|({'|'.join(KINDS)}|auto))\s*", re.IGNORECASE)


def for_models(source: Source, names: Collection[str]) -> Source:
    """The source as these models read it: a calibrator takes only numbers."""
    if source.site is not None and not any("site" in make_model(name).get_params() for name in names):
        raise InputError("--site needs a model that pools sites. Add --model logistic, gp or auto.")
    if source.site is not None and source.only_numbers:
        raise InputError(f"--kind {ONLY_NUMBERS} leaves out categories, so it cannot go with --site.")
    if any(name in CLASSIFIERS for name in names):
        return source
    if source.kinds:
        raise InputError("--kind is for features, and a calibrator takes scores. Omit it.")
    return replace(source, kinds=[ONLY_NUMBERS])


def reader_arguments(source: Source) -> dict[str, Any]:
    """What makes the reader keep every column that was given a kind."""
    if source.only_numbers:
        return {"categories": False}
    asked = _asked(source)
    categories = [name for name, kind in asked.items() if kind == "categorical" or isinstance(kind, list)]
    return {
        "categories": categories if source.site is None else [*categories, source.site],
        "keep": list(asked),
    }


def column_arguments(source: Source, columns: Iterable[str]) -> dict[str, Any]:
    """The models' `kinds`, and their `site` if there is one."""
    if source.only_numbers:
        return {"kinds": None}
    asked, names, site = _asked(source), list(columns), {}
    found = find_columns(source.data, names, list(asked), " among its features, for --kind")
    chosen = {names[at]: kind for at, kind in zip(found, asked.values(), strict=True)}
    if source.site is not None:
        (at,) = find_columns(source.data, names, [source.site], " among its features, for --site")
        site = {"site": names[at]}
        chosen.setdefault(names[at], "categorical")  # for the models that cannot pool it
    return {"kinds": chosen or "auto"} | site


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


def _asked(source: Source) -> dict[str, str | list[str]]:
    asked: dict[str, str | list[str]] = {}
    for text in source.kinds or []:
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
