"""What the models of classes and features together have in common."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.graphs import Table
from latentzoo.inference.protocol import Chain, Classifying, Coords, EMStep, Parameters, Predictor, Variable
from latentzoo.models.parts.tables import table_variables
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.level_tables import LevelTables
from latentzoo.numerics.partitions import roughly_complete
from latentzoo.tables.layout import Layout
from latentzoo.tables.rows import Data, Rows

if TYPE_CHECKING:
    from latentzoo.numerics.fitting import Fitter


class GenerativeModel:
    """A model with a mixture form. It predicts through that, and leaves EM and Gibbs to its `fitter`."""

    prior: Any
    layout: Layout

    @property
    def table_dims(self) -> tuple[str, ...]:
        """What has a table of its own for each column of levels."""
        raise NotImplementedError

    @property
    def variables(self) -> dict[str, Variable]:
        raise NotImplementedError

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        raise NotImplementedError

    def graph(self, table: Table) -> Classifying | None:
        raise NotImplementedError

    @property
    def slots(self) -> Ints:
        """How many components each class can use."""
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def mixture(self, draws: Parameters) -> Mixture:
        """The draws in the common predictive form."""
        raise NotImplementedError

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        """For each thing that a row can belong to: its names, and which one owns each mixture component."""
        raise NotImplementedError

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        """A starting component for each row, numbered within its class."""
        raise NotImplementedError

    @property
    def fitter(self) -> "Fitter[Any]":
        """Imported on first use, since it loads Numba."""
        raise NotImplementedError

    @property
    def is_flat(self) -> bool:
        return isinstance(self.prior, str)

    @cached_property
    def alpha(self) -> Floats:
        """The Dirichlet weight of each class."""
        return np.zeros(len(self.slots)) + (0.0 if self.is_flat else self.prior.concentration)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        coords = self.coords([0] * len(self.slots), [""] * self.n_features)
        return {name: variable.shape(coords) for name, variable in self.variables.items()}

    @cached_property
    def tables(self) -> LevelTables:
        coords = self.coords([0] * len(self.slots), [])
        shape = tuple(len(coords[dim]) for dim in self.table_dims)
        return LevelTables(self.layout, shape, 0.0 if self.is_flat else self.prior.level_rows)

    @cached_property
    def table_variables(self) -> dict[str, Variable]:
        return table_variables(self.tables, self.table_dims)

    def predictor(self, draws: Parameters) -> Predictor:
        return self.mixture(draws).score

    def initial(self, data: Data, rng: np.random.Generator, method: str = "kmeans") -> Parameters:
        rows = roughly_complete(data.sample)
        return self.fitter.from_partition(rows, self.partition(rows, method, rng), rng)

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        return self.fitter.em_step(data, n_jobs)

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return self.fitter.chain(data, start, rng)

    def sweep_work(self, data: Data) -> float:
        return self.fitter.sweep_work(data)

    @property
    def has_modes(self) -> bool:
        return bool(self.slots.max() > 1)
