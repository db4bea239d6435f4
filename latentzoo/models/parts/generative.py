"""What the generative models have in common: the map to the predictive form, and the E step."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import SingularFitError
from latentzoo.inference.protocol import EMStep, Parameters, Predictor, Variable, as_draws
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.statistics import expectation, roughly_complete
from latentzoo.tables.rows import Data, Rows


class GenerativeModel:
    """A model of classes and features together. It completes `inference.protocol.Model`."""

    prior: Any
    """None for maximum likelihood."""

    @property
    def variables(self) -> dict[str, Variable]:
        raise NotImplementedError

    @property
    def slots(self) -> Ints:
        """How many components each class can use."""
        raise NotImplementedError

    def align(self, draws: Parameters) -> Parameters:
        raise NotImplementedError

    def mixture(self, draws: Parameters) -> Mixture:
        """The draws in the common predictive form."""
        raise NotImplementedError

    def log_prior(self, parameters: Parameters) -> float:
        raise NotImplementedError

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        """The M step. With `learn`, the hyperparameters move too."""
        raise NotImplementedError

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        """A starting component for each row, numbered within its class."""
        raise NotImplementedError

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        """Parameters that suit complete rows with known components."""
        raise NotImplementedError

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        """For each thing that a row can belong to: its names, and which one owns each mixture component."""
        raise NotImplementedError

    def sweep_work(self, data: Data) -> float:
        """A Gibbs sweep's rough cost in microseconds. A formula, so that no result depends on a clock."""
        raise NotImplementedError

    def sweeps_per_draw(self, data: Data) -> int:
        """More where sweeps are cheap."""
        return int(np.clip(400 // self.sweep_work(data), 1, 6))

    def initial(self, data: Data, rng: np.random.Generator, method: str = "kmeans") -> Parameters:
        rows = roughly_complete(data.sample)
        return self.from_partition(rows, self.partition(rows, method, rng), rng)

    def predictor(self, draws: Parameters) -> Predictor:
        return self.mixture(draws).score

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            try:
                expected = expectation(data, self.mixture(as_draws(parameters)).first(), n_jobs)
                following = self.maximize(expected.statistics, parameters, learn)
            except np.linalg.LinAlgError:
                raise SingularFitError from None
            return expected.log_likelihood + self.penalty(parameters), following

        return step

    def penalty(self, parameters: Parameters) -> float:
        """What EM adds to the log likelihood: the log prior, with weights in softmax coordinates.

        In their own coordinates, sparse Dirichlet weights have a density without a maximum.
        """
        if self.prior is None:
            return 0.0
        simplexes = (parameters[name] for name, variable in self.variables.items() if variable.is_simplex)
        return self.log_prior(parameters) + sum(float(np.log(value).sum()) for value in simplexes)


def shares(counts: Floats, axis: int = -1) -> Floats:
    """Counts as proportions along an axis."""
    return np.asarray(counts / np.maximum(counts.sum(axis=axis, keepdims=True), 1e-300))
