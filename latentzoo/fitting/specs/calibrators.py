"""The calibrators, whose columns are another classifier's scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import metrics
from latentzoo.arguments import check_choice, check_fraction, is_auto
from latentzoo.errors import InputError
from latentzoo.fitting.run import ModelSpec
from latentzoo.fitting.scores import ScoreSchema, code_scores, read_scores
from latentzoo.fitting.setup import Setup
from latentzoo.inference.engines import ENGINES, Engine, Job
from latentzoo.inference.protocol import Parameters, Posterior, as_draws
from latentzoo.memory import require_memory
from latentzoo.models.coupling import AssignmentModel, CouplingPrior, MappingModel
from latentzoo.models.dirichlet import DirichletModel, DirichletPrior, class_support
from latentzoo.models.loglinear import STRUCTURES, LogLinearModel, LogLinearPrior
from latentzoo.numerics.calibration.codes import is_all_pairs, squash
from latentzoo.numerics.calibration.two_step import COUPLINGS, Coupler
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned
from latentzoo.tables.rows import Data, Rows
from latentzoo.tables.schema import Schema

_MOST_CLASSES_FOR_FULL = 15  # a sweep of the full map costs the sixth power of the number of classes
_CONCENTRATIONS_BELOW_ONE = np.geomspace(0.05, 1, 14)[:-1]
_MAPS = {
    "temperature": ("log(p + floor) / T", []),
    "vector": ("W log(p + floor) + b", ["W = I / T + diagonal"]),
    "full": ("W log(p + floor) + b", ["W = I / T + diagonal + off-diagonal"]),
}
_TASKS = {
    "mapping": "logistic(slope_b margin_b + intercept_b)",
    "assignment": "the beta scaling of task b's assignment value",
    "none": "task b's margin, squashed into (0, 1)",
}
_COUPLED = {
    "hastie_tibshirani": "sum_b n_b KL(r_b, sum(P over b's positive classes) / sum(P over b's classes))",
    "wu_lin_weng": "sum over pairs (r_jk P_k - r_kj P_j)^2",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratorSpec(ModelSpec):
    """A model of the class given some scores."""

    takes_scores = True
    takes_gaps = False

    scores: str
    classes: Any

    def read(self, data: Dataset) -> Dataset:
        return data if data.cells else read_scores(data, kind=self.scores, classes=self.classes)

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        assert isinstance(data, Dataset)
        return code_scores(self.read(data))


@storable("LogLinearSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class LogLinearSpec(CalibratorSpec):
    title = "LogLinearCalibrator"
    prior_type = LogLinearPrior

    structure: str = "auto"
    floor: float | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("structure", self.structure, ("auto", *STRUCTURES))
        check_choice("scores", self.scores, ("probability", "logit"))
        if not is_auto(self.floor):
            check_fraction("floor", self.floor)

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        n_classes, structure, prior = data.n_classes, self.structure, self.model_prior(schema)
        if is_auto(structure):
            structure = "full" if n_classes <= _MOST_CLASSES_FOR_FULL else "vector"
        if structure == "full":
            require_memory(
                80.0 * n_classes**4, f"A full map of {n_classes} classes", 'Use structure="vector".'
            )
        if not is_auto(self.floor):
            log_floor = float(np.log(float(self.floor)))
        else:
            # The marginal likelihood needs a proper prior, even where the fit itself will have none.
            judge = LogLinearModel(
                n_classes, structure, 0.0, LogLinearPrior() if isinstance(prior, str) else prior
            )
            log_floor = judge.with_best_floor(data, logits=self.scores == "logit").log_floor
        model = LogLinearModel(n_classes, structure, log_floor, prior)
        sizes = {"structure": structure, "floor": float(np.exp(log_floor))}
        return Setup(spec=self, schema=schema, model=model, sizes=sizes)

    def statement(self, model: LogLinearModel) -> tuple[str, list[str]]:
        logits, rest = _MAPS[model.structure]
        return f"Log-linear calibration, with a {model.structure} map.", [
            f"y ~ Categorical(softmax({logits}))",
            *rest,
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class MarginSpec(CalibratorSpec):
    """A calibrator of the margins of binary tasks."""

    code: Any

    def read(self, data: Dataset) -> Dataset:
        check_choice("scores", self.scores, ("auto", "margin", "probability"))
        kind = "task probability" if self.scores == "probability" else self.scores
        return data if data.cells else read_scores(data, kind=kind, classes=self.classes, code=self.code)


@storable("DirichletSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class DirichletSpec(MarginSpec):
    title = "DirichletCalibrator"
    prior_type = DirichletPrior

    @property
    def engines(self) -> Mapping[str, Engine]:
        return {**ENGINES, "moments": Engine("the method of moments", _by_moments)}

    @property
    def uses_prior(self) -> bool:
        return self.inference != "moments"

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        schema, rows = super().rows_to_fit(data)
        return schema, _as_support(rows.in_memory(), schema)

    def encode(self, schema: Schema, X: Any) -> tuple[Rows, pd.Index]:
        rows, index = super().encode(schema, X)
        return _as_support(rows, schema), index

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        return Setup(spec=self, schema=schema, model=DirichletModel(self.model_prior(schema)))

    def statement(self, model: DirichletModel) -> tuple[str, list[str]]:
        return "Dirichlet calibration of the margins of binary tasks (Gebel and Weihs 2008).", [
            "r_k = geometric mean of class k's side of its tasks' margins, squashed into (0, 1)",
            "r_k ~ Beta(alpha_k, beta_k)",
            "S_k = GammaQuantile(BetaCDF(r_k); m pi_k)",
            "y ~ Categorical(S / sum(S))",
        ]


@storable("CouplingSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class CouplingSpec(MarginSpec):
    title = "CouplingCalibrator"
    prior_type = CouplingPrior

    method: str
    coupling: str

    def __post_init__(self) -> None:
        check_choice("method", self.method, _TASKS)
        check_choice("coupling", self.coupling, COUPLINGS)
        super().__post_init__()
        if self.inference == "nuts" and self.why_no_graph:
            raise InputError(self.why_no_graph)

    @property
    def why_no_graph(self) -> str | None:
        """Under mapping, it has that of all the tasks' logistic regressions, along the dim `task`."""
        reason = f'method={self.method!r} has no PyMC model. For to_pymc or NUTS, use method="mapping".'
        return super().why_no_graph if self.method == "mapping" else reason

    @property
    def engines(self) -> Mapping[str, Engine]:
        if self.method == "mapping":
            return ENGINES
        estimate = Engine("a closed formula", _estimate)
        draw = estimate if self.method == "none" else Engine("exact draws", _draw_exactly)
        return {**ENGINES, "gibbs": draw, "em": estimate}

    @property
    def uses_prior(self) -> bool:
        return self.method != "none"

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        assert isinstance(schema, ScoreSchema)
        if self.coupling == "wu_lin_weng" and not is_all_pairs(schema.code):
            raise InputError(
                'coupling="wu_lin_weng" needs code="all_pairs". For other codes use "hastie_tibshirani".'
            )
        rows, prior = data.in_memory(), self.model_prior(schema)
        coupler = Coupler(schema.code, schema.tasks, rows.class_counts @ np.abs(schema.code), self.coupling)
        if self.method == "mapping":
            return Setup(spec=self, schema=schema, model=MappingModel.of(rows, coupler, prior))
        plain = AssignmentModel(coupler, None if schema.kind == "task probability" else schema.reach)
        return Setup(
            spec=self, schema=schema, model=plain if self.method == "none" else plain.scaled_to(rows, prior)
        )

    def statement(self, model: Any) -> tuple[str, list[str]]:
        summary = (
            "Calibrates each binary task, and finds the class probabilities that agree best with them all."
        )
        return summary, [f"r_b = {_TASKS[self.method]}", f"P = argmin {_COUPLED[self.coupling]}"]


