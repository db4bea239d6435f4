"""What the models of the classes and the features together share: starts, sizes and room."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from latentzoo.arguments import check_choice
from latentzoo.errors import InputError
from latentzoo.fitting.run import ModelSpec
from latentzoo.fitting.search import QuickFit, Sizes, SizeSearch
from latentzoo.inference.protocol import Parameters, Start, as_draws
from latentzoo.memory import require_memory
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.numerics.partitions import roughly_complete
from latentzoo.numerics.statistics import class_statistics
from latentzoo.parallel import progress
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned
from latentzoo.tables.rows import UNLABELLED, Data, Rows
from latentzoo.tables.schema import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class GenerativeSpec(ModelSpec):
    """A `GenerativeModel`."""

    takes_dask = True
    rough: ClassVar = {"chains": 3, "draws": 7, "tune": 5, "thin": 2}

    init: Any = "kmeans"
    select_by: str = "log_loss"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.init, str):
            check_choice("init", self.init, ("kmeans", "random"))
        check_choice("select_by", self.select_by, ("log_loss", "accuracy"))

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        schema, rows = super().rows_to_fit(data)
        if isinstance(data, Partitioned) and rows.is_complete:
            class_statistics(rows)  # now, or each chain would make this pass over the partitions for itself
        return schema, rows

    def start(self, model: Any, data: Data) -> Start:
        if isinstance(self.init, str):
            return lambda rng: model.initial(data, rng, self.init)
        rows, partition = data.in_memory(), np.asarray(self.init)
        if partition.shape != (len(rows),) or partition.dtype.kind not in "iu":
            raise InputError(
                f'init must be "kmeans", "random", or a component number for each of {len(rows)} rows.'
            )
        complete, partition = roughly_complete(rows), partition[rows.y != UNLABELLED]
        if (partition < 0).any() or (partition >= model.slots[complete.y]).any():
            raise InputError("init must number the components from 0 to n_components - 1.")
        return lambda rng: model.fitter.from_partition(complete, partition.astype(np.int64), rng)

    def merit(self, model: Any, data: Data) -> Callable[[Parameters], float] | None:
        def accuracy(parameters: Parameters) -> float:
            rows = data.sample
            guess = model.predictor(as_draws(parameters))(rows).probability[0].argmax(axis=0)
            return float(rows.weight @ (guess == rows.y))

        return accuracy if self.select_by == "accuracy" else None

    def choose_sizes(
        self,
        data: Data,
        build: Callable[[Rows, Sizes], GenerativeModel],
        fit: QuickFit,
        explore: Callable[[SizeSearch], object],
        most_density: float | None,
    ) -> tuple[Sizes, pd.DataFrame]:
        """Let `explore` try sizes by cross-validation, and then choose as `SizeSearch.choose` does."""
        if not isinstance(self.init, str):
            raise InputError(
                "A starting partition in init needs every size given as a number, not as 'auto'."
            )
        with progress("Choosing sizes", None, self.progressbar) as bar:
            search = SizeSearch(build, fit, data, select_by=self.select_by, n_jobs=self.n_jobs, bar=bar)
            explore(search)
        return search.choose(most_density)


def require_room(data: Data, has_matrices: bool, **sizes: Any) -> None:
    """Refuse a model whose matrices, one for each class and component, cannot be held.

    Without them, a complete table in memory takes only as much room as its rows.
    """
    given = {name: int(size) for name, size in sizes.items() if isinstance(size, Integral)}
    n_cells = data.n_classes * given.get("n_components", 1)
    side = data.n_features + given.get("n_factors", 0)
    depth = min(side, len(data)) if isinstance(data, Rows) and data.is_complete and not has_matrices else side
    require_memory(
        48.0 * n_cells * side * depth + 8.0 * n_cells**2,
        f"A model of {data.n_features:,} features" + "".join(f", {k}={v:,}" for k, v in given.items()),
        f"Lower {' or '.join(given)}, or select fewer features." if given else "Select fewer features first.",
    )
