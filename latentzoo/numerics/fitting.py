"""What EM and Gibbs need of a generative model, and the E step that they all share."""

import numpy as np

from latentzoo.arrays import Ints
from latentzoo.errors import SingularFitError
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters, as_draws
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.statistics import Expectation, expectation
from latentzoo.numerics.structures import GenerativeStructure
from latentzoo.tables.rows import Data, Rows


class Fitter[M: GenerativeStructure]:
    """The arithmetic of one model."""

    def __init__(self, model: M) -> None:
        self.model = model

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        """Parameters that suit complete rows with known components."""
        raise NotImplementedError

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        """The M step. With `learn`, the hyperparameters move too."""
        raise NotImplementedError

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        raise NotImplementedError

    def sweep_work(self, data: Data) -> float:
        """A Gibbs sweep's rough cost in microseconds. A formula, so that no result depends on a clock."""
        raise NotImplementedError

    def expect(self, data: Data, parameters: Parameters, n_jobs: int | None) -> Expectation:
        """The E step."""
        return expectation(data, self.model.mixture(as_draws(parameters)).first(), n_jobs)

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            try:
                expected = self.expect(data, parameters, n_jobs)
                following = self.maximize(expected.statistics, parameters, learn)
            except np.linalg.LinAlgError:
                raise SingularFitError from None
            return expected.log_likelihood + penalty(self.model, parameters), following

        return step
