"""The models that the correctness tests run over. One line in CASES enrols a new one.

Every case has three classes of unequal sizes, and dims of different lengths, so a transposed table fails.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

import latentzoo as lz
from latentzoo.errors import quietly
from latentzoo.fitting.foreign import is_zoo, spec_of
from latentzoo.fitting.specs.regression import CorrectionSpec
from latentzoo.inference.graphs import build_graph
from latentzoo.inference.protocol import Table, as_draws
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import UNLABELLED

INTERPRETED = {"mode": "FAST_COMPILE"}


def classes(n_rows):
    """Shares of a half, a third and a sixth."""
    return np.array([0, 1, 0, 2, 1, 0])[np.arange(n_rows) % 6]


@dataclass
class GenerativeCase:
    """A model of features and classes, on a small table."""

    estimator: object
    gaps: bool = False  # missing cells and unlabelled rows
    ties: bool = False
    n_rows: int = 24
    n_features: int = 4
    nuts: bool = False  # compiling for NUTS is slow, so only one case of each model is compared with it
    draws: int = 800  # in each chain of that comparison

    def table(self, n_rows=None):
        n_rows, rng = n_rows or self.n_rows, np.random.default_rng(3)
        y = classes(n_rows)
        X = rng.normal(size=(n_rows, self.n_features)) + rng.normal(size=(n_rows, 1)) + y[:, None]
        if self.ties:
            X[:, :2] = np.round(X[:, :2] * [0.7, 1.5])
        X, y = X * np.geomspace(0.5, 3, self.n_features) + 2, y.astype(float)
        if self.gaps:
            X[rng.random(X.shape) < 0.2], y[::5] = np.nan, np.nan
        return X, y

    @property
    def spec(self):
        """Its numbers are taken as they are, unless the case has columns of other kinds."""
        spec = spec_of(self.estimator) if is_zoo(self.estimator) else self.estimator
        return replace(spec, random_state=0, **({} if getattr(self, "columns", ()) else {"kinds": None}))

    @cached_property
    def job(self):
        with quietly():
            return self.spec.prepare(Dataset.read(*self.table()))[1]

    @property
    def model(self):
        return self.job.model

    @property
    def rows(self):
        return self.job.table.data

    @property
    def coords(self):
        return self.job.table.coords

    def graph(self, rows=None, **form):
        """The PyMC model on the standardised scale, where the engines work."""
        return build_graph(self.model, Table.standardised(rows or self.rows, self.coords, **form))[0]

    def prior_draws(self, size, seed):
        """Draws from PyMC's prior, which is the specification."""
        graph, names = self.graph(), list(self.model.variables)
        values = pm.draw([graph[name] for name in names], size, seed, **INTERPRETED)
        return [
            {name: np.array(value, dtype=float, order="C") for name, value in zip(names, draw, strict=True)}
            for draw in zip(*values, strict=True)
        ]

    def simulate(self, parameters, rng):
        """New rows from the model, with the same cells and labels hidden as in the table."""
        # Codes are fitted as Gaussian, though `simulate` gives them as 0 and 1.
        mixture = replace(
            self.model.mixture(as_draws(parameters)), layout=replace(self.rows.layout, codes={})
        )
        new = mixture.simulate(np.zeros(len(self.rows), int), rng)
        gaps = np.isnan(self.rows.x)
        if self.rows.layout.sticks:  # which of those are missing follows from the level
            gaps[:, self.rows.layout.sticks] = False
        new = new.hiding(gaps, self.rows.levels == UNSEEN)
        return replace(new, y=np.where(self.rows.y == UNLABELLED, UNLABELLED, new.y))

    def with_planted_error(self):
        """A model whose sampler is a little wrong: one number of its prior is off."""
        if hasattr(self.model, "dof"):
            return replace(self.model, dof=self.model.dof + 2)
        return replace(self.model, prior=replace(self.model.prior, factor_variance_shape=6.0, loading_sd=0.4))


