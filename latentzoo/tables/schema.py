"""What a fitted model remembers of its table: columns, units and classes."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.storage.registry import storable
from latentzoo.tables.changes import check_left_out, check_units
from latentzoo.tables.coding import Coding
from latentzoo.tables.features import Features, any_frame, as_features, as_frame, column_names
from latentzoo.tables.kinds import Column
from latentzoo.tables.labels import check_same_index, encode_labels
from latentzoo.tables.rows import Rows
from latentzoo.tables.text import Levels, as_numbers, tell, unseen_note
from latentzoo.words import quoted


@storable("Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns, units and classes, and what was noticed in it."""

    columns: list[str]
    """Every column of the training table; x0, x1, ... if it had no names."""
    named: bool
    kept: Ints
    """Positions of the columns that the model uses."""
    location: Floats
    """With `scale`, what standardises each of the model's `axes`."""
    scale: Floats
    rebuild: Floats
    """(1 + kept, left out): gives the left-out columns from (1, standardised row); NaN for text.

    Under a `coding` it takes the cells themselves.
    """
    left_out: dict[str, str]
    """Why each of the other columns is not used."""
    target: str
    classes: Labels
    class_counts: Floats
    n_rows: int
    n_missing: int
    n_unlabelled: int
    notices: list[str]
    doubts: list[str] = field(default_factory=list, kw_only=True)
    """Those of the notices that were warnings."""
    farthest: float = field(default=1e100, kw_only=True)
    """Values are held within this on the model's scale, so that their squares cannot overflow."""
    coding: Coding | None = field(default=None, kw_only=True)
    """How the cells become the model's rows, unless each is simply standardised."""
    rebuilt: dict[str, Column] = field(default_factory=dict, kw_only=True)
    """Under a coding, the columns that `rebuild` puts back."""
    moments: Floats | None = field(default=None, kw_only=True)
    """Under a coding, the mean and the standard deviation of each kept column's cells."""
    site: str | None = field(default=None, kw_only=True)
    """The column that names each row's site."""
    units: dict[str, str] | None = field(default=None, kw_only=True)
    """Those that stood beside the numbers, if the table was read from a file."""
    is_weighted: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.rebuild.shape[1] == len(self.columns):  # older saved files cover the kept columns too
            object.__setattr__(self, "rebuild", np.delete(self.rebuild, self.kept, axis=1))

    @property
    def features(self) -> list[str]:
        """Names of the columns that the model uses."""
        return [self.columns[j] for j in self.kept]

    @property
    def class_shares(self) -> Floats:
        """Those of the training rows. A class without weight counts as half a row."""
        return np.asarray(np.maximum(self.class_counts, 0.5) / self.class_counts.sum())

    @property
    def cell_moments(self) -> Floats:
        """The mean and the standard deviation of each kept column, unless the model works in raw units."""
        return np.array([self.location, self.scale]) if self.moments is None else self.moments

    @property
    def axes(self) -> list[str]:
        """Names along the model's dim `feature`, where a category may have several or none."""
        return self.features if self.coding is None else self.coding.features

    @property
    def cell_dim(self) -> str:
        """The dim along `features`, which is the model's own unless its `axes` differ."""
        return "feature" if self.axes == self.features else "column"

    @property
    def described(self) -> dict[str, Column]:
        """The kind and the levels of each column that the model uses; empty without a coding."""
        return {} if self.coding is None else dict(zip(self.features, self.coding.columns, strict=True))

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.features, "continuous") | {n: c.kind for n, c in self.described.items()}

    @property
    def categories(self) -> list[str]:
        """The columns whose cells are names of levels."""
        return [name for name, column in self.described.items() if column.text is not None]

    @property
    def optional(self) -> list[str]:
        """The columns that a new table may lack: those that held text."""
        return [name for name, column in self.described.items() if column.had_words]

    @property
    def implied(self) -> list[str]:
        """The left-out columns that were constant, or followed from others."""
        return list(compress(self.left_out, ~np.isnan(self.rebuild[0])))

    def select(self, table: Any, owner: str = "the model") -> Features:
        """The cells of the model's columns: by name if both tables have names, else by position."""
        check_units(self, table)
        frame = as_frame(table)
        # The tables that impute returns have only the model's columns, named x0, x2, ... after an array.
        if frame is not None and (self.named or column_names(frame) == self.features):
            names = pd.Index(column_names(frame))
            absent = [name for name in self.features if name not in names]
            if needed := [name for name in absent if name not in self.optional]:
                raise InputError(f"X lacks {_listed(needed)}, which {owner} was fitted with.")
            if len(absent) == len(self.features):
                raise InputError(f"X has none of {_listed(absent)}, which {owner} was fitted with.")
            if absent:
                warn(f"X lacks {_listed(absent)}. Every cell there counts as missing.", DataWarning)
                frame, names = (
                    pd.concat([frame, pd.DataFrame(np.nan, frame.index, absent)], axis=1),
                    names.append(pd.Index(absent)),
                )
            features = self._as_features(frame.iloc[:, names.get_indexer_for(self.features)])
            used = np.arange(len(self.kept))
        else:
            frame, used = None if self.coding is None else any_frame(table), self.kept
            if frame is not None and frame.shape[1] == len(self.columns):
                features, used = self._as_features(frame.iloc[:, used]), np.arange(len(used))
            else:
                features = as_features(table)
                if features.values.shape[1] != len(self.columns):
                    raise InputError(
                        f"X has {features.values.shape[1]} features, but {owner} is expecting "
                        f"{len(self.columns)} features as input."
                    )
        text = [features.name(j) for j in features.not_numeric if j in used]
        if text:
            raise InputError(f"X has text or dates in {_listed(text)}, where {owner} needs numbers.")
        if not len(features.values):
            raise InputError("X has no rows.")
        whole = len(used) == features.values.shape[1]
        values = features.values if whole else features.values[:, used]
        return Features(self.known_cells(values), self.features, features.index, [])

    def known_cells(self, cells: Floats) -> Floats:
        """The cells, less any number that a column of levels or with a floor cannot hold."""
        for j, (name, column) in enumerate(self.described.items()):
            if (strange := column.is_strange(cells[:, j])).any():
                strangers = np.unique(cells[strange, j]).tolist()
                tell([unseen_note(name, strangers, self.site, column.has_levels)])
                cells = np.where(strange[:, None] & (np.arange(cells.shape[1]) == j), np.nan, cells)
        return cells

    def _as_features(self, frame: pd.DataFrame) -> Features:
        """A frame of the model's columns, in order."""
        if self.coding is not None and frame.shape[1] == len(self.kept):
            # Any amount may turn out to be below a limit, even if none was in training.
            readers: dict[int, Levels | float] = {
                j: column.text or column.low
                for j, column in enumerate(self.coding.columns)
                if column.had_words or column.kind == "floored" or (column.low >= 0 and not column.has_levels)
            }
            frame, notes = as_numbers(frame, readers, self.site)
            tell(notes)
        return as_features(frame)

    def standardize(self, values: Floats) -> Floats:
        """The model's columns, on the model's scale."""
        with np.errstate(over="ignore"):
            x = np.subtract(values, self.location, order="C")
            x /= self.scale
        return np.clip(x, -self.farthest, self.farthest, out=x)

    def rows_of(self, cells: Floats) -> Rows:
        """Unlabelled rows on the model's scale, from the cells of its columns."""
        if self.coding is None:
            return Rows.unlabelled(self.standardize(cells), len(self.classes))
        with np.errstate(over="ignore"):
            rows = self.coding.rows(cells, len(self.classes))
        return replace(rows, x=np.clip(rows.x, -self.farthest, self.farthest))

    def cells_of(self, rows: Rows) -> Floats:
        """The reverse."""
        return self.location + self.scale * rows.x if self.coding is None else self.coding.cells(rows)

    def seen(self, rows: Rows) -> Bools:
        """(row, column): whether each cell of the model's columns is there."""
        return ~np.isnan(rows.x) if self.coding is None else self.coding.seen(rows)

    def hide(self, rows: Rows, cells: Bools) -> Rows:
        """The rows without these cells (row, column)."""
        if self.coding is None:
            return rows.hiding(cells, cells[:, :0])
        return rows.hiding(cells[:, self.coding.source], cells[:, self.coding.tabled])

    def withholding(self, rows: Rows, cells: Bools | None, names: list[str]) -> Rows:
        """The rows, knowing which of their gaps (row, named column) were made by `hide`."""
        if cells is None:
            return rows
        own = pd.DataFrame(cells, columns=names).reindex(columns=self.features, fill_value=False).to_numpy()
        return replace(rows, withheld=own if self.coding is None else own[:, self.coding.source])

    def log_slope(self, rows: Rows) -> Floats:
        """For each row, what its log density gains when it is written in the table's own units."""
        if self.coding is None:
            return np.asarray(self.seen(rows) @ -np.log(self.scale))
        return self.coding.log_slope(rows)

    def encode(self, table: Any, owner: str = "the model") -> tuple[Rows, pd.Index]:
        """A new table's standardised rows, and its index."""
        features = self.select(table, owner)
        check_left_out(self, table, features.values)
        return self.rows_of(features.values), features.index

    def rows(self, table: Any, y: Any = None) -> Rows:
        """A new table with its labels, if it has any."""
        rows, _ = self.encode(table)
        check_same_index(table, y, "y")
        return rows if y is None else replace(rows, y=encode_labels(y, self.classes, len(rows)))

    def frame(self, cells: Floats, index: pd.Index | None = None) -> pd.DataFrame:
        """The cells of the model's columns as the user would write them."""
        return _with_labels(pd.DataFrame(cells, index, self.features), self.described)

    def restore(self, rows: Rows) -> pd.DataFrame:
        """Rows as a table in the user's units, with any constant or total put back."""
        known = rows.x if self.coding is None else self.coding.cells(rows)
        cells = np.empty((len(known), len(self.columns)))
        cells[:, self.kept] = self.location + self.scale * known if self.coding is None else known
        cells[:, np.delete(np.arange(len(self.columns)), self.kept)] = (
            self.rebuild[0] + known @ self.rebuild[1:]
        )
        frame = pd.DataFrame(cells, columns=self.columns)
        if self.coding is not None:
            for name, column in self.rebuilt.items():
                if column.has_levels:  # such as the last of a set of 0/1 columns
                    frame[name] = column.values[column.nearest(frame[name].to_numpy())]
        frame = _with_labels(frame, self.described | self.rebuilt)
        return frame.drop(columns=[*self.left_out.keys() - self.implied]) if self.named else frame


def _with_labels(frame: pd.DataFrame, columns: dict[str, Column]) -> pd.DataFrame:
    for name, column in columns.items():
        if column.text is not None:
            frame[name] = column.text.cells(frame[name].to_numpy())
    return frame


def _listed(names: list[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {quoted(names, len(names))}"
