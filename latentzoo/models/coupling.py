"""Two-step calibration: each binary task on its own, and then a coupling of their probabilities.

Mapping is a logistic regression on the margin s, for the rows of task b's classes:

    side_b ~ Bernoulli(logistic(slope_b s_b / unit_b + intercept_b))
    slope_b ~ Normal(2, slope_sd)        intercept_b ~ Normal(0, intercept_sd)

`unit_b` is the root mean square of the task's margins, so their scale does not matter.

The method of assignment values has no PyMC graph. It squashes each margin into a proportion, and beta
scaling moves the proportions on each side of one half so that their mean is that side's correctness:

    right rows on a side ~ Binomial(rows on that side, correctness)        correctness ~ Beta(c, c)

That posterior is a Beta, so it is drawn exactly. The Beta fitted to the proportions is held fixed.
A task of n rows has its probabilities kept c / (n + 2 c) away from 0 and 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, log_expit

from latentzoo.arrays import Floats
from latentzoo.inference.curvature import SmoothModel
from latentzoo.inference.graphs import weigh
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Predictor, Table, Variable
from latentzoo.inference.smooth import State
from latentzoo.numerics.calibration.beta_scaling import BetaScaling
from latentzoo.numerics.calibration.codes import squash
from latentzoo.numerics.calibration.mapping_density import TaskDensity
from latentzoo.numerics.calibration.two_step import Coupler
from latentzoo.numerics.densities import Normal
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

_SLOPE = 2.0  # a typical margin starts as a probability of 0.88


@storable("CouplingPrior")
@dataclass(frozen=True)
class CouplingPrior(PriorSettings):
    """The prior of each binary task.

    Attributes:
        slope_sd: For mapping, the standard deviation of the slope about 2, on margins of unit size.
        intercept_sd: For mapping, that of the intercept about 0.
        correctness_count: For assignment values, the right and the wrong rows imagined on each side.
    """

    slope_sd: float = 2.0
    intercept_sd: float = 1.5
    correctness_count: float = 1.0

    strength: ClassVar = {"slope_sd": -0.5, "intercept_sd": -0.5, "correctness_count": 1}


@storable("MappingModel")
@dataclass(frozen=True, eq=False)
class MappingModel(SmoothModel):
    """The model of rows of margins."""

    coupler: Coupler
    unit: Floats
    prior: CouplingPrior | Flat

    def graph(self, table: Table) -> None:
        import pymc as pm

        assert isinstance(self.prior, CouplingPrior)
        rows = table.data.in_memory()
        sides = self.coupler.sides(rows.y)
        row, task = np.nonzero(sides)  # a trial is one row in one task
        pm.modelcontext(None).add_coord("trial", range(len(row)))
        margin = pm.Data("margin", (rows.x / self.unit)[row, task], dims="trial")

        slope = pm.Normal("slope", _SLOPE, np.float64(self.prior.slope_sd), dims="task")
        intercept = pm.Normal("intercept", 0, np.float64(self.prior.intercept_sd), dims="task")
        logit, positive = slope[task] * margin + intercept[task], (sides[row, task] > 0).astype(int)
        side = pm.Bernoulli("side", logit_p=logit, observed=positive, dims="trial")
        weigh("side_weights", side, rows.weight[row])

    # The same model in NumPy, for EM, Gibbs and prediction.

    @staticmethod
    def of(rows: Rows, coupler: Coupler, prior: CouplingPrior | Flat) -> "MappingModel":
        """The model with each task's unit taken from these rows."""
        weight = np.abs(coupler.sides(rows.y)) * rows.weight[:, None]
        squares = (weight * rows.x**2).sum(axis=0) / np.maximum(weight.sum(axis=0), 1e-300)
        return MappingModel(coupler, np.sqrt(np.where(squares > 0, squares, 1.0)), prior)

    @property
    def variables(self) -> dict[str, Variable]:
        return {"slope": Variable(("task",)), "intercept": Variable(("task",))}

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return {"task": self.coupler.tasks}

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        assert isinstance(self.prior, CouplingPrior)
        yield "slope", Normal(_SLOPE, self.prior.slope_sd)
        yield "intercept", Normal(0, self.prior.intercept_sd)

    def log_likelihood(self, draws: Parameters, rows: Rows) -> Floats:
        """(draw, row): the sum over the row's tasks."""
        total = np.zeros((len(draws["slope"]), len(rows)))
        for b, side in enumerate(self.coupler.sides(rows.y).T):
            logit = draws["slope"][:, b, None] * rows.x[:, b] / self.unit[b] + draws["intercept"][:, b, None]
            total += np.abs(side) * log_expit(side * logit)
        return total

    def predictor(self, draws: Parameters) -> Predictor:
        slope, intercept = draws["slope"][:, None] / self.unit, draws["intercept"][:, None]
        return self.coupler.predictor(lambda x: expit(slope * x + intercept), len(slope))

    def densities(self, data: Data, sampling: bool) -> list[TaskDensity]:
        rows, prior, tasks = data.in_memory(), self.prior, []
        precision = (
            np.zeros(2) if isinstance(prior, str) else np.r_[prior.slope_sd, prior.intercept_sd] ** -2.0
        )
        for margin, side in zip((rows.x / self.unit).T, self.coupler.sides(rows.y).T, strict=True):
            design = np.column_stack([margin * side, side])[side != 0]
            tasks.append(TaskDensity(design, rows.weight[side != 0], np.array([_SLOPE, 0.0]), precision))
        return tasks

    def pack(self, parameters: Parameters) -> list[State]:
        return [State(point) for point in np.column_stack([parameters["slope"], parameters["intercept"]])]

    def unpack(self, states: list[State]) -> Parameters:
        slope, intercept = np.array([state.point for state in states]).T
        return {"slope": slope, "intercept": intercept}


