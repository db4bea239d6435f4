"""The models that the correctness tests run over. One line in CASES enrols a new one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm
from sklearn.base import clone

import latentzoo as lz
from latentzoo.errors import quietly
from latentzoo.inference.protocol import View, as_draws
from latentzoo.tables.rows import UNLABELLED, Rows


@dataclass
class GenerativeCase:
    """A model of features and classes, on a small table."""

    estimator: object
    gaps: bool = False  # missing cells and unlabelled rows
    ties: bool = False
    n_rows: int = 18
    n_features: int = 3
    nuts: bool = False  # compiling for NUTS is slow, so only some cases are compared with it

    def table(self, n_rows=None):
        n_rows, rng = n_rows or self.n_rows, np.random.default_rng(3)
        y = np.arange(n_rows) % 2
        X = rng.normal(size=(n_rows, self.n_features)) + rng.normal(size=(n_rows, 1)) + y[:, None]
        if self.ties:
            X[:, 0] = np.round(X[:, 0] * 1.5)
        X, y = X * np.geomspace(0.5, 3, self.n_features) + 2, y.astype(float)
        if self.gaps:
            X[rng.random(X.shape) < 0.2], y[::5] = np.nan, np.nan
        return X, y

    @cached_property
    def prepared(self):
        estimator = clone(self.estimator).set_params(random_state=0)
        with quietly():
            return estimator, estimator._prepare(*self.table(), None)[1]

    @property
    def model(self):
        return self.prepared[0].model_

    @property
    def rows(self):
        return self.prepared[1]

    def graph(self, **view):
        """The PyMC model on the standardised scale, where the engines work."""
        units = np.zeros(self.rows.n_features), np.ones(self.rows.n_features)
        return self.model.to_pymc(self.rows, self.prepared[0]._coords(), View(*units, **view))

    def prior_draws(self, size, seed):
        """Draws from PyMC's prior, which is the specification."""
        graph = self.graph()
        names = [*self.model.variables, *({"collapses"} & set(graph.named_vars))]
        sample = pm.pytensorf.compile(
            [], [graph[name] for name in names], mode="FAST_COMPILE", random_seed=seed
        )
        draws = []
        while len(draws) < size:
            draw = dict(zip(names, sample(), strict=True))
            if not draw.pop("collapses", 0):  # part of the prior, though written as an observation
                draws.append({name: np.array(value, dtype=float, order="C") for name, value in draw.items()})
        return draws

    def simulate(self, parameters, rng):
        """New rows from the model, with the same cells and labels hidden as in the table."""
        x, y = self.model.mixture(as_draws(parameters)).simulate(np.zeros(len(self.rows), int), rng)
        hidden = self.rows.y == UNLABELLED
        return Rows(
            np.where(np.isnan(self.rows.x), np.nan, x), np.where(hidden, UNLABELLED, y), self.rows.weight, 2
        )

    def with_planted_error(self):
        """A model whose sampler is a little wrong: one number of its prior is off."""
        if hasattr(self.model, "dof"):
            return replace(self.model, dof=self.model.dof + 2)
        return replace(self.model, prior=replace(self.model.prior, factor_variance_shape=6.0, loading_sd=0.4))


@dataclass
class CalibrationCase(GenerativeCase):
    """A model of the class given scores. `n_features` is the number of classes, and gaps are labels."""

    def table(self, n_rows=None):
        n_rows, rng = n_rows or self.n_rows, np.random.default_rng(3)
        y = np.arange(n_rows) % self.n_features
        scores = rng.normal(size=(n_rows, self.n_features)) + np.eye(self.n_features)[y]
        y = np.where(self.gaps & (np.arange(n_rows) % 5 == 0), np.nan, y)
        return (scores if self.n_features > 2 else np.diff(scores)), y

    def simulate(self, parameters, rng):
        x = self.rows.x
        if "alpha" in parameters:  # Dirichlet calibration models the scores too
            x = rng.beta(parameters["alpha"], parameters["beta"], x.shape).clip(1e-12, 1 - 1e-12)
        probability = self.model.predictor(as_draws(parameters))(x).probability[0].T
        y = rng.multinomial(1, probability).argmax(axis=1)
        return replace(self.rows, x=x, y=np.where(self.rows.y == UNLABELLED, UNLABELLED, y))

    def with_planted_error(self):
        return replace(self.model, prior=self.model.prior.scaled(3))


Case = GenerativeCase
CASES = {
    "calibration-log-linear": CalibrationCase(lz.LogLinearCalibrator(scores="logit"), gaps=True, nuts=True),
    "calibration-dirichlet": CalibrationCase(
        lz.DirichletCalibrator(prior=lz.DirichletPrior(beta_sd=0.5)), gaps=True, nuts=True
    ),
    "calibration-mapping": CalibrationCase(lz.CouplingCalibrator(), n_features=2, nuts=True),
    "linear": Case(lz.LatentClassifier(2), nuts=True),
    "linear-more-factors-than-features": Case(lz.LatentClassifier(3), n_features=2),
    "linear-gaps": Case(lz.LatentClassifier(2), gaps=True),
    "non-linear-tied": Case(lz.LatentClassifier(2, 2)),
    "non-linear-untied-gaps": Case(lz.LatentClassifier(1, 2, noise="untied"), gaps=True, nuts=True),
    "pooled": Case(lz.GaussianClassifier(), nuts=True),
    "pooled-ties": Case(lz.GaussianClassifier(), ties=True),
    "lda": Case(lz.GaussianClassifier("tied")),
    "qda-t-gaps": Case(lz.GaussianClassifier("full", df=4), gaps=True),
    "naive-bayes": Case(lz.GaussianClassifier("diag")),
    "common-components": Case(lz.CommonComponentsClassifier(3), nuts=True),
    "common-components-spare": Case(lz.CommonComponentsClassifier(7), n_features=2),
    "common-components-diag-gaps": Case(lz.CommonComponentsClassifier(2, covariance_type="diag"), gaps=True),
    "hierarchical": Case(lz.HierarchicalMixtureClassifier(2), nuts=True),
    "hierarchical-t-gaps": Case(lz.HierarchicalMixtureClassifier(2, df=5), gaps=True),
    "mda-gaps": Case(lz.MixtureDiscriminantClassifier([2, 3]), gaps=True),
    "mda-t": Case(lz.MixtureDiscriminantClassifier(2, df=5), nuts=True),
    "mda-rank": Case(lz.MixtureDiscriminantClassifier(2, rank=2), nuts=True),
}
