"""A table with its labels, weights and groups: checked once, and then shared by every fit and fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError, Notice
from latentzoo.tables.cells import Cells
from latentzoo.tables.copies import copy_groups, holds_counts
from latentzoo.tables.design import NOTHING, Declared, find_groups, find_sites, is_nested
from latentzoo.tables.features import any_frame, as_frame, as_rows, column_names, index_of
from latentzoo.tables.labels import check_same_index, encode_labels, read_groups, read_labels, read_weights
from latentzoo.tables.order import Order, declared_order, order_behind, ranking
from latentzoo.tables.rows import UNLABELLED, Unit
from latentzoo.tables.spellings import spelling_key
from latentzoo.tables.weights import as_worth


@dataclass(frozen=True, eq=False)
class Dataset:
    """Some rows of a user's table, with all that is known of them.

    Attributes:
        source: The whole table, as it was given.
        positions: Where these rows stand in it.
        index: Their names.
        classes: The labels, in their own order if they declare one, and otherwise sorted.
        y: Class numbers, or `UNLABELLED`.
        weight: How many times each row counts, which for sampling weights is less than was given.
        groups: Each row's group number, if there are groups.
        unit: What is independent, where there are no groups.
        target: The name of the labels.
        notices: What was done to the labels, and made of the weights and the identifiers.
        grouped_by: The column that gave the groups, if they were not given.
        sites: Each row's site number, if a model pools sites and the rows were not declared independent.
        cells: The rows as numbers, once a model has parsed them.
        is_part: Whether it came from another dataset, which has had the notices.
        order: The levels that the labels declare, if they are ordered.
    """

    source: Any
    positions: Ints
    index: pd.Index
    classes: Labels
    y: Ints
    weight: Floats
    groups: Ints | None
    unit: Unit
    target: Any
    notices: Sequence[Notice] = ()
    grouped_by: str | None = None
    sites: Ints | None = None
    cells: Cells | None = None
    is_part: bool = False
    order: Order = None

    @staticmethod
    def read(
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        declared: Declared = NOTHING,
        classes: Labels | None = None,
    ) -> "Dataset":
        """Check that the columns suit the table. With `classes`, it is for a fit, and may lack `y`.

        Without `groups`, a repeating identifier or the column of sites may give them.
        """
        table = as_rows(X)
        index = index_of(table)
        check_same_index(X, y, "y")
        check_same_index(X, sample_weight, "sample_weight")
        order = declared_order(y)
        if classes is None:
            known, numbers, notices = read_labels(y, len(index), order)
        else:
            known, notices = classes, []
            numbers = encode_labels([None] * len(index) if y is None else y, classes, len(index))
        weight, on_weights = as_worth(read_weights(sample_weight, len(index)), table, numbers)
        sites = None if groups is False else find_sites(table, declared.site)
        found = find_groups(table, numbers, sites, declared.kinds) if groups is None else None
        group = None if groups is None or groups is False else read_groups(X, index, groups)
        if found is not None:
            group, notices = found.numbers, [*notices, found.notice]
        used = (numbers != UNLABELLED) & (weight > 0)
        if classes is None and len(np.unique(numbers[used])) < 2:
            raise InputError("sample_weight leaves only one class. A classifier needs at least two classes.")
        if classes is None and group is not None and len(np.unique(group[used])) < 2:
            raise InputError("All labelled rows are in one group, so no group can be held out.")
        unit: Unit = "count" if holds_counts(table, numbers, weight) else "row" if groups is False else "auto"
        positions, target = np.arange(len(index)), getattr(y, "name", None)
        return Dataset(
            table, positions, index, known, numbers, weight, group, unit, target, [*notices, *on_weights],
            grouped_by=None if found is None else found.name, sites=None if sites is None else sites.numbers,
            order=order_behind(known, order),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.y)

    @property
    def table(self) -> Any:
        """These rows as the user gave them."""
        return _safe_indexing(self.source, self.positions) if self.is_part else self.source

    @property
    def ordered(self) -> bool:
        """Whether the labels declared an order, which `classes` then follow from the lowest."""
        return self.order is not None

    @property
    def labels(self) -> Any:
        """The user's labels, with None where there is none."""
        if self.ordered:
            return pd.Categorical.from_codes(self.y, pd.Index(self.classes), ordered=True)
        if len(set(map(spelling_key, self.classes))) < len(self.classes):  # or they would be merged again
            return pd.Categorical.from_codes(self.y, pd.Index(self.classes))
        labels, unknown = self.classes[self.y], self.y == UNLABELLED
        return np.where(unknown, None, labels.astype(object)) if unknown.any() else labels  # type: ignore[call-overload]

    @property
    def class_counts(self) -> Floats:
        known = self.y != UNLABELLED
        return np.bincount(self.y[known], self.weight[known], len(self.classes)).astype(float)

    @property
    def is_weighted(self) -> bool:
        return bool((self.weight != 1).any())

    @property
    def n_groups(self) -> int:
        return 0 if self.groups is None else len(np.unique(self.groups))

    @property
    def is_grouped_by_site(self) -> bool:
        """Whether the sites were taken for the groups, which the user's own folds may overrule."""
        if self.grouped_by is None or self.groups is None or self.sites is None:
            return False
        return np.array_equal(self.groups, self.sites)

    @property
    def design(self) -> dict[str, Any]:
        """The arguments of `fit` that give these weights and groups."""
        groups = False if self.groups is None and self.unit == "row" else self.groups
        return {"sample_weight": self.weight if self.is_weighted else None, "groups": groups}

    @property
    def scored(self) -> Ints:
        """The positions of the rows that have a label and some weight."""
        return np.flatnonzero((self.y != UNLABELLED) & (self.weight > 0))

    @cached_property
    def copies(self) -> Ints | None:
        """As `copy_groups`."""
        return copy_groups(self.table, self.y) if self.unit == "auto" else None

    def take(self, rows: Any) -> "Dataset":
        """The rows at these positions, which are not parsed again."""
        names = ("positions", "index", "y", "weight", "groups", "sites")
        taken = {name: values[rows] for name in names if (values := getattr(self, name)) is not None}
        return replace(self, **taken, cells=self.cells and self.cells.take(rows), is_part=True)

    def with_sites_whole(self) -> "Dataset":
        """With the sites as its groups, unless that would part a group."""
        if self.sites is None or len(np.unique(self.sites)) < 2:
            return self
        if self.groups is not None and (
            self.n_groups <= len(np.unique(self.sites)) or not is_nested(self.groups, self.sites)
        ):
            return self
        return replace(self, groups=self.sites)

    def renumbered(self) -> "Dataset":
        """The same rows, with `positions` that count only them."""
        return replace(self, source=self.table, positions=np.arange(len(self)))

    def with_table(self, table: Any) -> "Dataset":
        """The same rows with other columns, yet to be parsed."""
        return replace(self, source=table, positions=np.arange(len(self)), cells=None, is_part=False)

    def with_columns(self, names: list[str] | None) -> "Dataset":
        """Without any other named column. A table without names gets these."""
        if names is None:
            return self
        if (frame := as_frame(self.source)) is None:
            fits = np.shape(self.source)[1:] == (len(names),)
            return replace(self, source=any_frame(self.source).set_axis(names, axis=1)) if fits else self
        return replace(self, source=frame.loc[:, np.isin(column_names(frame), names)], cells=None)

    def with_classes(self, classes: Labels) -> "Dataset":
        """The same labels, numbered among these classes."""
        if np.array_equal(classes, self.classes):
            return self
        y = encode_labels(self.labels, classes, len(self))
        return replace(self, classes=classes, y=y, order=order_behind(classes, self.order))

    def among(self, classes: Labels) -> "Dataset":
        """`with_classes`, once they are put in the labels' order or else sorted."""
        return self.with_classes(classes[ranking(classes, self.order)])

    def with_own_classes(self) -> "Dataset":
        """Without the classes that these rows lack."""
        return self.with_classes(self.classes[self.class_counts > 0])