def _as_support(margins: Rows, schema: Schema) -> Rows:
    assert isinstance(schema, ScoreSchema)
    return replace(margins, x=class_support(squash(margins.x, schema.reach), schema.code))


def _by_moments(job: Job) -> Posterior:
    estimates, rows = job.model.initial(job.table.data, job.rng), job.table.data.sample.labelled()
    given: dict[str, Any] = {"classes": np.arange(rows.n_classes), "sample_weight": rows.weight}

    def merit(candidate: Parameters) -> float:
        probability = job.model.predictor(candidate)(rows).probability[0].T
        return metrics.correctness(rows.y, probability, **given) * metrics.cal(rows.y, probability, **given)

    # The paper tries m = 1, 2, ..., and often stops at 1, so the search goes below that too.
    whole = np.unique(np.geomspace(1, max(2, 2 * rows.total_weight), 25).round())
    grid = np.r_[_CONCENTRATIONS_BELOW_ONE, whole]
    return Posterior(max((as_draws(estimates | {"concentration": m}) for m in grid), key=merit), 1)


def _estimate(job: Job) -> Posterior:
    return Posterior(as_draws(job.model.estimate()), 1, thin=1)


def _draw_exactly(job: Job) -> Posterior:
    chains, draws = job.settings.chains, job.settings.draws
    return Posterior(job.model.sample(chains * draws, job.rng), chains, thin=1)
