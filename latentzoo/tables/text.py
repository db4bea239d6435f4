"""Columns that are not plain numbers: categories, and measurements with censored cells."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import InputError, Notice
from latentzoo.storage.registry import storable
from latentzoo.tables.contents import (
    MOST_LEVELS,
    Content,
    text_content,
    words_are_strays,
)
from latentzoo.tables.limits import Limit, find_limits, limit_notes, stand_ins, stated_limits
from latentzoo.tables.missing_codes import find_codes
from latentzoo.tables.spellings import find, spelling_key, tidy
from latentzoo.words import counted, quoted

BLANK = "(blank)"
"""The other level of a column that has one value or none, as a tick box does."""
_FEW = 20  # different cells


@storable("Levels")
@dataclass(frozen=True, eq=False)
class Levels:
    """A category's levels: in their order if they have one, and otherwise the commonest first."""

    labels: list[Any]
    ordered: bool
    merged: list[str] = field(default_factory=list)
    """Other spellings that were met in training."""
    any_case: bool = False
    """Whether even a short code matches in any letter case, as in a model from an older file."""

    def numbers(self, column: pd.Series) -> tuple[Floats, list[Any]]:
        """Each cell's level number or NaN, and the cells that are no level."""
        which, cells = pd.factorize(column.astype(object))
        # A code such as "01" may come back as the number 1, which serves if it fits only that level.
        keys = [_key, _value, *[lambda cell: tidy(str(cell)).casefold()] * self.any_case]
        found = find(cells, self.labels, *keys)
        unseen = [cell for cell, at in zip(cells, found, strict=True) if at is None and tidy(str(cell))]
        blank = self.labels.index(BLANK) if BLANK in self.labels else None
        found = [
            at if at is not None or tidy(str(cell)) else blank for cell, at in zip(cells, found, strict=True)
        ]
        return np.array([*found, blank], float)[which], unseen

    def require_known(self, name: str, unseen: pd.Series, n_known: int) -> None:
        """Refuse a column that is written in another way than in training, such as by its codes."""
        if len(unseen) <= 9 * n_known:
            return
        are_words = all(isinstance(_value(label), str) for label in self.labels)
        first = _value(unseen.iloc[0])
        is_code = not isinstance(first, str) and first != 0  # MAPIE probes a classifier with a row of zeros
        if unseen.nunique() > 1 or (are_words and is_code):
            raise InputError(
                f"Column {name!r} has {quoted(unseen.unique().tolist(), 5)}, but its levels in training were "
                f"{quoted(self.labels, 5)}. Write them alike, or leave the cells empty."
            )

    def among(self, numbers: Floats, weight: Floats) -> "Levels":
        """The levels that these rows have, in the order that they alone would give; or all of an order."""
        if self.ordered:
            return self
        which, present = pd.factorize(numbers)
        sizes = np.bincount(which + 1, weight, len(present) + 1)[1:]
        order = np.argsort(-sizes.round(9), kind="stable")
        return replace(self, labels=[self.labels[int(number)] for number in present[order]], merged=[])

    def renumber(self, numbers: Floats, source: "Levels | None") -> Floats:
        """The level numbers of cells that are numbered by `source`, or else are the labels themselves."""
        which, present = pd.factorize(numbers)
        labels = present.tolist() if source is None else [source.labels[int(number)] for number in present]
        known = {label: number for number, label in enumerate(self.labels)}
        return np.asarray(np.array([*map(known.get, labels), None], float)[which])

    def cells(self, numbers: Floats) -> Any:
        """The reverse."""
        level = np.where(np.isnan(numbers), -1, np.clip(np.round(numbers), 0, len(self.labels) - 1))
        cells = pd.Categorical.from_codes(level.astype(int), pd.Index(self.labels), self.ordered)
        return cells if self.ordered else pd.Series(cells.astype(object)).infer_objects().array


type Reader = Levels | list[Limit]


def count_cells(column: pd.Series, weight: Floats | None = None) -> pd.DataFrame:
    """The `rows` and the `weight` of each cell, in order of appearance, with "" for the missing ones."""
    weight = np.ones(len(column)) if weight is None else weight
    try:
        which, cells = pd.factorize(column[weight > 0].astype(object))
    except TypeError:  # such as lists
        return pd.DataFrame({"rows": [], "weight": []})
    rows, mass = (np.bincount(which + 1, each, len(cells) + 1) for each in (None, weight[weight > 0]))
    return pd.DataFrame({"rows": rows, "weight": mass}, pd.Index(["", *cells], dtype=object))[rows > 0]


