"""The checked, standardised rows that models are fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.parallel import parallel_map
from latentzoo.tables.copies import copy_groups
from latentzoo.tables.layout import PLAIN, UNSEEN, Layout

UNLABELLED = -1
SAMPLE_SIZE = 20_000
_CHUNK_ROWS = 25_000
_NO_LEVELS = np.empty((0, 0), np.int64)

type Unit = Literal["auto", "row", "count"]
"""What is independent: each row unless some are copies; each row; or each case in a table of counts."""


class Additive(Protocol):
    def __add__(self, other: Any, /) -> Self: ...


class Data(Protocol):
    """Rows in memory or spread over a cluster. A model only ever adds things up over them."""

    @property
    def n_classes(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def total_weight(self) -> float: ...

    @property
    def is_complete(self) -> bool:
        """Whether every row has its label and all its cells of `x`."""

    @property
    def layout(self) -> Layout: ...

    @property
    def cache(self) -> dict[str, Any]:
        """Where a model keeps a sum over these rows that it will need again."""

    @property
    def sample(self) -> "Rows":
        """Enough rows, in memory, to scale priors, choose sizes and start from."""

    def add_up[T: Additive](self, function: Callable[["Rows"], T], n_jobs: int | None = 1) -> T:
        """The sum of `function` over the parts, each of them `grouped`."""

    def in_memory(self) -> "Rows":
        """All the rows, for the engines that keep a latent variable per row."""


@dataclass(frozen=True, eq=False)
class Rows:
    """All that is known of some rows. Models are fitted to this record, and predictors take it.

    Attributes:
        x: The numeric cells (row, feature), with NaN for a missing one.
        y: Class numbers, or `UNLABELLED`.
        weight: How many times each row counts.
        n_classes: The number of classes, which these rows need not all show.
        levels: The cells (row, table) of the columns that have tables, as level numbers or `UNSEEN`.
        layout: What `x` and `levels` stand for.
        groups: Each row's group number, if there are groups.
        unit: What is independent, where there are no groups.
        evidence: For a pool, what its members say of each row (row, member, class).
        withheld: The cells of `x`, and then of `levels`, that were recorded and are not known to the model.
            Their absence says nothing.
        has_new_level: The rows in which that is so because of a level that training did not have.
        cells: The cells as they were given: for a formula, or where a number is between a scale's levels.
    """

    x: Floats
    y: Ints
    weight: Floats
    n_classes: int
    _: KW_ONLY
    levels: Ints = field(default_factory=lambda: _NO_LEVELS)
    layout: Layout = PLAIN
    groups: Ints | None = None
    unit: Unit = "auto"
    evidence: Floats | None = None
    withheld: Bools | None = None
    cells: Floats | None = None
    has_new_level: Bools | None = None

    def __post_init__(self) -> None:
        if not self.levels.shape[1]:
            object.__setattr__(self, "levels", np.empty((len(self.y), 0), np.int64))

    @staticmethod
    def unlabelled(x: Floats, n_classes: int) -> "Rows":
        """Rows to be classified."""
        return Rows(x, np.full(len(x), UNLABELLED), np.ones(len(x)), n_classes)

    @property
    def arrays(self) -> dict[str, Any]:
        """Every field that has an entry for each row."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return int(self.x.shape[1])

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def positions(self) -> Ints:
        """`levels` as the kernels take them."""
        return self.layout.positions(self.levels)

    def hiding(self, x: Bools, levels: Bools) -> "Rows":
        """The same rows, with these cells missing."""
        withheld = np.c_[x, levels] & ~self.unrecorded
        withheld |= False if self.withheld is None else self.withheld
        return replace(
            self,
            x=np.where(x, np.nan, self.x),
            levels=np.where(levels, UNSEEN, self.levels),
            withheld=withheld,
        )

    @property
    def unrecorded(self) -> Bools:
        """The cells of `x`, and then of `levels`, that were missing from the table itself."""
        gaps: Bools = np.c_[np.isnan(self.x), self.levels == UNSEEN]
        return gaps if self.withheld is None else gaps & ~self.withheld

    @property
    def with_new_level(self) -> Bools:
        """`has_new_level` for each row."""
        return np.zeros(len(self), bool) if self.has_new_level is None else self.has_new_level

    @cached_property
    def n_complete(self) -> int:
        """The number of rows with no missing cell in `x`."""
        return int((~np.isnan(self.x).any(axis=1)).sum())

    @cached_property
    def is_complete(self) -> bool:
        return self.n_complete == len(self) and not (self.y == UNLABELLED).any()

    @cached_property
    def cache(self) -> dict[str, Any]:
        return {}

    @property
    def is_wide(self) -> bool:
        return len(self) < self.n_features

    def sums(self, group: Ints, n_groups: int, power: int = 1) -> tuple[Floats, Floats]:
        """Each group's weight, and its weighted sum of `x` to some power."""
        members = csr_array((self.weight, (group, np.arange(len(self)))), (n_groups, len(self)))
        return members.sum(axis=1), members @ self.x**power

    @property
    def class_counts(self) -> Floats:
        known = self.y != UNLABELLED
        return np.bincount(self.y[known], self.weight[known], self.n_classes).astype(float)

    @property
    def sample(self) -> "Rows":
        return self if len(self) <= SAMPLE_SIZE else self._sample

    @cached_property
    def _sample(self) -> "Rows":
        return self.take(spread_over_classes(self.y, SAMPLE_SIZE))

    @cached_property
    def copies(self) -> Ints | None:
        """As `copy_groups`."""
        return copy_groups(np.c_[self.x, self.levels], self.y) if self.unit == "auto" else None

    def take(self, which: Any) -> "Rows":
        """The rows at these positions."""
        return replace(self, **{name: values[which] for name, values in self.arrays.items()})

    def labelled(self) -> "Rows":
        """Those that have a label."""
        return self.take(self.y != UNLABELLED)

    def repeated(self) -> "Rows":
        """A row of weight 3 as three rows of weight 1, and one of 2.4 as three of 0.8."""
        spread = self.take(np.repeat(np.arange(len(self)), np.ceil(self.weight).astype(int)))
        return replace(spread, weight=spread.weight / np.ceil(spread.weight))

    def in_memory(self) -> "Rows":
        return self

    @cached_property
    def grouped(self) -> "Rows":
        """The same rows, complete ones first, then by class and by pattern of missing cells."""
        missing = np.isnan(self.x)
        keys = np.packbits(missing, axis=1).T if missing.any() else ()
        return self.take(np.lexsort((*keys, self.y, missing.any(axis=1))))

    def add_up[T: Additive](self, function: Callable[["Rows"], T], n_jobs: int | None = 1) -> T:
        if len(self) <= _CHUNK_ROWS:
            return function(self.grouped)
        first, *rest = parallel_map(function, self._chunks, n_jobs)
        return sum(rest, first)

    @cached_property
    def _chunks(self) -> list["Rows"]:
        # They do not depend on n_jobs, so neither does the rounding.
        return [self.grouped.take(slice(i, i + _CHUNK_ROWS)) for i in range(0, len(self), _CHUNK_ROWS)]


