"""Which rows are independent, as far as a table's own identifiers and sites tell."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Ints
from latentzoo.errors import Notice
from latentzoo.tables.contents import holds_identifiers, may_identify, names_a_subject, names_units
from latentzoo.tables.copies import are_many
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.spellings import spelling_key

_MANY = 10
_FEWEST_SUBJECTS = 3  # two values are a category, whatever the name
_SMALL_SITE = 50  # rows, on average


class Grouping(NamedTuple):
    """A column that parts the rows, and each row's number in it."""

    name: str
    numbers: Ints

    @property
    def size(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def notice(self) -> Notice:
        return Notice(
            "groups",
            f"The {len(self.numbers):,} rows come in {self.size:,} groups by {self.name!r}. Every fold keeps "
            "a group whole, so held-out scores are for new groups. If the rows are independent, pass "
            "groups=False, or --groups none on the command line.",
            self.name,
        )


def find_sites(table: Any, site: str | int | None) -> Grouping | None:
    """The column that `site` names. A model refuses a bad name when it reads the table."""
    if (frame := as_frame(table)) is not None:
        names = column_names(frame)
        found = site is not None and str(site) in names
        return _grouping(str(site), frame.iloc[:, names.index(str(site))]) if found else None
    if site is None or np.ndim(table) != 2:
        return None
    names, name = (
        [f"x{j}" for j in range(np.shape(table)[1])],
        str(site if isinstance(site, str) else f"x{site}"),
    )
    return _grouping(name, np.asarray(table, object)[:, names.index(name)]) if name in names else None


def find_groups(table: Any, y: Ints, sites: Grouping | None) -> Grouping | None:
    """What new rows will not share with these: a repeating identifier, or sites that are many and small.

    Of several, it takes the finest that names subjects, or else the finest; and then any that holds those
    whole and is still of subjects or small, as a patient holds specimens and a family holds patients.
    """
    found = [each for each in _identifiers(table) if sites is None or each.name != sites.name]
    found = [each for each in found if each.size >= _MANY or _are_subjects(each, y)]
    if sites is not None and (_are_subjects(sites, y) or (sites.size >= _MANY and _are_small(sites))):
        found.append(sites)
    found = [each for each in found if are_many(len(y) - each.size, len(y))]
    if not found:
        return None
    chosen = max(found, key=lambda each: (names_a_subject(each.name), each.size))
    for other in sorted(found, key=lambda each: -each.size):
        is_unit = names_a_subject(other.name) or (other.size >= _MANY and _are_small(other))
        if is_unit and other.size < chosen.size and is_nested(chosen.numbers, other.numbers):
            chosen = other
    return chosen


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Whether the rows that share a number in `inner` always share one in `outer`."""
    return len(np.unique(inner * (outer.max() + 2) + outer + 1)) == len(np.unique(inner))


def _identifiers(table: Any) -> Iterator[Grouping]:
    if not isinstance(table, pd.DataFrame | pd.Series):
        return
    for level, name in enumerate(table.index.names):
        cells = table.index.get_level_values(level)
        if name is not None and names_units(str(name)) and cells.dtype.kind not in "mM":
            yield _grouping(str(name), cells)
    for j, name in enumerate(column_names(table) if table.ndim == 2 else ()):
        if may_identify(name) and names_units(name) and holds_identifiers(name, table.iloc[:, j]):
            yield _grouping(name, table.iloc[:, j])


def _grouping(name: str, cells: Any) -> Grouping:
    """Spellings are merged as a category's are, and a row with an empty cell stands alone."""
    numbers, values = pd.factorize(np.asarray(cells, object))
    keys = pd.Series([spelling_key(value) or None for value in values], dtype=object)
    numbers = np.r_[pd.factorize(keys)[0], -1][numbers]
    return Grouping(name, pd.factorize(np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers))[0])


def _are_subjects(grouping: Grouping, y: Ints) -> bool:
    """By their name, or because each has one class, and yet they are not just the classes renamed."""
    if grouping.size < _FEWEST_SUBJECTS:
        return False
    known = y >= 0
    settles = known.any() and grouping.size > y.max() + 1 and is_nested(grouping.numbers[known], y[known])
    return names_a_subject(grouping.name) or bool(settles)


def _are_small(grouping: Grouping) -> bool:
    return len(grouping.numbers) <= _SMALL_SITE * grouping.size
