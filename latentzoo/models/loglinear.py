"""Log-linear calibration (Kull and others 2019) under a hierarchical prior.

    z = log(p + floor)                             p is the classifier's vector of probabilities
    y ~ Categorical(softmax(W z + b))
    W = I / T + D + O                              D is diagonal, and O has a zero diagonal
    log T ~ Normal(0, temperature_sd)
    b = intercept_scale * Normal(0, 1)             and likewise D and O, each with a scale of its own
    each scale ~ HalfNormal

The map is centred on temperature scaling, and that on no change. A scale near zero switches its part off.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from latentzoo.arrays import Bools, Floats
from latentzoo.inference.curvature import SmoothModel
from latentzoo.inference.graphs import weigh
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Predictor, Scores, Table, Variable
from latentzoo.inference.smooth import State, find_mode, log_evidence
from latentzoo.numerics.calibration.loglinear_density import LogLinearDensity
from latentzoo.numerics.densities import HalfNormal, Normal
from latentzoo.numerics.softmax import log_softmax
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

STRUCTURES = {
    "temperature": (),
    "vector": ("intercept", "diagonal"),
    "full": ("intercept", "diagonal", "off_diagonal"),
}
_FLOORS = -np.log(10) * np.array([1.0, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 12])
_LOGIT_FLOORS = np.r_[_FLOORS, -100.0, -1e4]
_FLOOR_SPREAD = 2.0


@storable("LogLinearPrior")
@dataclass(frozen=True)
class LogLinearPrior(PriorSettings):
    """How far a log-linear map may stray from no change.

    Attributes:
        temperature_sd: The standard deviation of the log temperature about 0.
        intercept_sd: The width of the half-normal prior on the scale of the intercepts.
        diagonal_sd: The same for each class's departure from the common temperature.
        off_diagonal_sd: The same for the weight of one class's score in another's logit.
    """

    temperature_sd: float = 0.5
    intercept_sd: float = 1.0
    diagonal_sd: float = 0.25
    off_diagonal_sd: float = 0.25

    strength: ClassVar = dict.fromkeys(
        ["temperature_sd", "intercept_sd", "diagonal_sd", "off_diagonal_sd"], -0.5
    )


@storable("LogLinearModel")
@dataclass(frozen=True, eq=False)
class LogLinearModel(SmoothModel):
    """The model of rows of log probabilities."""

    n_classes: int
    structure: str
    log_floor: float
    prior: LogLinearPrior | Flat

    def graph(self, table: Table) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        assert isinstance(self.prior, LogLinearPrior)
        rows = table.labelled().rows
        z = pm.Data("log_scores", self.floored(rows.x), dims=("obs", "category"))
        temperature = pt.exp(pm.Normal("log_temperature", 0, np.float64(self.prior.temperature_sd)))
        term = {}
        for part, width in zip(self.parts, self._widths, strict=True):
            scale = pm.HalfNormal(f"{part}_scale", width)
            term[part] = scale * pm.Normal(part, 0, 1, dims=self.variables[part].dims)

        logits = z / temperature
        if "diagonal" in term:
            logits += z * term["diagonal"] + term["intercept"]
        if "off_diagonal" in term:
            others = np.nonzero(~np.eye(self.n_classes, dtype=bool))
            logits += z @ pt.zeros((self.n_classes,) * 2)[others].set(term["off_diagonal"]).T
        y = pm.Categorical("y", logit_p=logits, observed=rows.y, dims="obs")
        weigh("label_weights", y, rows.weight)

    # The same model in NumPy, for EM, Gibbs and prediction.

    @property
    def parts(self) -> tuple[str, ...]:
        """What the map has besides a temperature."""
        return STRUCTURES[self.structure]

    @property
    def variables(self) -> dict[str, Variable]:
        variables = {"log_temperature": Variable(())}
        for part in self.parts:
            variables[part] = Variable(("pair" if part == "off_diagonal" else "category",))
            variables[f"{part}_scale"] = Variable((), is_hyperparameter=not isinstance(self.prior, str))
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        pairs = [f"{to} from {source}" for to in classes for source in classes if to != source]
        return {"category": classes} | ({"pair": pairs} if self.structure == "full" else {})

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        assert isinstance(self.prior, LogLinearPrior)
        yield "log_temperature", Normal(0, self.prior.temperature_sd)
        for part, width in zip(self.parts, self._widths, strict=True):
            yield f"{part}_scale", HalfNormal(width)
            yield part, Normal(0, 1)

    def predictor(self, draws: Parameters) -> Predictor:
        weights, intercepts = self.linear_map(draws)

        def predict(rows: Rows) -> Scores:
            logits = weights @ self.floored(rows.x).T + intercepts[..., None]
            return Scores(np.exp(np.maximum(log_softmax(logits, axis=1), -700)))

        return predict

    def floored(self, log_probability: Floats) -> Floats:
        """z = log(p + floor)."""
        return np.asarray(np.logaddexp(log_probability, self.log_floor))

    def linear_map(self, draws: Parameters) -> tuple[Floats, Floats]:
        """W as (draw, class, score), and b as (draw, class)."""
        unit = np.eye(self.n_classes)
        term = {part: draws[part] * draws[f"{part}_scale"][:, None] for part in self.parts}
        diagonal = np.exp(-draws["log_temperature"])[:, None] + term.get("diagonal", np.zeros(len(unit)))
        weights = diagonal[..., None] * unit
        weights[:, unit == 0] = term.get("off_diagonal", 0.0)
        return weights, term.get("intercept", np.zeros_like(diagonal))

    def with_best_floor(self, data: Data, *, logits: bool) -> "LogLinearModel":
        """The same model with the floor of highest posterior probability, by Laplace's approximation.

        N rows cannot vouch for a probability much under 1 / N, so the prior on the log floor is centred
        on 1 / (N K). Only logits may go without a floor, since any probability may come as an exact zero.
        """
        rows = data.sample
        centre = -np.log(rows.class_counts.sum() * self.n_classes)
        # The floor matters through the temperature; the off-diagonal would only make the search slow.
        simple = replace(self, structure="vector" if self.parts else "temperature")
        candidates = _LOGIT_FLOORS if logits else _FLOORS
        evidence, start = [], None
        for log_floor in candidates:
            (density,) = replace(simple, log_floor=log_floor).densities(rows, sampling=False)
            start = find_mode(density, 0.02, start)
            evidence.append(log_evidence(density, start) - np.log(start.point[0]))
        belief = stats.t.logpdf(candidates, 3, centre, _FLOOR_SPREAD)
        return replace(self, log_floor=float(candidates[np.argmax(evidence + belief)]))

    def densities(self, data: Data, sampling: bool) -> list[LogLinearDensity]:
        rows = data.in_memory().labelled()
        z = np.ascontiguousarray(self.floored(rows.x).T)
        if self.structure == "full":
            features = np.vstack([np.ones(len(rows)), z])[None]
        else:
            features = np.stack([np.ones_like(z), z], axis=1)[:, : len(self.parts)]
        flat = isinstance(self.prior, str)
        scaled = slice(0 if flat else None)
        density = LogLinearDensity(
            z, features, rows.y, rows.weight, getattr(self.prior, "temperature_sd", np.inf), sampling,
            membership=self._membership[scaled].astype(float), widths=self._widths[scaled],
        )  # fmt: skip
        return [density]

    def pack(self, parameters: Parameters) -> list[State]:
        """The density's point is 1 / T, and then the coefficients themselves."""
        scales = np.array([float(parameters[f"{part}_scale"]) for part in self.parts])
        point = np.full(self._membership.shape[1], np.exp(-parameters["log_temperature"]))
        for part, own, scale in zip(self.parts, self._membership, scales, strict=True):
            point[own] = scale * parameters[part]
        return [State(point) if isinstance(self.prior, str) else State(point, scales)]

    def unpack(self, states: list[State]) -> Parameters:
        ((point, scales),) = states
        scales = scales if len(scales) else self._widths / 2  # without a prior, any scale will do
        parameters = {"log_temperature": np.array(-np.log(point[0]))}
        for part, own, scale in zip(self.parts, self._membership, scales, strict=True):
            parameters |= {part: point[own] / scale, f"{part}_scale": np.array(scale)}
        return parameters

    @cached_property
    def _widths(self) -> Floats:
        return np.array([getattr(self.prior, f"{part}_sd", 1.0) for part in self.parts])

    @cached_property
    def _membership(self) -> Bools:
        """(part, coordinate): where each part lies in the density's point."""
        own = np.eye(self.n_classes) if self.structure == "full" else np.ones((self.n_classes, 1))
        kind = np.c_[np.zeros(self.n_classes), 2 - own].ravel() if self.parts else []
        return np.asarray(np.r_[-1, kind] == np.arange(len(self.parts))[:, None])
