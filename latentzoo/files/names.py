"""Column names: tidying them, and finding the ones that a caller asks for."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from latentzoo.errors import InputError
from latentzoo.files.grid import Cells, Column
from latentzoo.tables.spellings import fold, tidy
from latentzoo.words import quoted

# What pandas, Dask and readr call a column that has no name.
_PLACEHOLDER = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__|__null_dask_index__")


def as_names(names: object) -> list[str]:
    """An argument that may be one name, several or none."""
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [str(name) for name in several if name is not None]


def column_name(heading: str, position: int) -> str:
    return f"column_{position + 1}" if _PLACEHOLDER.fullmatch(tidy(heading)) else tidy(heading)


def named_column(heading: str, position: int, cells: Cells, **known: Any) -> Column:
    name = column_name(heading, position)
    return Column(name, cells, is_named=name == tidy(heading), **known)


def names_the_class(name: str) -> bool:
    """Whether a column is called what labels are usually called."""
    return fold(name) in ("class", "label", "target", "outcome")


def find_columns(source: str, names: Sequence[str], wanted: Sequence[str], purpose: str = "") -> list[int]:
    """Where each wanted name stands in `names`. An exact match is preferred to one in another letter case."""
    alike: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        alike.setdefault(fold(name), []).append(at)
    present, found, missing = set(names), [], []
    exact = {name: name if name in present else tidy(name) for name in wanted}
    claimed = set(exact.values())
    for name in wanted:
        similar = alike.get(fold(name), [])
        same = [at for at in similar if names[at] == exact[name]]
        if len(candidates := same or [at for at in similar if names[at] not in claimed]) > 1:
            both = quoted(names[at] for at in candidates)
            raise InputError(f"{source}: {name!r} could be any of the columns {both}. Rename one.")
        found += candidates
        missing += [] if candidates else [name]
    if missing:
        unclaimed = [name for at, name in enumerate(names) if at not in found]
        close = difflib.get_close_matches(missing[0], unclaimed, n=1, cutoff=0.75)
        hint = f"{f' Did you mean {close[0]!r}?' if close else ''} Its columns are {quoted(names)}."
        raise InputError(f"{source} has no column {quoted(missing, 50)}{purpose}.{hint}")
    if len(set(found)) < len(found):
        twice = next(names[at] for at in found if found.count(at) > 1)
        raise InputError(f"{source}: column {twice!r} is asked for twice. Name each column once.")
    return found


def assign_roles(
    source: str, names: Sequence[str], target: str | None, id: str | None, ignore: Sequence[str]
) -> tuple[list[int], int | None, int | None]:
    """The positions of the columns that are neither ignored nor the id, of the target, and of the id."""
    target_at, id_at = (
        None if name is None else find_columns(source, names, [str(name)], f" to use as the {role}")[0]
        for name, role in ((target, "target"), (id, "id"))
    )
    # Ignoring a repeated name ignores every column that bears it.
    ignored = {at for at, name in enumerate(names) if name in ignore}
    inexact = [name for name in dict.fromkeys(ignore) if name not in names]
    ignored.update(find_columns(source, names, inexact, " to ignore"))
    if target_at is not None and (target_at == id_at or target_at in ignored):
        role = "the id" if target_at == id_at else "ignored"
        raise InputError(f"{source}: column {names[target_at]!r} cannot be both the target and {role}.")
    return [at for at in range(len(names)) if at not in ignored and at != id_at], target_at, id_at
