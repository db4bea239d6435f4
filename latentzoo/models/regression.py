"""Softmax regression on basis functions: logistic regression, Gaussian processes, site effects and the pool.

    y ~ Categorical(softmax(intercept + sum_b basis_b(x) @ coef_b))
    coef_b = scale_b * ZeroSumNormal(1 / sqrt 2)        so scale_b is the spread of a log odds per unit
    scale_b ~ Gamma(shape_b, mean_b)

    part b       its basis
    slope        the columns, standardised, or a formula's terms; `parts/slopes.py` has its other priors
    gap          a missingness indicator for each column
    site         an indicator for each site, and one for a site that is new
    additive     smooth functions of one column at a time
    radial       features of a Matern kernel, or of the user's

With an imputer, a row that has missing cells takes the mean of that softmax over its completions.

A pool adds `log share + sum_m weights[m] evidence_m(x)` to the logits, with

    evidence_m = log(member m's out-of-fold probability / share)
    weights[m] = trust softplus(3 M u[m]) / (3 M)        which is trust u[m], bent to stay above zero
    u[m] ~ Normal(1 / M, weights_scale^2)                weights_scale ~ Gamma(2, mean spread)

A negative weight would let the labels leak: a fit to all the rows, less a fit without a row's fold, is a fit
to that fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import compress
from operator import iadd
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from latentzoo.arrays import Bools, Floats
from latentzoo.errors import InputError
from latentzoo.inference.graphs import is_replaced, weigh
from latentzoo.inference.priors import Derived
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Predictor, Scores, Table, Variable
from latentzoo.inference.scales import GroupScales
from latentzoo.models.parts.slopes import Slopes
from latentzoo.models.regression_priors import LogisticPrior
from latentzoo.numerics.anchoring import with_mean
from latentzoo.numerics.densities import Gamma, HalfCauchy, Normal, ZeroSumNormal
from latentzoo.numerics.regression.bases import Basis
from latentzoo.numerics.regression.density import BEND, SoftmaxDensity, contrasts, pool_weights
from latentzoo.numerics.regression.filling import Filling
from latentzoo.numerics.regression.fitting import RegressionFitting
from latentzoo.numerics.regression.imputer import Completed, Imputer
from latentzoo.numerics.scales import times
from latentzoo.prior_settings import Flat
from latentzoo.storage.registry import storable
from latentzoo.tables.layout import CODE_UNIT, UNSEEN
from latentzoo.tables.rows import Rows
from latentzoo.tables.terms import Terms

UNIT = np.sqrt(0.5)
"""The sigma of a zero-sum normal whose differences have unit variance."""
ENOUGH_ROWS = 5
"""To settle one slope."""
_EXPECTED_TERMS = 5  # that matter, under a horseshoe
_SITES = 128  # pairs of points, to integrate over a new site's effect


@storable("RegressionModel")
@dataclass(frozen=True, eq=False)
class RegressionModel(RegressionFitting):
    """The model of the class given the features.

    Attributes:
        n_classes: The number of classes.
        prior: Its numbers.
        filling: What judges how ordinary a row is, and without an imputer stands in for missing cells.
        linear: Whether it has the part `slope`.
        span: With more columns than rows, the directions (term, direction) that the rows span.
            In all the others the slopes keep their prior, so the engines need not search there.
        marked: For each column whose missing cells have a mark, its features.
        levels: For each column of `Rows.levels`, its part's name and its levels, with one more at the end.
        smooth: The other parts.
        members: The names of a pool's members.
        log_share: The log of the class shares that their evidence is measured from.
        trust: What their weights are expected to sum to, which is less than 1 if they are too sure.
        rows_per_column: How many labelled rows there are to settle each slope.
        terms: A formula's.
        own_slopes: The slopes' prior in logistic and ordinal regression. None is one ridge for all.
        imputer: What completes a row with missing cells.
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
    terms: Terms | None = None
    own_slopes: Slopes | None = None
    imputer: Imputer | None = None

    class_dim: ClassVar[str] = "category"
    standard: ClassVar[Distribution] = ZeroSumNormal(UNIT)

    def graph(self, table: Table) -> None:
        import pymc as pm

        assert isinstance(self.prior, LogisticPrior)
        rows = table.labelled().rows
        completed, obs = self.complete(rows), "obs"
        if len(completed.x) > len(rows):
            pm.modelcontext(None).add_coord(obs := "completed_obs", range(len(completed.x)))
        by_class = ["intercept", *self.dims] if self.class_dim == "category" else ["intercept"]
        own = [name for name in by_class if is_replaced(name)]
        intercept = pm.ZeroSumNormal("intercept", UNIT * self.prior.intercept_sd, dims="category")
        effect: Any = np.zeros((len(completed.x), 1))
        for part, basis in self.bases(completed.rows, completed.x).items():
            dims, unit = (self.dims[part], self.class_dim), np.ones(1)
            coef = self.standard_graph(f"{part}_z", dims)
            if part == "slope":
                unit = table.scale if self.terms is None else unit
                coef = self.slopes.graph(coef, self.scale_priors.get(part)) / unit[:, None]
            else:
                coef *= pm.Gamma(f"{part}_scale", *self.scale_priors[part])
            if is_replaced(part):
                coef = pm.Flat(part, dims=dims)  # the user's prior takes its place
            elif part not in self.smooth:
                coef = pm.Deterministic(part, coef, dims=dims)
            effect = effect + pm.Data(f"{part}_basis", basis * unit, dims=(obs, dims[0])) @ coef
        if self.members:
            evidence = pm.Data("evidence", rows.evidence, dims=("obs", "member", "category"))
            scale = pm.Gamma("weights_scale", *self.scale_priors["weights"])
            bend = np.float64(BEND * len(self.members))
            stretched = BEND + bend * scale * pm.Normal("weights_z", dims="member")
            bent = np.float64(self.trust) * pm.math.log1pexp(stretched) / bend
            weights = pm.Deterministic("weights", bent, dims="member")
            effect += self.log_share + (weights[:, None] * evidence).sum(axis=1)
        chances = self.link_graph(intercept, effect)
        if obs != "obs":
            each = chances["p"] if "p" in chances else pm.math.softmax(chances["logit_p"], axis=1)
            chances = {"p": each[completed.versions].mean(axis=1)}
        y = pm.Categorical("y", **chances, observed=rows.y, dims="obs")
        weigh("label_weights", y, rows.weight)
        for name in own:
            _refuse_common_shift(name)

    def standard_graph(self, name: str, dims: tuple[str, str]) -> Any:
        """Coefficients under which each log odds has unit variance."""
        import pymc as pm

        return pm.ZeroSumNormal(name, UNIT, dims=dims)

    def link_graph(self, intercept: Any, effect: Any) -> dict[str, Any]:
        """The argument of `pm.Categorical`."""
        return {"logit_p": intercept + effect}

    def complete(self, rows: Rows) -> Completed:
        """The training rows. Without an imputer, a missing cell is at its mean given its row."""
        if self.imputer is None:
            return Completed(rows, self.filling.fill(rows.x), np.arange(len(rows))[:, None])
        return self.imputer.complete(rows)

    def bases(self, rows: Rows, x: Floats) -> dict[str, Floats]:
        """Each part's basis functions (row, function), where `x` has the missing cells filled in."""
        bases = {part: basis(x) for part, basis in self.smooth.items()}
        unrecorded = rows.unrecorded
        for j, (part, labels) in enumerate(self.levels.items()):
            bases[part] = 1.0 * (rows.levels[:, [j]] % len(labels) == np.arange(len(labels)))
            if part != "site" and self.imputer is None:  # the last level has learnt what a missing cell means
                bases[part][:, -1] *= unrecorded[:, x.shape[1] + j]
        bases |= {
            "gap": unrecorded[:, [own[0] for own in self.marked.values()]].astype(float),
            "slope": x if self.terms is None else self.terms(rows, x),
        }
        return {part: bases[part] for part in self.dims}

    # The same model in NumPy, for EM, sampling and prediction.

    @cached_property
    def dims(self) -> dict[str, str]:
        """Each part's dim, from the part that the rows settle least to the one that they settle most."""
        return (
            {part: f"{part}_function" for part in self.smooth}
            | {part: f"{part}_level" for part in self.levels}
            | ({"gap": "marked_feature"} if self.marked else {})
            | ({"slope": "term" if self.terms else "feature"} if self.linear else {})
        )

    @cached_property
    def slopes(self) -> Slopes:
        return self.own_slopes or Slopes.ridge(len(self.filling.mean))

    @property
    def contrasts(self) -> Floats:
        """(class, contrast): from a term's free coefficients to those along `class_dim`."""
        return contrasts(self.n_classes)

    @cached_property
    def scale_priors(self) -> dict[str, Gamma | HalfCauchy]:
        """Those of the scales that are learnt. A shape above 1 keeps one off zero (Chung and others 2013)."""
        prior = LogisticPrior() if isinstance(self.prior, str) else self.prior
        means = {"weights": vars(prior)["spread"]} if self.members else {}
        for part in [part for part in self.dims if part != "slope"]:
            means[part] = prior.site_scale if part in self.levels else vars(prior)[f"{part}_scale"]
        priors: dict[str, Gamma | HalfCauchy] = {
            part: Gamma(np.float64(2), 2 / np.float64(mean)) for part, mean in means.items()
        }
        n_terms, shape, mean = self.slopes.n_free, np.float64(prior.slope_shape), prior.slope_scale
        if not self.linear or self.slopes.shrinkage == "none":
            return priors
        if self.slopes.shrinkage == "horseshoe":
            # As Piironen and Vehtari (2017) advise, in units of the slab.
            odds = _EXPECTED_TERMS / max(n_terms - _EXPECTED_TERMS, _EXPECTED_TERMS)
            return priors | {"slope": HalfCauchy(2 * odds / np.sqrt(self.rows_per_column * n_terms) / mean)}
        # With few rows for each column, even noise parts the classes, and large slopes fit as well as none.
        # So the prior then reaches zero, and narrows until it speaks of the slopes' sum and not of each.
        if (settled := self.rows_per_column / ENOUGH_ROWS) < 1:
            mean *= min(1, max(settled, 1.5 / np.sqrt(n_terms)))
            shape = min(shape, 1 + (shape - 1) * np.float64(settled) ** 2)
        return priors | {"slope": Gamma(shape, shape / mean)}

    @property
    def variables(self) -> dict[str, Variable]:
        variables, is_learnt = {"intercept": Variable(("category",))}, not isinstance(self.prior, str)
        for part, dim in self.dims.items():
            if part in self.scale_priors:
                variables[f"{part}_scale"] = Variable((), is_hyperparameter=is_learnt)
            if part == "slope" and self.slopes.shrinkage == "horseshoe":
                variables["slope_local"] = Variable(("shrunk",), is_hyperparameter=True)
            variables[f"{part}_z"] = Variable((dim, self.class_dim))
            if part not in self.smooth:
                variables[part] = Variable((dim, self.class_dim), power=-(dim == "feature"))
        if self.members:
            variables["weights_scale"] = Variable((), is_hyperparameter=True)
            variables["weights_z"] = variables["weights"] = Variable(("member",))
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        terms = self.terms.names if self.terms else features
        labels: Coords = {part: list(range(basis.width)) for part, basis in self.smooth.items()}
        labels |= self.levels | {"gap": list(self.marked), "slope": terms}
        coords = {dim: labels[part] for part, dim in self.dims.items()}
        if self.slopes.shrinkage == "horseshoe":
            coords["shrunk"] = list(compress(terms, ~self.slopes.is_given))
        return coords | ({"member": self.members} if self.members else {})

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        assert isinstance(self.prior, LogisticPrior)
        yield "intercept", ZeroSumNormal(UNIT * self.prior.intercept_sd)
        for part, prior in self.scale_priors.items():
            yield f"{part}_scale", prior
        if self.slopes.shrinkage == "horseshoe":
            yield "slope_local", HalfCauchy(1.0)
        for part in self.dims:
            yield f"{part}_z", self.standard
        if self.members:
            yield "weights_z", Normal(0, 1)
        for name, value in self.derived(values).items():
            yield name, Derived(value)

    def coefficients(self, values: Parameters, part: str) -> Floats:
        """(function, class), for a point or for each draw."""
        if part == "slope":
            return self.slopes.coefficients(values)
        return np.asarray(np.asarray(values[f"{part}_scale"])[..., None, None] * values[f"{part}_z"])

    def derived(self, values: Parameters) -> Parameters:
        """The variables that follow from the others, likewise."""
        found = {part: self.coefficients(values, part) for part in self.dims if part not in self.smooth}
        if self.members:
            departures = np.asarray(values["weights_scale"])[..., None] * values["weights_z"]
            found["weights"] = self.trust * pool_weights(departures)[0]
        return found

    def link(self, intercept: Floats, effect: Floats) -> Floats:
        """The probabilities (draw, class, row). It may overwrite `effect`."""
        effect += intercept[..., None]
        effect -= effect.max(axis=1, keepdims=True)
        np.exp(np.maximum(effect, -700, out=effect), out=effect)
        effect /= effect.sum(axis=1, keepdims=True)
        return effect

    def density(self, rows: Rows, design: Floats, offset: Floats, scales: GroupScales) -> Any:
        """That of some labelled rows, with their `design` (row, column) and `offset` (row, class)."""
        evidence = np.empty((len(rows), 0, self.n_classes)) if rows.evidence is None else rows.evidence
        return SoftmaxDensity(
            design=np.vstack([design.T, np.ones((1, len(rows)))]).copy(),
            evidence=self.trust * evidence.transpose(1, 2, 0).copy(),
            offset=offset.T.copy()
            if offset.any()
            else np.broadcast_to(self.log_share, self.n_classes)[:, None],
            y=rows.y,
            weight=rows.weight,
            scales=scales,
        )

    def predictor(self, draws: Parameters) -> Predictor:
        tables = [draws[part] if part in draws else self.coefficients(draws, part) for part in self.dims]
        shape = (len(draws["intercept"]), len(self.contrasts))
        coef = np.empty((*shape, sum(table.shape[1] for table in tables)))
        np.concatenate([coef.mT[:, :0], *tables], axis=1, out=coef.mT)
        spread = self.new_sites(draws)
        site = None if spread is None else list(self.levels).index("site")

        def probability(rows: Rows, x: Floats, some: slice = slice(None)) -> Floats:
            own = {name: draws[name][some] for name in ("intercept", "weights") if name in draws}
            effect = times(coef[some], np.hstack([x[:, :0], *self.bases(rows, x).values()]).T)
            if rows.evidence is not None:
                effect += self.log_share[:, None] + np.tensordot(own["weights"], rows.evidence, (1, 1)).mT
            if spread is None or not (is_new := rows.levels[:, site] == UNSEEN).any():
                return self.link(own["intercept"], effect)
            at_each_site = self.link(own["intercept"], effect[..., is_new] + spread)
            result = self.link(own["intercept"], effect)
            result[..., is_new] = at_each_site.mean(axis=0)
            return result

        def predict(rows: Rows) -> Scores:
            completed, x, versions = self._scattered(rows) if self.imputer is None else self.complete(rows)
            result = probability(completed.take(versions[:, 0]), x[versions[:, 0]])
            if len(lacking := np.flatnonzero(versions[:, 0] != versions[:, -1])):
                others = (probability(completed.take(at), x[at]) for at in versions[lacking, 1:].T)
                result[..., lacking] = reduce(iadd, others, result[..., lacking]) / versions.shape[1]
            n_versions = versions.shape[1]
            if shape[0] >= n_versions and len(new := lacking[rows.with_new_level[lacking]]):
                # A new level is like one of the known ones, and which is a matter of doubt.
                own = np.empty_like(result[..., new])
                for turn, at in enumerate(versions[new].T):
                    some = slice(turn, None, n_versions)
                    own[some] = probability(completed.take(at), x[at], some)
                result[..., new] = with_mean(own.T, result[..., new].mean(axis=0).T[..., None]).T
            return Scores(result)

        return predict

    def new_sites(self, draws: Parameters) -> Floats | None:
        """Equally likely effects (point, class, 1) of a new site, if it has none of its own.

        Each draw of a posterior has one, but at the mode that is 0, which would leave out the sites' spread.
        """
        if "site" not in self.levels or len(draws["site_z"]) > 1 or abs(draws["site_z"][0, -1]).max() > 1e-6:
            return None
        half = ndtri(qmc.Sobol(self.contrasts.shape[1], scramble=False).random(_SITES) + 0.5 / _SITES)
        return np.asarray(draws["site_scale"][0] * np.r_[half, -half] @ self.contrasts.T)[..., None]

    def is_past_an_end(self, rows: Rows) -> Bools:
        """Whether a row has a number well past a sharp end of its column, which a distance would miss."""
        if self.imputer is None:
            return np.zeros(len(rows), bool)
        low, high = self.imputer.ends[:, : rows.n_features]
        return np.asarray(((rows.x < low - 1) | (rows.x > high + 1)).any(axis=1))

    def _scattered(self, rows: Rows) -> Completed:
        """An indicator has learnt what a missing cell means. Any other one is integrated out."""
        x, gaps = self.filling.fill(rows.x), np.isnan(rows.x)
        has_mark = np.isin(np.arange(x.shape[1]), [j for own in self.marked.values() for j in own])
        unknown = gaps & ~(has_mark & rows.unrecorded[:, : x.shape[1]])
        if not (at := unknown.any(axis=1)).any():
            return Completed(rows, x, np.arange(len(rows))[:, None])
        versions = x[at] + unknown[at] * self.filling.scatter(gaps[at])
        # The mean of the levels may have been learnt as a missing cell, so a new level takes real ones.
        turns = (np.arange(len(versions))[:, None] + 0.5) / len(versions)
        for first, shares in rows.layout.codes.items():
            codes = np.diff(turns < np.cumsum(shares), prepend=False, axis=1) - shares
            is_new = (unknown[:, first] & rows.with_new_level)[at]
            versions[:, is_new, first : first + len(shares)] = codes[:, None] / CODE_UNIT
        return Completed.of(rows, at, x, versions)


def _refuse_common_shift(name: str) -> None:
    """Log odds are differences between classes, so a prior that moves them all alike says nothing."""
    import pymc as pm

    try:
        draws = pm.draw(pm.modelcontext(None)[name], 400, random_seed=0, mode="FAST_COMPILE")
    except (ValueError, NotImplementedError):  # it is improper
        return
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
    shift, spread = np.abs(middle.mean(axis=-1)), (high - low).mean(axis=-1)
    if ((shift > spread / 4) & (np.ptp(middle, axis=-1) < np.minimum(shift, spread / 2))).any():
        raise InputError(
            f"The prior for {name!r} moves every class alike, which cancels in the log odds. For a prior on "
            "a log odds ratio, use coef_priors; or give each class its own mean."
        )
