"""What a fitted model remembers of its table: columns, units and classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import DataWarning, InputError, Notice, is_quiet, warn
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import MOST_CODED_LEVELS, Coding
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.features import Features, any_frame, as_features, as_frame, column_names, stated_units
from latentzoo.tables.kinds import Column
from latentzoo.tables.limits import stated_limits
from latentzoo.tables.missing_codes import are_codes, code_note, may_be_codes
from latentzoo.tables.rows import Rows
from latentzoo.tables.text import Levels, Reader, as_numbers, unseen_note
from latentzoo.words import quoted

FARTHEST = 1e100
_MOST_COMPLETED = 500

storable("Notice")(Notice)


@storable("Schema")
@dataclass(frozen=True, eq=False, kw_only=True)
class Schema:
    """The training table's columns, units and classes, and what was noticed in it.

    Attributes:
        columns: Every column of the training table; x0, x1, ... if it had no names.
        kept: Positions of the columns that the model uses.
        coding: How their cells become the model's rows.
        moments: The mean and the standard deviation of their cells.
        ranges: Their least and greatest cell. A file of format 1 or 2 has none.
        left_out: Why each of the other columns is not used.
        rebuild: (1 + kept, left out): gives those columns from (1, cells); NaN for text.
        rebuilt: Their kinds and levels.
        ordered: Whether the labels declared an order. `classes` then follow it, and are otherwise sorted.
        n_groups: The number of groups, or 0 if none were given.
        is_part: Whether these were some rows of a table, such as a fold.
        digest: What `tables.digest` knows the table by, or NaN.
        farthest: Values are held within this on the model's scale, so that their squares cannot overflow.
        site: The column that names each row's site.
        units: Those that stood beside the numbers, if the table was read from a file.
        codes: For each column that may have them, the numbers that stood for a missing cell.
    """

    columns: list[str]
    named: bool
    kept: Ints
    coding: Coding
    moments: Floats
    ranges: Floats | None = None
    left_out: dict[str, str]
    rebuild: Floats
    rebuilt: dict[str, Column] = field(default_factory=dict)
    target: str
    classes: Labels
    ordered: bool = False
    class_counts: Floats
    n_rows: int
    n_missing: int
    n_unlabelled: int
    n_groups: int = 0
    is_weighted: bool = False
    is_part: bool = False
    notices: list[Notice]
    digest: Floats = field(default_factory=lambda: np.full(3, np.nan))
    farthest: float = FARTHEST
    site: str | None = None
    units: dict[str, str] | None = None
    codes: dict[str, list[float]] = field(default_factory=dict)

    @property
    def features(self) -> list[str]:
        """Names of the columns that the model uses."""
        return self.coding.names

    @property
    def location(self) -> Floats:
        """With `scale`, what standardises each of the model's `axes`."""
        return self.coding.location

    @property
    def scale(self) -> Floats:
        return self.coding.scale

    @property
    def class_shares(self) -> Floats:
        """Those of the training rows. A class without weight counts as half a row."""
        return np.asarray(np.maximum(self.class_counts, 0.5) / self.class_counts.sum())

    @property
    def axes(self) -> list[str]:
        """Names along the model's dim `feature`, where a category may have several or none."""
        return self.coding.features

    @property
    def has_covariance(self) -> bool:
        """Whether the `axes` are few enough for a full covariance to be learnt of them."""
        return len(self.axes) <= min(self.class_counts.sum(), _MOST_COMPLETED)

    @property
    def cell_dim(self) -> str:
        """The dim along `features`, which is the model's own unless its `axes` differ."""
        return "feature" if self.axes == self.features else "column"

    @cached_property
    def described(self) -> dict[str, Column]:
        """The kind and the levels of each column that the model uses."""
        return dict(zip(self.features, self.coding.columns, strict=True))

    @property
    def kinds(self) -> dict[str, str]:
        return {name: column.kind for name, column in self.described.items()}

    @property
    def categories(self) -> list[str]:
        """The columns whose cells are names of levels."""
        return [name for name, column in self.described.items() if column.text is not None]

    @property
    def implied(self) -> list[str]:
        """The left-out columns that were constant, or followed from others."""
        return list(compress(self.left_out, ~np.isnan(self.rebuild[0])))

    def select(self, table: Any, owner: str = "the model") -> Features:
        """The cells of the model's columns: by name if both tables have names, else by position.

        A `Dataset` that is parsed, such as a fold, is not parsed again.
        """
        if isinstance(table, Dataset) and (cells := table.cells) is not None:
            names = [cells.features.name(j) for j in range(len(cells.asked))]
            levels = {names[j]: own for j, own in cells.readers.items() if isinstance(own, Levels)}
            given = cells.features.values[:, pd.Index(names).get_indexer_for(self.features)]
            return self._known(self.translate(given, self.features, levels), ~np.isnan(given), table.index)
        table = table.table if isinstance(table, Dataset) else table
        if isinstance(table, pd.Series | Mapping) and self.named and self.features[0] in table:
            is_one_row, name = not np.ndim(table[self.features[0]]), getattr(table, "name", None) or 0
            table = pd.DataFrame([dict(table)], [name]) if is_one_row else pd.DataFrame(table)
        self._check_units(table)
        frame = as_frame(table)
        # The tables that impute returns have only the model's columns, named x0, x2, ... after an array.
        if frame is not None and (self.named or column_names(frame) == self.features):
            names = column_names(frame)
            if absent := pd.Index(self.features).difference(names, sort=False).tolist():
                raise InputError(f"X lacks {_listed(absent)}, which {owner} was fitted with.")
            used = pd.Index(names).get_indexer_for(self.features)
        elif (frame := any_frame(table)).shape[1] == len(self.columns):
            used = self.kept
        else:
            raise InputError(
                f"X has {frame.shape[1]} features, but {owner} is expecting {len(self.columns)} "
                "features as input."
            )
        is_new, features = self._new_levels(frame := frame.iloc[:, used]), self._as_features(frame)
        if text := [features.name(j) for j in features.not_numeric]:
            raise InputError(f"X has text or dates in {_listed(text)}, where {owner} needs numbers.")
        if not len(features.values):
            raise InputError("X has no rows.")
        values, is_there = self.known_cells(features.values), is_new | ~np.isnan(features.values)
        return replace(self._known(values, is_there, features.index), censored=self._censored(frame))

    def _censored(self, frame: pd.DataFrame) -> dict[int, Floats]:
        """As in `Features`, from a frame of the model's columns."""
        found = {}
        for j, (column, dtype) in enumerate(zip(self.coding.columns, frame.dtypes, strict=True)):
            if column.text is None and dtype.kind not in "fiub":
                cells = frame.iloc[:, j].astype(object)
                which, words = pd.factorize(cells.where(pd.to_numeric(cells, errors="coerce").isna()))
                limits = stated_limits([*words, ""])[:, which]
                found[j] = np.where(np.isfinite(limits[0]), limits, np.nan)
        return found

    def _new_levels(self, frame: pd.DataFrame) -> Bools:
        """Of a frame of the model's columns: the cells of a category that are none of its levels."""
        is_new = np.zeros(frame.shape, bool)
        for j, (name, column) in enumerate(self.described.items() if frame.columns.is_unique else ()):
            if column.text is not None and (found := column.text.numbers(frame.iloc[:, j]))[1]:
                is_new[:, j] = frame.iloc[:, j].isin(found[1])
                if name != self.site and len(column.values) <= MOST_CODED_LEVELS and not is_quiet():
                    column.text.require_known(name, frame.iloc[is_new[:, j], j], int(np.sum(found[0] >= 0)))
        return is_new

    def _known(self, cells: Floats, is_there: Bools, index: pd.Index) -> Features:
        unseen = is_there & np.isnan(cells) & [column.has_levels for column in self.coding.columns]
        return Features(cells, self.features, index, [], unseen if unseen.any() else None)

    def translate(self, cells: Floats, names: list[str], levels: Mapping[str, Levels]) -> Floats:
        """The cells of the model's columns, from those of another reading of the table, with its `levels`."""
        position = {name: j for j, name in enumerate(names)}
        own = cells[:, [position[name] for name in self.features]]
        for j, (name, column) in enumerate(self.described.items()):
            if column.text is not None:
                own[:, j] = column.text.renumber(own[:, j], levels.get(name))
            elif name in levels:
                own[:, j] = pd.to_numeric(
                    pd.Series(levels[name].cells(own[:, j]), dtype=object), errors="coerce"
                )
        return self.known_cells(own)

    def known_cells(self, cells: Floats) -> Floats:
        """The cells, less missing codes and any number that is no level of its category."""
        for at in np.flatnonzero(may_be_codes(cells).any(axis=0)).tolist() if self.codes else ():
            codes, column = self.codes.get(name := self.features[at]), self.coding.columns[at]
            if codes is None:
                continue
            if (coded := are_codes(cells[:, at], codes, column.low, column.high, column.whole)).any():
                code_note(name, cells[coded, at]).issue()
                cells = np.where(coded[:, None] & (np.arange(cells.shape[1]) == at), np.nan, cells)
        for j, (name, column) in enumerate(self.described.items()):
            if not (column.has_levels and (strange := column.is_off(cells[:, j])).any()):
                continue
            found = np.unique(cells[strange, j])
            unseen_note(
                name,
                (column.text.cells(found) if column.text else found).tolist(),
                self.site,
                column.is_scale,
            ).issue()
            if not column.is_scale:
                cells = np.where(strange[:, None] & (np.arange(cells.shape[1]) == j), np.nan, cells)
        return cells

    def rows_of(self, cells: Floats) -> Rows:
        """Unlabelled rows on the model's scale, from the cells of its columns."""
        with np.errstate(over="ignore"):
            rows = self.coding.rows(cells, len(self.classes))
        np.clip(rows.x, -self.farthest, self.farthest, out=rows.x)
        return rows

    def hide(self, rows: Rows, cells: Bools) -> Rows:
        """The rows without these cells (row, column)."""
        return rows.hiding(cells[:, self.coding.source], cells[:, self.coding.tabled])

    def encode(self, table: Any, owner: str = "the model") -> tuple[Rows, pd.Index]:
        """A new table's standardised rows, and its index."""
        table = table.table if isinstance(table, Dataset) and table.cells is None else table
        features = self.select(table, owner)
        if self.implied and not is_quiet() and not isinstance(table, Dataset):
            self._check_left_out(any_frame(table), as_frame(table) is not None, features.values)
        rows = self.rows_of(features.values)
        if (unseen := features.unseen) is not None:
            withheld = unseen[:, np.r_[self.coding.source, self.coding.tabled]]
            rows = replace(rows, withheld=withheld, has_new_level=unseen.any(axis=1))
        return rows, features.index

    def frame(self, cells: Floats, index: pd.Index | None = None) -> pd.DataFrame:
        """The cells of the model's columns as the user would write them."""
        return _with_labels(pd.DataFrame(cells, index, self.features), self.described)

    def restore(self, rows: Rows) -> pd.DataFrame:
        """Rows as a table in the user's units, with any constant or total put back."""
        known = self.coding.cells(rows)
        cells = np.empty((len(known), len(self.columns)))
        cells[:, self.kept] = known
        cells[:, np.delete(np.arange(len(self.columns)), self.kept)] = (
            self.rebuild[0] + known @ self.rebuild[1:]
        )
        frame = pd.DataFrame(cells, columns=self.columns)
        for name, column in self.rebuilt.items():
            if column.has_levels:  # such as the last of a set of 0/1 columns
                frame[name] = column.values[column.nearest(frame[name].to_numpy())]
        frame = _with_labels(frame, self.described | self.rebuilt)
        return frame.drop(columns=[*self.left_out.keys() - self.implied]) if self.named else frame

    def _as_features(self, frame: pd.DataFrame) -> Features:
        """A frame of the model's columns, in order."""
        readers: dict[int, Reader] = {}
        # A name that is there twice is refused below.
        columns = zip(self.coding.columns, frame.dtypes, strict=True) if frame.columns.is_unique else ()
        for j, (column, dtype) in enumerate(columns):
            is_amount = (
                column.had_words
                or column.limits
                or (column.low >= 0 and (column.is_scale or not column.has_levels))
            )
            if column.text or (is_amount and dtype.kind not in "fiub"):
                readers[j] = column.text or column.readable_limits
        frame, notices = as_numbers(frame, readers, self.site)
        for notice in notices:
            notice.issue()
        return as_features(frame)

    def _check_units(self, table: Any) -> None:
        """Refuse a column in another unit, and warn of one that has a unit in only one of the two tables."""
        if self.units is None or (units := stated_units(table)) is None or units == self.units:
            return
        for name in self.features:
            then, now = self.units.get(name), units.get(name)
            if then == now or name not in table or table[name].isna().all():
                continue
            before, after = (f"in {unit!r}" if unit else "without a unit" for unit in (then, now))
            message = f"Column {name!r} was written {before} in training, but is written {after} here."
            if then and now:
                raise InputError(f"{message} Convert it in the file, or convert X and clear X.attrs.")
            scale = (
                "20% is read as 0.2, and a bare 20 as 20" if "%" in (then, now) else "Nothing is converted"
            )
            warn(f"{message} {scale}, so write them alike.", DataWarning)

    def _check_left_out(self, frame: pd.DataFrame, named: bool, cells: Floats) -> None:
        """Warn where a constant or a total that the model leaves out is no longer what it was in training."""
        if not (self.named and named) and frame.shape[1] == len(self.columns):
            frame = frame.set_axis(self.columns, axis=1)
        present, (location, scale) = column_names(frame), self.moments
        for name in (name for name in self.implied if present.count(name) == 1):
            given, weights = frame.iloc[:, present.index(name)], self.rebuild[:, [*self.left_out].index(name)]
            usual, slopes = weights[0] + location @ weights[1:], weights[1:] * scale
            parts = np.flatnonzero(np.abs(slopes) > 1e-9 * np.abs(slopes).max())
            known = (cells[:, parts] - location[parts]) / scale[parts]
            expected = usual + known @ slopes[parts]
            if name in self.rebuilt and (levels := self.rebuilt[name].text) is not None:
                if len(parts):
                    continue
                differs = given.notna().to_numpy() & (levels.numbers(given)[0] != expected.round())
            else:
                slack = 1e-6 * abs(usual) + 1e-3 * (1 + np.abs(known)) @ np.abs(slopes[parts])
                numbers = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
                differs = np.abs(numbers - expected) > slack
            if differs.any():
                warn(
                    f"The model leaves out column {name!r}, as in training {self.left_out[name]}. That fails "
                    f"in {differs.sum():,} of these rows, first in row {frame.index[differs.argmax()]}. They "
                    "are unlike the training rows, which neither the probabilities nor `novel` reflect.",
                    DataWarning,
                )


def _with_labels(frame: pd.DataFrame, columns: dict[str, Column]) -> pd.DataFrame:
    for name, column in columns.items():
        if column.text is not None:
            frame[name] = column.text.cells(frame[name].to_numpy())
    return frame


def _listed(names: list[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {quoted(names, len(names))}"
