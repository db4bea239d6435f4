"""Which rows are independent, as far as a table's own identifiers and sites tell."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Ints
from latentzoo.errors import Notice
from latentzoo.tables.contents import holds_identifiers, may_identify, names_a_subject, names_units
from latentzoo.tables.copies import are_many, copy_groups
from latentzoo.tables.spellings import spelling_key
from latentzoo.tables.weights import intraclass

_MANY = 10
_FEWEST_SUBJECTS = 3  # two values are a category, whatever the name
_SMALL_SITE = 50  # rows, on average
_MOST_SEARCHED, _FIRST_ROWS, _BY_CHANCE = 200, 200, 1e-8
_CODE = r"\D{0,8}\d+"


class Declared(NamedTuple):
    """What a model's arguments say of the columns: which holds the sites, and the kinds of some features."""

    site: str | int | None = None
    kinds: Mapping[str, Any] = {}

    @staticmethod
    def of(site: str | int | None, kinds: object) -> "Declared":
        """From the two arguments, as they were given."""
        named = kinds.items() if isinstance(kinds, Mapping) else ()
        return Declared(site, {str(name): kind for name, kind in named})


NOTHING = Declared()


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
    if isinstance(table, pd.DataFrame):
        names = list(map(str, table.columns))
        found = site is not None and str(site) in names
        return _grouping(str(site), table.iloc[:, names.index(str(site))]) if found else None
    if site is None or np.ndim(table) != 2:
        return None
    names, name = (
        [f"x{j}" for j in range(np.shape(table)[1])],
        str(site if isinstance(site, str) else f"x{site}"),
    )
    return _grouping(name, np.asarray(table, object)[:, names.index(name)]) if name in names else None


def find_groups(table: Any, y: Ints, sites: Grouping | None, features: Mapping[str, Any]) -> Grouping | None:
    """What new rows will not share with these: a repeating identifier, or sites that are many and small.

    Of several, it takes one that is named as subjects, or else the one that says most of the class, or else
    the finest; and then any that holds those whole and is still of subjects or small, as a family is.
    """
    named = [each for each in _identifiers(table) if sites is None or each.name != sites.name]
    found = [each for each in named if each.size >= _MANY or _are_subjects(each, y)]
    if sites is not None and (_are_subjects(sites, y) or (sites.size >= _MANY and _are_small(sites))):
        found.append(sites)

    def will_do(each: Grouping) -> bool:
        kind = "auto" if each is sites else features.get(each.name, "auto")
        is_free = isinstance(kind, str) and (
            kind == "auto" or (kind == "categorical" and names_a_subject(each.name))
        )
        is_the_class = (y >= 0).any() and is_nested(y[y >= 0], each.numbers[y >= 0])
        return is_free and not is_the_class and are_many(len(y) - each.size, len(y))

    unnamed = (each for each in _unnamed_subjects(table, y) if sites is None or each.name != sites.name)
    if not (found := list(filter(will_do, found)) or list(filter(will_do, unnamed))):
        return None
    chosen = max(found, key=lambda e: (names_a_subject(e.name), round(intraclass(y, e.numbers), 1), e.size))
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
    for j, name in enumerate(map(str, table.columns) if table.ndim == 2 else ()):
        if may_identify(name) and names_units(name) and holds_identifiers(name, table.iloc[:, j]):
            yield _grouping(name, table.iloc[:, j])


def _unnamed_subjects(table: Any, y: Ints) -> Iterator[Grouping]:
    """Columns of many codes or whole numbers, under any name, each of which has one class in no order."""
    if not isinstance(table, pd.DataFrame) or table.shape[1] > _MOST_SEARCHED or not (known := y >= 0).any():
        return
    agreement = np.sum((np.bincount(y[known]) / known.sum()) ** 2)
    for j, name in enumerate(map(str, table.columns)):
        first, is_number = table.iloc[:_FIRST_ROWS, j].dropna(), table.dtypes.iloc[j].kind in "fiu"
        are_codes = (
            np.modf(first.to_numpy(float))[0] == 0 if is_number else first.astype(str).str.fullmatch(_CODE)
        )
        if first.empty or not are_codes.all():
            continue
        if is_number and not _may_settle(table.iloc[known, j], y[known]):
            continue
        each = _grouping(name, table.iloc[:, j])
        n_repeats = known.sum() - len(np.unique(each.numbers[known]))
        if each.size < _MANY or 2 * n_repeats < known.sum() or agreement**n_repeats > _BY_CHANCE:
            continue
        if not is_nested(each.numbers[known], y[known]):
            continue
        in_order = (
            y[known][table.iloc[known, j].to_numpy(float, na_value=np.nan).argsort()] if is_number else None
        )
        is_a_rule = in_order is not None and np.count_nonzero(np.diff(in_order)) <= 2 * (y.max() + 1)
        if not is_a_rule and copy_groups(table, y) is None:
            yield each


def _may_settle(numbers: pd.Series, y: Ints) -> bool:
    """A quick test that most columns of a long table fail, before each value is spelt out."""
    value = pd.factorize(numbers)[0]
    seen = value >= 0
    return bool(seen.any()) and 2 * (value.max() + 1) <= len(y) and is_nested(value[seen], y[seen])


def _grouping(name: str, cells: Any) -> Grouping:
    """Spellings are merged as a category's are, and a row with an empty cell stands alone."""
    numbers, values = pd.factorize(np.asarray(cells, object))
    keys = pd.Series([spelling_key(value) or None for value in values], dtype=object)
    numbers = np.r_[pd.factorize(keys)[0], -1][numbers]
    return Grouping(name, pd.factorize(np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers))[0])


def _are_subjects(grouping: Grouping, y: Ints) -> bool:
    """By their name, or because each one's rows mostly share their class."""
    if grouping.size < _FEWEST_SUBJECTS:
        return False
    return names_a_subject(grouping.name) or intraclass(y, grouping.numbers) > 0.5


def _are_small(grouping: Grouping) -> bool:
    return len(grouping.numbers) <= _SMALL_SITE * grouping.size