@dataclass
class MixedCase(GenerativeCase):
    """A model of a table with columns of these kinds. "crowded" is a category with very many levels."""

    columns: tuple = ("continuous", "skewed", "categorical", "binary", "ordinal", "floored")

    def __post_init__(self):
        kinds = {"binary": "categorical", "crowded": "categorical"}
        self.estimator.set_params(kinds={name: kinds.get(name, name) for name in self.columns})

    def table(self, n_rows=None):
        n_rows, rng = n_rows or self.n_rows, np.random.default_rng(3)
        y = classes(n_rows)
        latent = (rng.normal(size=(n_rows, 6)) + rng.normal(size=(n_rows, 1)) + y[:, None] - 0.7).T
        X = pd.DataFrame(
            {
                "continuous": 3 * latent[0] + 2,
                "skewed": np.exp(latent[1] / 1.5),
                "categorical": np.array(list("dbca"))[np.searchsorted([-1, 0, 1], latent[2])],
                "binary": np.where(latent[3] > 0.3, "yes", "no"),
                "ordinal": np.searchsorted([-0.8, 0.8], latent[4]),
                "floored": np.maximum(latent[5], -0.4) + 1,
                "crowded": [f"level {i % 21}" for i in range(n_rows)],
            }
        )[list(self.columns)]
        y = y.astype(float)
        if self.gaps:
            X, y[::5] = X.mask(rng.random(X.shape) < 0.15), np.nan
        return X, y

    def with_planted_error(self):
        if not self.model.layout.has_probit and self.model.layout.tables:
            return replace(self.model, prior=replace(self.model.prior, level_rows=1.0))
        return super().with_planted_error()


@dataclass
class CalibrationCase(GenerativeCase):
    """A model of the class given scores. Its gaps are labels."""

    def table(self, n_rows=None):
        n_rows, rng = n_rows or self.n_rows, np.random.default_rng(3)
        y = classes(n_rows)
        scores = rng.normal(size=(n_rows, 3)) + np.eye(3)[y]
        return scores, np.where(self.gaps & (np.arange(n_rows) % 5 == 0), np.nan, y)

    def simulate(self, parameters, rng):
        rows = self.rows
        if "alpha" in parameters:  # Dirichlet calibration models the scores too
            x = rng.beta(parameters["alpha"], parameters["beta"], rows.x.shape)
            rows = replace(rows, x=x.clip(1e-12, 1 - 1e-12))
        y = rng.multinomial(1, self.probability(parameters, rows)).argmax(axis=1)
        return replace(rows, y=np.where(rows.y == UNLABELLED, UNLABELLED, y))

    def probability(self, parameters, rows):
        return self.model.predictor(as_draws(parameters))(rows).probability[0].T

    def with_planted_error(self):
        return replace(self.model, prior=self.model.prior.scaled(3))


@dataclass
class MappingCase(CalibrationCase):
    """Mapping models each task's side, and not the class. Its code has two tasks for the three classes."""

    def simulate(self, parameters, rng):
        """The first task parts class 0 from the rest, and the second parts those two."""
        logit = parameters["slope"] * self.rows.x / self.model.unit + parameters["intercept"]
        positive = rng.logistic(size=logit.shape) < logit
        return replace(self.rows, y=np.where(positive[:, 0], 0, np.where(positive[:, 1], 1, 2)))

    def table(self, n_rows=None):
        scores, y = super().table(n_rows)
        return scores[:, :2], y


@dataclass
class RegressionCase(CalibrationCase):
    """A model of the class given a table with these columns, or else given numbers."""

    columns: tuple = ()

    def table(self, n_rows=None):
        if not self.columns:
            return GenerativeCase.table(self, n_rows)
        X, y = MixedCase.table(self, n_rows)
        return X.assign(ward=np.arange(len(X)) % 5), y

    def probability(self, parameters, rows):
        """A training row's gap stands at its mean, where a new row's would be integrated out."""
        if self.model.imputer is not None:  # both are integrated out alike
            return super().probability(parameters, rows)
        filling, marked = self.model.filling, [j for own in self.model.marked.values() for j in own]
        x = np.where(np.isin(np.arange(rows.n_features), marked), rows.x, filling.fill(rows.x))
        assert np.allclose(filling.fill(x), filling.fill(rows.x))
        return super().probability(parameters, replace(rows, x=x))


def members_evidence(n_rows=24):
    """Out-of-fold probabilities from a member that knows something, and from one that does not."""
    rng = np.random.default_rng(0)
    logits = {"able": rng.normal(np.eye(3)[classes(n_rows)]), "blind": rng.normal(size=(n_rows, 3))}
    return {name: softmax(values, axis=1) for name, values in logits.items()}


