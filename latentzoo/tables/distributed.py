"""A training table in Dask partitions, which gives the same schema, sample and sums as it would in memory.

Only the labels, weights, groups, identifiers and a sample are ever gathered. Dask is imported on first use.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import InputError, quietly
from latentzoo.memory import available_bytes
from latentzoo.tables import screening
from latentzoo.tables.cells import Reading, outline, require_few_enough, without_codes
from latentzoo.tables.coding import Style
from latentzoo.tables.contents import may_identify
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import Declared
from latentzoo.tables.features import Features, any_frame, as_features, is_dask, take_rows
from latentzoo.tables.labels import check_same_index, encode_labels, read_weights
from latentzoo.tables.layout import Layout
from latentzoo.tables.rows import SAMPLE_SIZE, Additive, Rows, spread_over_classes
from latentzoo.tables.schema import Schema
from latentzoo.tables.screening import ColumnSums
from latentzoo.tables.text import as_numbers, count_cells
from latentzoo.tables.training import announce, labelled, learn_schema, oddities

_ROOM_TO_KEEP = 0.25  # the share of memory that the standardised rows may take, without a cluster
_MOST_COUNTED, _JUDGED_WHOLE = 20_000, 1000

type _Arrays = dict[str, Any]
"""`Rows.arrays`. Dask can tell the size of a dict, and so when to spill it."""


def import_dask() -> Any:
    """The `dask` package, or a refusal that says how to install it."""
    try:
        import dask
        import dask.array
        import dask.dataframe
    except ImportError:
        raise InputError("This needs Dask. Install it with: pip install 'latentzoo[dask]'") from None
    return dask


def is_array(table: Any) -> bool:
    """Asked of the type, since a DataFrame has its columns as attributes."""
    return hasattr(type(table), "chunks")


def partitions(table: Any) -> list[Any]:
    """A Dask array, DataFrame or Series as delayed blocks of whole rows."""
    # Not optimised, so that X and y share the work of reading the one source that they came from.
    if not is_array(table):
        return list(table.to_delayed(optimize_graph=False))
    whole_rows = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def task(function: Callable[..., Any], *parts: Any, **fixed: Any) -> Any:
    """`function(*parts, **fixed)`, delayed. Dask does not look inside `fixed`."""
    return import_dask().delayed(partial(function, **fixed), pure=False)(*parts)


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """The `Data` protocol over partitions. A partition that is lost is made again from its source."""

    parts: list[Any]
    sample: Rows
    total_weight: float
    is_complete: bool
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return self.sample.layout

    @property
    def n_classes(self) -> int:
        return self.sample.n_classes

    @property
    def n_features(self) -> int:
        return self.sample.n_features

    def add_up[T: Additive](self, function: Callable[[Rows], T], n_jobs: int | None = 1) -> T:
        """The sum over partitions, taken in their order, so that rounding does not depend on the cluster."""
        return self.add_each([function] * len(self.parts))

    def add_each[T: Additive](self, functions: Sequence[Callable[[Rows], T]]) -> T:
        """The same with a function for each partition."""
        shared = {"n_classes": self.n_classes, "layout": self.layout}
        tasks = [task(_apply, part, of=of, **shared) for part, of in zip(self.parts, functions, strict=True)]
        results: list[T] = _compute(tasks)
        return sum(results[1:], results[0])

    def in_memory(self) -> NoReturn:
        raise InputError(
            "This fit keeps something for every row, so it cannot run on a Dask collection. "
            'Use inference="em" with its default start and algorithm, or pass X.compute().'
        )


class Partitioned(NamedTuple):
    """A Dask array or DataFrame, with the other arguments of `fit`."""

    table: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


def read_partitioned(given: Partitioned, reading: Reading, style: Style) -> tuple[Schema, PartitionedRows]:
    """Parse and `code` it. Kinds and oddities are judged on the sample."""
    table, y, sample_weight, _ = given
    if table.ndim != 2:
        raise InputError(f"X must be a table with rows and columns, not of {table.ndim} dimensions.")
    require_few_enough(table)
    blocks, named = partitions(table), hasattr(table, "columns")

    def count(columns: list[int]) -> list[pd.DataFrame]:
        counts = _compute([task(_count, block, columns=columns) for block in blocks]) if columns else []
        return [pd.concat(parts).groupby(level=0, sort=False).sum() for parts in zip(*counts, strict=True)]

    # Some real rows, since Dask's types show neither the order of a category's levels nor a tick box.
    head = (
        table.partitions[0].compute()[:_JUDGED_WHOLE] if named else any_frame(np.empty((0, table.shape[1])))
    )
    cells = outline(head, named, reading, count)
    design = [j for j, name in enumerate(head) if may_identify(str(name)) or str(name) == cells.site]
    outlines = [task(_design, block, columns=design, weighted=sample_weight is not None) for block in blocks]
    if cells.readers:
        blocks = [task(_as_numbers, block, readers=cells.readers) for block in blocks]
    outlines, surveys, *pieces = import_dask().compute(
        outlines,
        [task(_survey, block, number=number) for number, block in enumerate(blocks)],
        *(partitions(column) if is_dask(column) else [] for column in given[1:]),
    )
    starts = np.cumsum([0, *(size for size, *_ in surveys)])
    labels, weights, groups = (
        _joined(own) if own else column for own, column in zip(pieces, given[1:], strict=True)
    )
    if starts[-1] <= _JUDGED_WHOLE:  # a short table is told from a survey by its own columns
        outlines = _compute([task(any_frame, block) for block in partitions(table)])
    skeleton = pd.concat(outlines, ignore_index=not named)
    # The partitions check that their indexes agree.
    bare = (each.to_numpy() if isinstance(each, pd.Series) else each for each in (weights, groups))
    ordered = (
        labels.set_axis(skeleton.index)
        if isinstance(labels, pd.Series) and len(labels) == len(skeleton)
        else labels
    )
    whole = Dataset.read(skeleton, ordered, *bare, declared=Declared.of(cells.site, reading.kinds))
    used = whole.weight > 0
    data = whole if used.all() else whole.take(used)

    columns = _beside(y, pieces[0], labels, starts), _beside(sample_weight, pieces[1], weights, starts)
    worth = whole.weight.max() / read_weights(weights, len(whole)).max()
    parts = [
        task(_read_part, *own, classes=data.classes, start=start, worth=worth)
        for *own, start, stop in zip(blocks, *columns, starts[:-1], starts[1:], strict=True)
        if used[start:stop].any()
    ]
    chosen = spread_over_classes(data.y, SAMPLE_SIZE)
    features = _gather(parts, chosen, np.unique(np.r_[0, np.cumsum(used)][starts]))

    seen, text = (np.sum([survey[at] for survey in surveys], axis=0) > 0 for at in (1, 2))
    if (seen & text).any():
        name = features.name(int((seen & text).argmax()))
        raise InputError(
            f"Column {name!r} holds numbers in some partitions and text in others. Give it one type."
        )
    few = data.take(chosen)
    cells = cells.with_rows(
        replace(features, not_numeric=np.flatnonzero(text).tolist()),
        few.positions,
        np.vstack([survey[3] for survey in surveys]),
    )
    if any(cells.codes.values()):
        features, parts = cells.features, [task(_without_codes, part, codes=cells.codes) for part in parts]
    origin, unit = screening.rough_units(features.values)
    judge = screening.can_judge_dependence(len(data), len(origin))
    tasks = [task(_moments, part, empty=~seen, origin=origin, unit=unit, judge=judge) for part in parts]
    sums, gaps = zip(*_compute(tasks), strict=True)
    screened = screening.choose_columns(cells, sum(sums[1:], sums[0]), origin, unit, True)
    schema = learn_schema(whole, cells, screened, labelled(few, features.values), style)
    schema = replace(schema, n_missing=int(np.sum(gaps, axis=0)[schema.kept].sum()))
    kept = features.values[:, schema.kept]

    sample = labelled(few, schema.rows_of(kept))
    standardised = [task(_standardise, part, schema=schema) for part in parts]
    if _has_cluster() or 8 * len(data) * (sample.n_features + 2) < _ROOM_TO_KEEP * available_bytes():
        standardised = list(import_dask().persist(*standardised))
    complete = not (schema.n_missing or schema.n_unlabelled)
    if schema.coding.changed and not schema.n_unlabelled:  # a coding makes gaps in x, and takes some away
        complete = not any(_compute([task(_has_gaps, part) for part in standardised]))
    rows = PartitionedRows(standardised, sample, float(data.weight.sum()), complete)
    return announce(schema, oddities(schema, replace(few, cells=cells), kept, style), style), rows


def _compute(tasks: list[Any]) -> list[Any]:
    return list(import_dask().compute(*tasks))


def _has_cluster() -> bool:
    """Its workers spill to disk what they cannot hold, which is far quicker to read than the source."""
    try:
        from distributed import get_client

        get_client()
    except (ImportError, ValueError):
        return False
    return True


def _joined(parts: Sequence[Any]) -> Any:
    return pd.concat(parts) if isinstance(parts[0], pd.Series | pd.DataFrame) else np.concatenate(parts)


def _beside(column: Any, parts: Sequence[Any], gathered: Any, starts: Ints) -> list[Any]:
    """The piece of a column that goes with each partition of X."""
    if [len(part) for part in parts] == np.diff(starts).tolist():
        return partitions(column)
    if gathered is None:
        return [None] * (len(starts) - 1)
    if isinstance(gathered, list | tuple):
        gathered = np.asarray(gathered, dtype=object)  # or NaN among words would become a word
    pieces = (take_rows(gathered, slice(start, stop)) for start, stop in pairwise(starts))
    return [import_dask().delayed(piece, pure=False, traverse=False) for piece in pieces]


def _gather(parts: list[Any], chosen: Ints, starts: Ints) -> Features:
    """The rows at these positions of the whole table."""
    wanted = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    tasks = [
        task(_take, part, rows=rows - start) for part, rows, start in zip(parts, wanted, starts, strict=False)
    ]
    tables: list[Features] = [part[0] for part in _compute(tasks)]
    index = tables[0].index.append([table.index for table in tables[1:]])
    return replace(tables[0], values=np.concatenate([table.values for table in tables]), index=index)


# The functions below run on the workers, each on one partition.

type _Part = tuple[Features, Ints, Floats]


def _count(block: Any, columns: list[int]) -> list[pd.DataFrame]:
    """Only so many different cells are kept, which is enough to tell free text from a category."""
    frame = any_frame(block)
    counts = [count_cells(frame.iloc[:, j]) for j in columns]
    return [each.nlargest(_MOST_COUNTED, "rows") if len(each) > _MOST_COUNTED else each for each in counts]


def _as_numbers(block: Any, readers: dict[int, Any]) -> Any:
    frame = as_numbers(any_frame(block), readers)[0]
    return frame if hasattr(block, "columns") else frame.to_numpy()


def _design(block: Any, columns: list[int], weighted: bool) -> pd.DataFrame:
    """What tells which rows are independent, and whether the weights are counts of distinct patterns."""
    frame = any_frame(block)
    own = frame.iloc[:, columns]
    own = own if any(frame.index.names) else own.reset_index(drop=True)
    if not weighted:
        return own
    # As a fraction, since whole numbers that each have one class would be taken for subjects.
    return own.assign(**{"(pattern)": pd.util.hash_pandas_object(frame, index=False).to_numpy(float) / 2**64})


def _without_codes(part: _Part, codes: dict[str, list[float]]) -> _Part:
    return without_codes(part[0], codes), part[1], part[2]


def _has_gaps(arrays: _Arrays) -> bool:
    return bool(np.isnan(arrays["x"]).any())


def _survey(block: Any, number: int) -> tuple[int, Bools, Bools, Floats]:
    """The number of rows, which columns hold a number, which hold text, and their least and greatest."""
    try:
        features = as_features(block)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    n_rows, n_columns = features.values.shape
    ends = np.array([end.reduce(features.values, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)])
    return n_rows, ~np.isnan(ends[0]), np.isin(np.arange(n_columns), features.not_numeric), ends


def _read_part(block: Any, y: Any, weights: Any, classes: Labels, start: int, worth: float) -> _Part:
    features, n_rows = as_features(block), len(block)
    check_same_index(block, y, "y")
    check_same_index(block, weights, "sample_weight")
    if features.names is None:
        features = replace(features, index=features.index + start)
    with quietly():
        part = features, encode_labels(y, classes, n_rows), worth * read_weights(weights, n_rows)
    return part if part[2].all() else _take(part, part[2] > 0)


def _take(part: _Part, rows: Any) -> _Part:
    features, numbers, weight = part
    return features.take(rows), numbers[rows], weight[rows]


def _moments(part: _Part, empty: Bools, origin: Floats, unit: Floats, judge: bool) -> tuple[ColumnSums, Ints]:
    """The sums that screen the columns, and each column's number of missing cells."""
    values, weight = part[0].values, part[2]
    filled = screening.without_empty(values, empty)
    return ColumnSums.of(filled, weight, origin, unit, judge), np.isnan(values).sum(axis=0)


def _standardise(part: _Part, schema: Schema) -> _Arrays:
    features, numbers, weight = part
    return replace(schema.rows_of(features.values[:, schema.kept]), y=numbers, weight=weight).grouped.arrays


def _apply[T](arrays: _Arrays, of: Callable[[Rows], T], n_classes: int, layout: Layout) -> T:
    # Arrays that came over the network may be read-only, and Numba would compile afresh for those.
    writable = {name: np.require(array, requirements=["C", "W"]) for name, array in arrays.items()}
    return of(Rows(**writable, n_classes=n_classes, layout=layout))
