"""Softmax regression on basis functions: logistic regression, Gaussian processes, site effects and the pool.

    y ~ Categorical(softmax(intercept + sum_b basis_b(x) @ coef_b))
    coef_b = scale_b * ZeroSumNormal(1 / sqrt 2)        so scale_b is the spread of a log odds per unit
    scale_b ~ Gamma(shape_b, mean_b)

    part b       its basis
    slope        the columns, standardised
    gap          a mark for each column's missing cells
    site         an indicator for each site, and one for a site that is new
    additive     smooth functions of one column at a time
    radial       features of a Matern kernel, or of the user's

A pool adds `log share + sum_m weights[m] evidence_m(x)` to the logits, with

    evidence_m = log(member m's out-of-fold probability / share)
    weights[m] = trust softplus(3 M u[m]) / (3 M)        which is trust u[m], bent to stay above zero
    u[m] ~ Normal(1 / M, weights_scale^2)                weights_scale ~ Gamma(2, mean spread)

A negative weight would let the labels leak: a fit to all the rows, less a fit without a row's fold, is a fit
to that fold.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.graphs import Table, is_replaced, weigh
from latentzoo.inference.priors import Derived
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Predictor, Scores, Variable
from latentzoo.numerics.densities import Gamma, Normal, ZeroSumNormal
from latentzoo.numerics.regression.bases import Basis
from latentzoo.numerics.regression.density import BEND, pool_weights
from latentzoo.numerics.regression.filling import Filling
from latentzoo.numerics.regression.fitting import SoftmaxFitting
from latentzoo.numerics.softmax import log_softmax
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows

UNIT = np.sqrt(0.5)
"""The sigma of a zero-sum normal whose differences have unit variance."""
_ENOUGH_ROWS = 5  # for each column


@storable("LogisticPrior")
@dataclass(frozen=True, kw_only=True)
class LogisticPrior(PriorSettings):
    """How large each part of a logistic regression may be, in log odds. Each scale is learnt from this mean.

    Attributes:
        intercept_sd: The standard deviation of the log odds at an average row.
        slope_scale: The size of the change over one standard deviation of a number, or over half the step
            between two levels.
        slope_shape: The shape of that scale's Gamma prior; the others have 2. A high one leaves a few
            well-measured slopes nearly unshrunk, while many weak ones are still pulled together.
        gap_scale: The size of the change when a cell is missing.
        site_scale: The standard deviation among sites, or among the levels of a category with over 20.
    """

    intercept_sd: float = 5.0
    slope_scale: float = 4.0
    slope_shape: float = 5.0
    gap_scale: float = 1.0
    site_scale: float = 1.0

    strength: ClassVar = dict.fromkeys(["intercept_sd", "slope_scale", "gap_scale", "site_scale"], -0.5)


@storable("GPPrior")
@dataclass(frozen=True, kw_only=True)
class GPPrior(LogisticPrior):
    """The same for a Gaussian process.

    Attributes:
        additive_scale: The standard deviation over the rows of the additive part.
        radial_scale: The same for the radial part.
    """

    slope_scale: float = 1.5
    slope_shape: float = 1.5
    additive_scale: float = 0.7
    radial_scale: float = 1.5

    strength: ClassVar = LogisticPrior.strength | {"additive_scale": -0.5, "radial_scale": -0.5}


@storable("PoolPrior")
@dataclass(frozen=True)
class PoolPrior(GPPrior):
    """The same for a pool, whose other parts only correct its members.

    Attributes:
        spread: The standard deviation of each member's weight about equality.
    """

    spread: float = 0.12
    _: KW_ONLY
    intercept_sd: float = 0.3
    slope_scale: float = 0.15
    gap_scale: float = 0.3
    additive_scale: float = 0.45
    radial_scale: float = 0.7

    strength: ClassVar = GPPrior.strength | {"spread": -0.5}


@storable("RegressionModel")
@dataclass(frozen=True, eq=False)
class RegressionModel(SoftmaxFitting):
    """The model of the class given the features.

    Attributes:
        n_classes: The number of classes.
        prior: Its numbers.
        filling: What stands in for missing cells.
        linear: Whether it has the part `slope`.
        span: With more columns than rows, the directions (feature, direction) that the rows span.
            In all the others the slopes keep their prior, so the engines need not search there.
        marked: For each column whose missing cells have a mark, its features.
        levels: For each column of `Rows.levels`, its part's name and its levels, with one more at the end.
        smooth: The other parts.
        members: The names of a pool's members.
        log_share: The log of the class shares that their evidence is measured from.
        trust: What their weights are expected to sum to, which is less than 1 if they are too sure.
        rows_per_column: How many labelled rows there are to settle each slope.
    """

    n_classes: int
    prior: LogisticPrior | Flat
    filling: Filling
    linear: bool
    span: Floats | None
    marked: dict[str, list[int]]
    levels: dict[str, list[str]]
    smooth: dict[str, Basis]
    members: list[str] = field(default_factory=list)
    log_share: Floats = field(default_factory=lambda: np.zeros(1))
    trust: float = 1.0
    rows_per_column: float = np.inf

    def graph(self, table: Table) -> None:
        import pymc as pm

        assert isinstance(self.prior, LogisticPrior)
        rows = table.labelled().rows
        logits = pm.ZeroSumNormal("intercept", UNIT * self.prior.intercept_sd, dims="category")
        for part, basis in self.bases(rows).items():
            dims, unit = (self.dims[part], "category"), table.scale if part == "slope" else np.ones(1)
            scale = pm.Gamma(f"{part}_scale", *self.scale_priors[part])
            coef = scale * pm.ZeroSumNormal(f"{part}_z", UNIT, dims=dims)
            if part == "slope":
                coef /= unit[:, None]
            if is_replaced(part):
                coef = pm.Flat(part, dims=dims)  # the user's prior takes its place
            elif part not in self.smooth:
                coef = pm.Deterministic(part, coef, dims=dims)
            logits += pm.Data(f"{part}_basis", basis * unit, dims=("obs", dims[0])) @ coef
        if self.members:
            evidence = pm.Data("evidence", rows.evidence, dims=("obs", "member", "category"))
            scale = pm.Gamma("weights_scale", *self.scale_priors["weights"])
            bend = np.float64(BEND * len(self.members))
            stretched = BEND + bend * scale * pm.Normal("weights_z", dims="member")
            bent = np.float64(self.trust) * pm.math.log1pexp(stretched) / bend
            weights = pm.Deterministic("weights", bent, dims="member")
            logits += self.log_share + (weights[:, None] * evidence).sum(axis=1)
        y = pm.Categorical("y", logit_p=logits, observed=rows.y, dims="obs")
        weigh("label_weights", y, rows.weight)

    def bases(self, rows: Rows) -> dict[str, Floats]:
        """Each part's basis functions (row, function). A missing cell is at its mean given its row."""
        return self._bases(rows, self.filling.fill(rows.x))

    # The same model in NumPy, for EM, sampling and prediction.

    @cached_property
    def dims(self) -> dict[str, str]:
        """Each part's dim, from the part that the rows settle least to the one that they settle most."""
        return (
            {part: f"{part}_function" for part in self.smooth}
            | {part: f"{part}_level" for part in self.levels}
            | ({"gap": "marked_feature"} if self.marked else {})
            | ({"slope": "feature"} if self.linear else {})
        )

    @cached_property
    def scale_priors(self) -> dict[str, Gamma]:
        """A shape above 1 keeps a scale off zero (Chung and others 2013).

        With few rows for each column, even noise parts the classes, and large slopes fit as well as none. So
        the slopes' prior then reaches zero, and narrows until it speaks of their sum and not of each.
        """
        settings = vars(LogisticPrior() if isinstance(self.prior, str) else self.prior)
        means = {"weights": settings["spread"]} if self.members else {}
        means |= {
            part: settings["site_scale" if part in self.levels else f"{part}_scale"] for part in self.dims
        }
        shapes = {part: np.float64(settings.get(f"{part}_shape", 2)) for part in means}
        if self.linear and (settled := self.rows_per_column / _ENOUGH_ROWS) < 1:
            means["slope"] *= min(1, max(settled, 1.5 / np.sqrt(len(self.filling.mean))))
            shapes["slope"] = min(shapes["slope"], 1 + (shapes["slope"] - 1) * settled**2)
        return {part: Gamma(shapes[part], shapes[part] / mean) for part, mean in means.items()}

    @property
    def variables(self) -> dict[str, Variable]:
        variables = {"intercept": Variable(("category",))}
        for part, dim in self.dims.items():
            variables[f"{part}_scale"] = Variable((), is_hyperparameter=not isinstance(self.prior, str))
            variables[f"{part}_z"] = Variable((dim, "category"))
            if part not in self.smooth:
                variables[part] = Variable((dim, "category"), power=-(part == "slope"))
        if self.members:
            variables["weights_scale"] = Variable((), is_hyperparameter=True)
            variables["weights_z"] = variables["weights"] = Variable(("member",))
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        labels: Coords = {part: list(range(basis.width)) for part, basis in self.smooth.items()}
        labels |= self.levels | {"gap": list(self.marked), "slope": features}
        members = {"member": self.members} if self.members else {}
        return {dim: labels[part] for part, dim in self.dims.items()} | members

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        assert isinstance(self.prior, LogisticPrior)
        yield "intercept", ZeroSumNormal(UNIT * self.prior.intercept_sd)
        for part in self.dims:
            yield f"{part}_scale", self.scale_priors[part]
            yield f"{part}_z", ZeroSumNormal(UNIT)
            if part not in self.smooth:
                yield part, Derived(self.coefficients(values, part))
        if self.members:
            yield "weights_scale", self.scale_priors["weights"]
            yield "weights_z", Normal(0, 1)
            yield (
                "weights",
                Derived(self.trust * pool_weights(values["weights_scale"] * values["weights_z"])[0]),
            )

    def coefficients(self, values: Parameters, part: str) -> Floats:
        """(function, class), for a point or for each draw."""
        return np.asarray(np.asarray(values[f"{part}_scale"])[..., None, None] * values[f"{part}_z"])

    def predictor(self, draws: Parameters) -> Predictor:
        tables = [draws[part] if part in draws else self.coefficients(draws, part) for part in self.dims]
        shape = (len(draws["intercept"]), self.n_classes)
        coef = np.empty((*shape, 1 + sum(table.shape[1] for table in tables)))
        np.concatenate([*tables, draws["intercept"][:, None]], axis=1, out=coef.mT)
        flat = coef.reshape(-1, coef.shape[2])

        def probability(rows: Rows, x: Floats) -> Floats:
            design = np.hstack([*self._bases(rows, x).values(), np.ones((len(x), 1))])
            logits = (flat @ design.T).reshape(*shape, len(x))
            if rows.evidence is not None:
                logits += self.log_share[:, None] + np.tensordot(draws["weights"], rows.evidence, (1, 1)).mT
            return np.exp(np.maximum(log_softmax(logits, axis=1), -700))

        def predict(rows: Rows) -> Scores:
            x, gaps = self.filling.fill(rows.x), np.isnan(rows.x)
            result = probability(rows, x)
            # A mark has learnt what a gap means. Any other gap is integrated out.
            has_mark = np.isin(np.arange(x.shape[1]), [j for own in self.marked.values() for j in own])
            unknown = gaps & ~(has_mark & rows.unrecorded)
            if len(at := np.flatnonzero(unknown.any(axis=1))):
                versions = x[at] + unknown[at] * self.filling.scatter(gaps[at])
                result[..., at] = sum(probability(rows.take(at), each) for each in versions) / len(versions)
            return Scores(result)

        return predict

    def _bases(self, rows: Rows, x: Floats) -> dict[str, Floats]:
        bases = {part: basis(x) for part, basis in self.smooth.items()}
        for (part, labels), level in zip(self.levels.items(), rows.levels.T, strict=True):
            bases[part] = 1.0 * (level[:, None] % len(labels) == np.arange(len(labels)))  # unseen is the last
        bases |= {
            "gap": rows.unrecorded[:, [own[0] for own in self.marked.values()]].astype(float),
            "slope": x,
        }
        return {part: bases[part] for part in self.dims}
