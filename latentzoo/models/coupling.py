"""Mapping: a logistic regression on the margin, for each binary task on its own.

    side_b ~ Bernoulli(logistic(slope_b s_b / unit_b + intercept_b))      for the rows of task b's classes
    slope_b ~ Normal(2, slope_sd)        intercept_b ~ Normal(0, intercept_sd)

`unit_b` is the root mean square of the task's margins, so their scale does not matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Predictor, Variable, View
from latentzoo.numerics.calibration.curvature import StudentProposal, accepts, climb, newton_direction
from latentzoo.numerics.calibration.two_step import Coupler, CouplingPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

_PRIOR_MEAN = np.array([2.0, 0.0])  # a typical margin starts as a probability of 0.88
_MODE_ITERATIONS = 12


@storable("MappingModel")
@dataclass(frozen=True, eq=False)
class MappingModel:
    """The model of rows of margins. A `prior` of None is flat."""

    coupler: Coupler
    unit: Floats
    prior: CouplingPrior | None

    @staticmethod
    def of(rows: Rows, coupler: Coupler, prior: CouplingPrior | None) -> "MappingModel":
        """The model with each task's unit taken from these rows."""
        weight = np.abs(coupler.sides(rows.y)) * rows.weight[:, None]
        squares = (weight * rows.x**2).sum(axis=0) / np.maximum(weight.sum(axis=0), 1e-300)
        return MappingModel(coupler, np.sqrt(np.where(squares > 0, squares, 1.0)), prior)

    @property
    def variables(self) -> dict[str, Variable]:
        return {"slope": Variable(("task",)), "intercept": Variable(("task",))}

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return {"task": self.coupler.tasks}

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: View) -> Any:
        import pymc as pm

        rows = data.in_memory()
        sides = self.coupler.sides(rows.y)
        row, task = np.nonzero(sides)
        with pm.Model(coords=coords | {"trial": range(len(row))}) as graph:
            margin = pm.Data("margin", (rows.x / self.unit)[row, task], dims="trial")
            slope = pm.Normal("slope", _PRIOR_MEAN[0], self._prior_sd[0], dims="task")
            intercept = pm.Normal("intercept", _PRIOR_MEAN[1], self._prior_sd[1], dims="task")
            logit, positive = slope[task] * margin + intercept[task], (sides[row, task] > 0).astype(int)
            if (rows.weight == 1).all():
                pm.Bernoulli("side", logit_p=logit, observed=positive, dims="trial")
            else:
                pm.Potential("side", rows.weight[row] * pm.logp(pm.Bernoulli.dist(logit_p=logit), positive))
        return graph

    def log_prior(self, parameters: Parameters) -> float:
        if self.prior is None:
            return 0.0
        return float(stats.norm.logpdf(_pack(parameters), _PRIOR_MEAN, self._prior_sd).sum())

    def log_likelihood(self, draws: Parameters, rows: Rows) -> Floats:
        """(draw, row): the sum over the row's tasks."""
        total = np.zeros((len(draws["slope"]), len(rows)))
        for b, side in enumerate(self.coupler.sides(rows.y).T):
            logit = draws["slope"][:, b, None] * rows.x[:, b] / self.unit[b] + draws["intercept"][:, b, None]
            total += np.abs(side) * log_expit(side * logit)
        return total

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        return _unpack(np.tile(_PRIOR_MEAN, (len(self.unit), 1)))

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """There is no latent variable, so a step is a Newton step for each task."""
        tasks = self._tasks(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            pairs = list(zip(tasks, _pack(parameters), strict=True))
            following = np.array([task.newton_step(point) for task, point in pairs])
            likelihood = sum(task.log_likelihood(point) for task, point in pairs)
            return likelihood + self.log_prior(parameters), _unpack(following)

        return step

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return _MappingChain(self._tasks(data), _pack(start), rng)

    def sweeps_per_draw(self, data: Data) -> int:
        return 1

    def predictor(self, draws: Parameters) -> Predictor:
        slope, intercept = draws["slope"][:, None] / self.unit, draws["intercept"][:, None]
        return self.coupler.predictor(lambda x: expit(slope * x + intercept), len(slope))

    def align(self, draws: Parameters) -> Parameters:
        return draws

    @cached_property
    def _prior_sd(self) -> Floats:
        return (
            np.full(2, np.inf) if self.prior is None else np.r_[self.prior.slope_sd, self.prior.intercept_sd]
        )

    def _tasks(self, data: Data) -> list["_Task"]:
        rows, tasks = data.in_memory(), []
        for margin, side in zip((rows.x / self.unit).T, self.coupler.sides(rows.y).T, strict=True):
            design = np.column_stack([margin * side, side])[side != 0]
            tasks.append(_Task(design, rows.weight[side != 0], self._prior_sd**-2.0))
        return tasks


@dataclass(frozen=True, eq=False)
class _Task:
    """One regression, with the sign of each row's side folded into its design."""

    design: Floats
    weight: Floats
    precision: Floats

    def log_likelihood(self, point: Floats) -> float:
        return float(self.weight @ log_expit(self.design @ point))

    def height(self, point: Floats) -> float:
        return self.log_likelihood(point) - float(self.precision @ (point - _PRIOR_MEAN) ** 2) / 2

    def information(self, point: Floats) -> Floats:
        right = expit(self.design @ point)
        return np.asarray(
            (self.design.T * self.weight * right * (1 - right)) @ self.design + np.diag(self.precision)
        )

    def newton_step(self, point: Floats) -> Floats:
        gradient = (self.weight * expit(-self.design @ point)) @ self.design
        direction = newton_direction(
            self.information(point), gradient - self.precision * (point - _PRIOR_MEAN)
        )
        return climb(self.height, point, self.height(point), direction)

    def proposal(self) -> StudentProposal:
        mode = _PRIOR_MEAN
        for _ in range(_MODE_ITERATIONS):
            previous, mode = mode, self.newton_step(mode)
            if np.abs(mode - previous).max() < 1e-2:
                break
        return StudentProposal(mode, np.linalg.cholesky(self.information(mode)))


class _MappingChain:
    """Each task is a block, with independent proposals from the curvature at its mode."""

    def __init__(self, tasks: list[_Task], points: Floats, rng: np.random.Generator) -> None:
        self.tasks, self.points, self.rng = tasks, points, rng
        self.proposals = [task.proposal() for task in tasks]
        self.ratios = [self._log_ratio(b, point) for b, point in enumerate(points)]

    def advance(self, sweeps: int) -> None:
        for _ in range(sweeps):
            for b, proposal in enumerate(self.proposals):
                point = proposal.draw(self.rng)
                ratio = self._log_ratio(b, point)
                if accepts(ratio - self.ratios[b], self.rng):
                    self.points[b], self.ratios[b] = point, ratio

    def parameters(self) -> Parameters:
        return _unpack(self.points)

    def _log_ratio(self, b: int, point: Floats) -> float:
        return self.tasks[b].height(point) - self.proposals[b].log_density(point)


def _pack(parameters: Parameters) -> Floats:
    return np.column_stack([parameters["slope"], parameters["intercept"]])


def _unpack(points: Floats) -> Parameters:
    return {"slope": points[:, 0], "intercept": points[:, 1]}