@storable("AssignmentModel")
@dataclass(frozen=True, eq=False)
class AssignmentModel:
    """The scaling of each task. With `scalings=None` the proportions are coupled as they are."""

    coupler: Coupler
    reach: Floats | None
    """Each task's largest margin, or None if the scores came as probabilities and need no squashing."""
    scalings: list[BetaScaling] | None = None
    prior: CouplingPrior | Flat = "flat"

    def scaled_to(self, rows: Rows, prior: CouplingPrior | Flat) -> "AssignmentModel":
        """The same model with beta scaling learnt on these rows."""
        scalings = []
        for proportion, side in zip(self._proportions(rows.x).T, self.coupler.sides(rows.y).T, strict=True):
            used = side != 0
            scalings.append(
                BetaScaling.fit(_both_sides(proportion[used]), (side[used] + 1) // 2, rows.weight[used])
            )
        return AssignmentModel(self.coupler, self.reach, scalings, prior)

    @property
    def variables(self) -> dict[str, Variable]:
        return {"correctness": Variable(("task", "side"))}

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return {"task": self.coupler.tasks, "side": ["negative", "positive"]}

    def estimate(self) -> Parameters:
        """The posterior mean, or the observed shares under a flat prior. NaN without scaling."""
        if self.scalings is None:
            return {"correctness": np.full((len(self.coupler.tasks), 2), np.nan)}
        if isinstance(self.prior, str):
            return {"correctness": np.array([scaling.correctness for scaling in self.scalings])}
        right, wrong = self._posterior()
        return {"correctness": right / (right + wrong)}

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        right, wrong = self._posterior()
        return {"correctness": rng.beta(right, wrong, (n_draws, *right.shape))}

    def predictor(self, draws: Parameters) -> Predictor:
        correctness = draws["correctness"]

        def task_probability(x: Floats) -> Floats:
            proportions = self._proportions(x)
            if self.scalings is None:
                return proportions[None]
            scaled = [
                scaling.apply(_both_sides(proportions[:, b]), correctness[:, b])[..., 1]
                for b, scaling in enumerate(self.scalings)
            ]
            # Beta scaling can claim certainty, which no number of rows can vouch for.
            doubt = np.array([self._imagined / (s.count.sum() + 2 * self._imagined) for s in self.scalings])
            return np.asarray(doubt + (1 - 2 * doubt) * np.stack(scaled, axis=-1))

        return self.coupler.predictor(task_probability, len(correctness))

    @property
    def _imagined(self) -> float:
        return 0.0 if isinstance(self.prior, str) else self.prior.correctness_count

    def _proportions(self, margins: Floats) -> Floats:
        return np.clip((margins + 1) / 2, 0, 1) if self.reach is None else squash(margins, self.reach)

    def _posterior(self) -> tuple[Floats, Floats]:
        count = np.array([scaling.count for scaling in self.scalings or []])
        hits = np.array([scaling.hits for scaling in self.scalings or []])
        return hits + self._imagined, count - hits + self._imagined


def _both_sides(proportion: Floats) -> Floats:
    return np.column_stack([1 - proportion, proportion])
