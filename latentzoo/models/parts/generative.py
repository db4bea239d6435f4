"""What the models of classes and features together have in common."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latentzoo.arrays import Ints
from latentzoo.inference.protocol import Chain, Classifying, EMStep, Parameters, Predictor, Table
from latentzoo.numerics.partitions import roughly_complete
from latentzoo.numerics.structures import GenerativeStructure
from latentzoo.tables.rows import Data, Rows

if TYPE_CHECKING:
    from latentzoo.numerics.fitting import Fitter


class GenerativeModel(GenerativeStructure):
    """A model with a mixture form. It predicts through that, and leaves EM and Gibbs to its `fitter`."""

    def graph(self, table: Table) -> Classifying | None:
        raise NotImplementedError

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        """For each thing that a row can belong to: its names, and which one owns each mixture component."""
        raise NotImplementedError

    def align_components(self, aligned: Parameters) -> Parameters:
        """From the draws of `idata_`, those in which each component of the mixture form stays one thing."""
        return aligned

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        """A starting component for each row, numbered within its class."""
        raise NotImplementedError

    @property
    def fitter(self) -> "Fitter[Any]":
        """Imported on first use, since it loads Numba."""
        raise NotImplementedError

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