def read_text(name: str, counts: pd.DataFrame, dtype: Any, asked: Any) -> Reader | Content:
    """A column's levels, or its limits if it has censored cells, or else what it holds."""
    is_blank = np.array([isinstance(cell, str) and not tidy(cell) for cell in counts.index], bool)
    blanks, counts = counts[is_blank].sum(), counts[~is_blank]
    is_undeclared = asked in (None, "auto", "categorical") and len(getattr(dtype, "categories", ())) < 2
    has_one_value = is_blank.any() and len(counts) <= _FEW and len(set(map(_key, counts.index))) == 1
    if has_one_value and is_undeclared and _is_tick(counts.index[0]):
        return _levels(name, pd.concat([counts, blanks.to_frame(BLANK).T]), False, None)
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    if asked == "categorical" or isinstance(asked, list):
        return _levels(name, counts, is_categorical, asked if isinstance(asked, list) else None)
    is_number = pd.to_numeric(pd.Series(counts.index, dtype=object), errors="coerce").notna().to_numpy()
    rows, limits = counts["rows"], stated_limits(counts.index[~is_number])[0]
    if is_categorical and (asked == "ordinal" or (dtype.ordered and asked in (None, "auto"))):
        return _levels(name, counts, True, list(dtype.categories))
    if 0 < len(limits) < len(counts) and not np.isnan(limits).any():
        if asked not in (None, "auto", "floored"):
            raise InputError(f"Column {name!r} has cells beyond a limit, so its kind must be 'floored'.")
        measured = rows[is_number].set_axis(counts.index[is_number].astype(float))
        codes = (
            find_codes(np.repeat(measured.index.to_numpy(), measured.to_numpy(int)))
            if len(measured) and asked == "auto"
            else []
        )
        return find_limits(measured.drop(codes).index.to_numpy(), counts.index[~is_number])
    if asked not in (None, "auto"):
        if is_number.all():
            return Content.NUMBER
        remedy = "the list of its levels in order" if asked == "ordinal" else "'categorical'"
        raise InputError(
            f"Column {name!r} holds text such as {counts.index[~is_number][0]!r}, so it cannot be just "
            f"{asked!r}. In kinds, give it {remedy}."
        )
    is_numeric = not is_categorical and words_are_strays(rows[is_number], rows[~is_number])
    # A short table of frequencies has each level once, with its count as the weight.
    sizes = counts[counts.sum().idxmax()] if len(counts) <= _FEW else rows
    content = text_content(name, sizes, is_numeric)
    return _levels(name, counts, is_categorical, None) if content is Content.CATEGORY else content


def as_numbers(
    frame: pd.DataFrame, readers: Mapping[int, Reader], site: str | None = None
) -> tuple[pd.DataFrame, list[Notice]]:
    """The frame with these columns as level numbers or measurements, and what deserves a notice."""
    frame, notes, censored = frame.copy(deep=False), [], {}
    for position, reader in readers.items():
        column, name = frame.iloc[:, position], str(frame.columns[position])
        if isinstance(reader, Levels):
            numbers, unseen = reader.numbers(column)
            frame.isetitem(position, numbers)
            notes += [unseen_note(name, unseen, site)] if unseen else []
        elif column.dtype.kind not in "fiubcmM":
            cells = column.astype(object)
            rows = count_cells(cells[pd.to_numeric(cells, errors="coerce").isna()])["rows"]
            words, censored[name] = rows.index[~np.isnan(stated_limits(rows.index)[0])], (reader, rows)
            own = stand_ins(words, reader)
            frame.isetitem(
                position,
                cells.mask(cells.isin(words), cells.map(dict(zip(words, own, strict=True)))).to_numpy(),
            )
    return frame, notes + limit_notes(censored)


def unseen_note(name: str, cells: list[Any], site: str | None, is_scale: bool = False) -> Notice:
    """What is said of levels that the model does not know."""
    noun, fate = "level", "Those cells count as missing, so the known levels are averaged over"
    if is_scale:
        noun, fate = "value", "Each is placed between or beyond the known ones"
    elif name == site:
        noun, fate = "site", "A new site's effect is drawn from the spread among sites"
    text = (
        f"Column {name!r} has {counted(len(cells), noun)} not seen in training, {quoted(cells, 5)}. {fate}."
    )
    return Notice("unseen", text, name)


def _is_tick(cell: Any) -> bool:
    """Any other number is a constant that is sometimes missing."""
    return _value(cell) == 1 or (isinstance(_value(cell), str) and np.isnan(stated_limits([cell])[0, 0]))


def _key(cell: Any) -> Any:
    """What spellings of one level share. Codes such as "1.1" and "1.10" stay apart."""
    value = _value(cell)
    if isinstance(cell, str) and isinstance(value, float):
        text = spelling_key(cell)
        return value if text in ("true", "false", str(value), str(int(value))) else text
    return value


def _value(cell: Any) -> Any:
    """The number that a cell stands for, or else its `spelling_key`."""
    if isinstance(cell, int | np.integer):  # a float would round a long identifier
        return int(cell)
    text = spelling_key(cell)
    try:
        number = float({"true": 1, "false": 0}.get(text, cell))
    except (TypeError, ValueError):
        return text
    return number if np.isfinite(number) and "_" not in text else text


def _levels(name: str, counts: pd.DataFrame, is_declared: bool, order: list[Any] | None) -> Levels:
    """Levels that are declared, by the column's type or in `order`, are never merged with each other."""
    cells, sizes = counts.index.tolist(), counts["weight"].to_numpy()
    if order is None:
        which = pd.factorize(pd.Series(cells if is_declared else map(_key, cells), dtype=object))[0]
        # Ties go by first appearance, so the levels' names do not matter.
        ranks = list(np.argsort(np.argsort(-np.bincount(which, sizes).round(9), kind="stable"))[which])
    else:
        ranks = find(cells, list(dict.fromkeys(order)), _key)
        if stray := [cell for cell, rank in zip(cells, ranks, strict=True) if rank is None]:
            raise InputError(f"Column {name!r} holds {quoted(stray, 5)}, which its list in kinds lacks.")
    spelt = pd.Series(sizes).groupby(np.array(ranks)).idxmax().tolist()
    if len(spelt) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(spelt):,} levels, and at most {MOST_LEVELS:,} are taken. "
            "Merge its rare levels, or give it another kind."
        )
    seen = {ranks[at]: cells[at] for at in spelt}
    every = dict(enumerate(dict.fromkeys(order or ()))) | seen  # a level that no row has keeps its place
    labels = [label.item() if isinstance(label, np.generic) else label for label in every.values()]
    labels = [label if isinstance(label, str | int | float) else str(label) for label in labels]
    return Levels(labels, order is not None, list(map(str, counts.index.delete(spelt))))
