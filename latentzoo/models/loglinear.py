"""Log-linear calibration (Kull and others 2019) under a hierarchical prior.

    z = log(p + floor)                             p is the classifier's vector of probabilities
    y ~ Categorical(softmax(W z + b))
    W = I / T + D + O                              D is diagonal, and O has a zero diagonal
    log T ~ Normal(0, temperature_sd)
    b = intercept_scale * Normal(0, 1)             and likewise D and O, each with a scale of its own
    each scale ~ HalfNormal

The map is centred on temperature scaling, and that on no change. A scale near zero switches its part off.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from latentzoo.arguments import check_positive
from latentzoo.arrays import Bools, Floats
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Predictor, Scores, Variable, View
from latentzoo.numerics.calibration.curvature import log_softmax
from latentzoo.numerics.calibration.loglinear_density import LogLinearDensity
from latentzoo.numerics.calibration.loglinear_sampler import LogLinearChain
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED, Data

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
class LogLinearPrior:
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

    def __post_init__(self) -> None:
        for field in fields(self):
            check_positive(field.name, getattr(self, field.name))

    def scaled(self, factor: float) -> "LogLinearPrior":
        """A prior that is `factor` times as strong: every variance is divided by it."""
        check_positive("factor", factor)
        return LogLinearPrior(*(getattr(self, field.name) / factor**0.5 for field in fields(self)))


@storable("LogLinearModel")
@dataclass(frozen=True, eq=False)
class LogLinearModel:
    """The model of rows of log probabilities. A `prior` of None is flat."""

    n_classes: int
    structure: str
    log_floor: float
    prior: LogLinearPrior | None

    @property
    def parts(self) -> tuple[str, ...]:
        """What the map has besides a temperature."""
        return STRUCTURES[self.structure]

    @property
    def variables(self) -> dict[str, Variable]:
        variables = {"log_temperature": Variable(())}
        for part in self.parts:
            variables[part] = Variable(("pair" if part == "off_diagonal" else "category",))
            variables[f"{part}_scale"] = Variable((), is_hyperparameter=self.prior is not None)
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        pairs = [f"{to} from {source}" for to in classes for source in classes if to != source]
        return {"category": classes} | ({"pair": pairs} if self.structure == "full" else {})

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: View) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        assert self.prior is not None
        rows = data.in_memory()
        rows = rows.take(rows.y != UNLABELLED)
        with pm.Model(coords=coords | {"obs": range(len(rows))}) as graph:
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
            if (rows.weight == 1).all():
                pm.Categorical("y", logit_p=logits, observed=rows.y, dims="obs")
            else:
                pm.Potential("y", rows.weight * pm.logp(pm.Categorical.dist(logit_p=logits), rows.y))
        return graph

    def log_prior(self, parameters: Parameters) -> float:
        if self.prior is None:
            return 0.0
        total = stats.norm.logpdf(parameters["log_temperature"], 0, self.prior.temperature_sd)
        for part, width in zip(self.parts, self._widths, strict=True):
            total += stats.halfnorm.logpdf(parameters[f"{part}_scale"], 0, width)
            total += stats.norm.logpdf(parameters[part]).sum()
        return float(total)

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        """No change. The density has one mode, so every run may start here."""
        return self._unpack(*self._density(data).start())

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """There is no latent variable, so a step is a Newton step."""
        density = self._density(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            likelihood, point, scales = density.newton_step(*self._pack(parameters), learn=learn)
            return likelihood + self.log_prior(parameters), self._unpack(point, scales)

        return step

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return LogLinearChain(self._density(data), *self._pack(start), self._unpack, rng)

    def sweeps_per_draw(self, data: Data) -> int:
        return 1

    def predictor(self, draws: Parameters) -> Predictor:
        weights, intercepts = self.linear_map(draws)

        def predict(x: Floats) -> Scores:
            logits = weights @ self.floored(x).T + intercepts[..., None]
            return Scores(np.exp(np.maximum(log_softmax(logits, axis=1), -700)))

        return predict

    def align(self, draws: Parameters) -> Parameters:
        return draws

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
            density = replace(simple, log_floor=log_floor)._density(rows)
            start = density.find_mode(start, tolerance=0.02)
            evidence.append(density.log_evidence(*start))
        belief = stats.t.logpdf(candidates, 3, centre, _FLOOR_SPREAD)
        return replace(self, log_floor=float(candidates[np.argmax(evidence + belief)]))

    @cached_property
    def _widths(self) -> Floats:
        return np.array([getattr(self.prior, f"{part}_sd", 1.0) for part in self.parts])

    @cached_property
    def _masks(self) -> list[Bools]:
        """Where each part lies in the density's (class, feature) table of coefficients."""
        unit = np.eye(self.n_classes, dtype=bool)
        own = unit if self.structure == "full" else np.ones((self.n_classes, 1), dtype=bool)
        kind = np.c_[np.zeros(self.n_classes), np.where(own, 1, 2)].ravel()
        return [kind == number for number in range(len(self.parts))]

    def _density(self, data: Data) -> LogLinearDensity:
        rows = data.in_memory()
        rows = rows.take(rows.y != UNLABELLED)
        z = np.ascontiguousarray(self.floored(rows.x).T)
        if self.structure == "full":
            features = np.vstack([np.ones(len(rows)), z])[None]
        else:
            features = np.stack([np.ones_like(z), z], axis=1)[:, : len(self.parts)]
        membership = np.array(self._masks, dtype=float).reshape(len(self.parts), len(z) * features.shape[1])
        temperature_sd = np.inf if self.prior is None else self.prior.temperature_sd
        return LogLinearDensity(z, features, rows.y, rows.weight, membership, temperature_sd, self._widths)

    def _pack(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """The density's point (1 / T, then the coefficients), and the scales."""
        scales = np.array([float(parameters[f"{part}_scale"]) for part in self.parts])
        coefficients = np.zeros(sum(mask.sum() for mask in self._masks))
        for part, mask, scale in zip(self.parts, self._masks, scales, strict=True):
            coefficients[mask] = scale * parameters[part]
        return np.r_[np.exp(-parameters["log_temperature"]), coefficients], scales

    def _unpack(self, point: Floats, scales: Floats) -> Parameters:
        parameters = {"log_temperature": np.array(-np.log(point[0]))}
        for part, mask, scale in zip(self.parts, self._masks, scales, strict=True):
            parameters |= {part: point[1:][mask] / scale, f"{part}_scale": np.array(scale)}
        return parameters
