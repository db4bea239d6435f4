"""Column names: tidying them, finding the ones that a caller asks for, and what they suggest."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from latentzoo.errors import InputError
from latentzoo.files.grid import Cells, Column, Grid
from latentzoo.words import quoted

# What pandas, Dask and readr call a column that has no name.
_PLACEHOLDER = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__|__null_dask_index__")
_IDENTIFIER = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*|index|idx|row ?(names?|num|number|no|id)")
_IDENTIFIER_IF_UNIQUE = re.compile(
    r"(.* )?(no|nr|code|key)|#|number|"
    r"(row|obs|observation|case|record|sample|specimen|subject|patient|participant|serial)"
    r"( ?(num|number|id))?"
)
_INVISIBLE = re.compile("[\0\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE}]")
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)|date .*")


def tidy(text: str) -> str:
    """Text without invisible differences: in composed form, with single plain spaces inside only."""
    visible = _INVISIBLE.sub("", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(name: str) -> str:
    """The form in which "Rear Width", "rear.width" and "rear_width" are the same name."""
    return re.sub(r"[ _.]+", " ", tidy(name).casefold())


def column_name(heading: str, position: int) -> str:
    return f"column_{position + 1}" if _PLACEHOLDER.fullmatch(tidy(heading)) else tidy(heading)


def named_column(heading: str, position: int, cells: Cells) -> Column:
    name = column_name(heading, position)
    return Column(name, cells, is_named=name == tidy(heading))


def _words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|-", " ", name)).strip()


def names_an_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(_words(name)))


def may_name_an_identifier(name: str) -> bool:
    """Whether the name is that of an identifier, provided that the column never repeats a value."""
    return bool(_IDENTIFIER_IF_UNIQUE.fullmatch(_words(name)))


def names_a_date(name: str) -> bool:
    return bool(_DATE.fullmatch(_words(name)))


def find_columns(grid: Grid, wanted: Sequence[str], purpose: str = "") -> list[Column]:
    """The column for each wanted name. An exact match is preferred to one in another letter case."""
    alike: dict[str, list[Column]] = {}
    for column in grid.columns:
        alike.setdefault(fold(column.name), []).append(column)
    exact_names = {tidy(name) for name in wanted}

    found, missing = [], []
    for name in wanted:
        similar = alike.get(fold(name), [])
        candidates = [column for column in similar if column.name == tidy(name)] or [
            column for column in similar if column.name not in exact_names
        ]
        if len(candidates) > 1:
            both = quoted(column.name for column in candidates)
            raise InputError(f"{grid.source}: {name!r} could be any of the columns {both}. Rename one.")
        if candidates:
            found.append(candidates[0])
        else:
            missing.append(name)
    if missing:
        raise _not_found(grid, missing, purpose, [column for column in grid.columns if column not in found])
    if len(set(found)) < len(found):
        twice = next(column for column in found if found.count(column) > 1)
        raise InputError(f"{grid.source}: column {twice.name!r} is asked for twice. Name each column once.")
    return found


def _not_found(grid: Grid, missing: list[str], purpose: str, unclaimed: list[Column]) -> InputError:
    close = difflib.get_close_matches(missing[0], [column.name for column in unclaimed], n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(
        f"{grid.source} has no column {quoted(missing, 50)}{purpose}.{hint} "
        f"Its columns are {quoted(column.name for column in grid.columns)}."
    )