Case = GenerativeCase
BY_CLASS = lz.MixturePrior(concentration=[4.0, 1.5, 2.5])
MODEST = lz.LogisticPrior(slope_scale=1.0, intercept_sd=2.0)  # so that simulated labels still hold doubt
CASES = {
    "calibration-log-linear": CalibrationCase(lz.LogLinearCalibrator(scores="logit"), gaps=True, nuts=True),
    "calibration-dirichlet": CalibrationCase(
        lz.DirichletCalibrator(prior=lz.DirichletPrior(beta_sd=0.5)), gaps=True, nuts=True
    ),
    "calibration-mapping": MappingCase(lz.CouplingCalibrator([[1, 0], [-1, 1], [-1, -1]]), nuts=True),
    "regression-logistic-sites-gaps": RegressionCase(
        lz.LogisticClassifier(site="ward", shrinkage="none", prior=MODEST),
        gaps=True,
        columns=("continuous", "categorical", "ordinal"),
        nuts=True,
    ),
    "regression-logistic-horseshoe": RegressionCase(
        lz.LogisticClassifier(shrinkage="horseshoe", coef_priors={"x1": (0, 0.4)}, prior=MODEST), nuts=True
    ),
    "regression-logistic-formula-ridge": RegressionCase(
        lz.LogisticClassifier(
            formula="cr(continuous, df=3) + binary * log(skewed)", shrinkage="ridge", prior=MODEST
        ),
        columns=("continuous", "skewed", "binary"),
    ),
    "regression-ordinal": RegressionCase(
        lz.OrdinalClassifier(
            formula="continuous * binary + categorical",
            site="ward",
            shrinkage="horseshoe",
            coef_priors={"binary": (0.7, 0.5)},
            prior=MODEST,
        ),
        gaps=True,
        columns=("continuous", "categorical", "binary"),
        nuts=True,
    ),
    "regression-logistic-wide": RegressionCase(lz.LogisticClassifier(prior=MODEST), n_rows=12, n_features=14),
    "regression-process": RegressionCase(lz.GPClassifier(n_basis=7), nuts=True, draws=1600),
    "regression-pool": RegressionCase(
        CorrectionSpec(held_out=members_evidence(), site="ward"), columns=("continuous", "binary"), nuts=True
    ),
    "linear": Case(lz.LatentClassifier(2), nuts=True),
    "linear-more-factors-than-features": Case(lz.LatentClassifier(4), n_features=2),
    "linear-gaps": Case(lz.LatentClassifier(2), gaps=True),
    "non-linear-tied": Case(lz.LatentClassifier(5, 2, prior=lz.LatentPrior(concentration=[4.0, 1.5, 2.5]))),
    "non-linear-untied-gaps": Case(
        lz.LatentClassifier(1, 2, noise="untied"), gaps=True, nuts=True, draws=1600
    ),
    "pooled": Case(lz.GaussianClassifier(prior=BY_CLASS)),
    "pooled-ties": Case(lz.GaussianClassifier(), ties=True, nuts=True),
    "lda": Case(lz.GaussianClassifier("tied"), nuts=True),
    "qda": Case(lz.GaussianClassifier("full"), nuts=True),
    "qda-t-gaps": Case(lz.GaussianClassifier("full", df=4), gaps=True),
    "naive-bayes": Case(lz.GaussianClassifier("diag"), nuts=True),
    "common-components": Case(lz.CommonComponentsClassifier(2, prior=BY_CLASS), nuts=True),
    "common-components-spare-ties": Case(lz.CommonComponentsClassifier(7), ties=True, n_features=2),
    "common-components-diag-gaps": Case(lz.CommonComponentsClassifier(5, covariance_type="diag"), gaps=True),
    "hierarchical": Case(lz.HierarchicalMixtureClassifier(2, prior=BY_CLASS), nuts=True),
    "hierarchical-t-gaps": Case(lz.HierarchicalMixtureClassifier(2, df=5), gaps=True),
    "mda-gaps": Case(lz.MixtureDiscriminantClassifier([2, 3, 1], prior=BY_CLASS), gaps=True),
    "mda-t": Case(lz.MixtureDiscriminantClassifier(2, df=5), nuts=True),
    "mda-rank": Case(lz.MixtureDiscriminantClassifier([2, 1, 2], rank=2), nuts=True),
    "mixed-pooled": MixedCase(lz.GaussianClassifier(), columns=("continuous", "categorical", "binary")),
    "mixed-lda": MixedCase(lz.GaussianClassifier("tied"), columns=("skewed", "categorical", "floored")),
    "mixed-hierarchical-gaps": MixedCase(
        lz.HierarchicalMixtureClassifier(2), gaps=True, nuts=True, draws=2400
    ),
    "mixed-mda-rank": MixedCase(lz.MixtureDiscriminantClassifier([2, 1, 2], rank=2)),
    "categories-common-components": MixedCase(
        lz.CommonComponentsClassifier(5), columns=("categorical", "binary"), nuts=True
    ),
    "probit-linear": MixedCase(lz.LatentClassifier(2), nuts=True),
    "probit-non-linear-gaps": MixedCase(
        lz.LatentClassifier(1, 2, noise="untied"),
        gaps=True,
        n_rows=30,
        columns=("continuous", "binary", "ordinal", "floored", "crowded"),
    ),
}
PROBIT = {name: CASES.pop(name) for name in list(CASES) if name.startswith("probit")}
"""Their likelihood is approximate in NumPy, so test_probit.py holds them to the graph in other ways."""
GENERATIVE = {name: case for name, case in CASES.items() if not isinstance(case, CalibrationCase)}