def spread_over_classes(y: Ints, size: int) -> Ints:
    """Positions of about `size` rows, in proportion to the classes, and leaving no class out."""
    if len(y) <= size:
        return np.arange(len(y))
    # A fixed shuffle: every k-th row would follow any period in the table's order.
    order = np.random.default_rng(0).permutation(len(y))
    chosen = []
    for label in np.unique(y):
        members = order[y[order] == label]
        chosen.append(members[: max(size // 200, 2, round(size * len(members) / len(y)))])
    return np.sort(np.concatenate(chosen))


def sparing_small_classes(y: Ints, size: int) -> Ints:
    """Positions of about `size` rows. The largest classes are cut to one size, and the others kept whole."""
    order = np.random.default_rng(0).permutation(len(y))
    rank = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
    return np.asarray(np.sort(order[rank <= np.sort(rank)[:size][-1]]))


def patterns(x: Floats) -> Iterator[tuple[Bools, Ints]]:
    """For each pattern of missing cells: which columns are seen, and which rows have it."""
    seen = ~np.isnan(x)
    if seen.all():
        yield seen[0], np.arange(len(x))
        return
    # Rows of bits sort several times faster than rows of booleans.
    _, first, kind = np.unique(np.packbits(seen, axis=1), axis=0, return_index=True, return_inverse=True)
    members = np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[:-1])
    yield from zip(seen[first], members, strict=True)
