"""Dirichlet calibration (Gebel and Weihs 2008) as a generative model.

    r_k ~ Beta(alpha_k, beta_k)                    the support that the binary tasks give to class k
    u_k = BetaCDF(r_k; alpha_k, beta_k)            uniform
    S_k = GammaQuantile(u_k; m pi_k)               Gamma distributed
    y ~ Categorical(S / sum(S))
    alpha, beta, m ~ LogNormal        pi ~ Dirichlet

m is the `concentration` and pi the `shares`. A small m gives confident probabilities.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.curvature import SmoothModel
from latentzoo.inference.graphs import weigh
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Predictor, Scores, Table, Variable
from latentzoo.inference.smooth import State
from latentzoo.numerics.calibration.dirichlet_density import (
    HIGHEST_RANK,
    LOG_BETA_CENTRE,
    LOWEST_RANK,
    DirichletDensity,
    log_strength,
    moment_estimates,
    pack,
    unpack,
)
from latentzoo.numerics.densities import Dirichlet, LogNormal
from latentzoo.numerics.softmax import log_softmax
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows


@storable("DirichletPrior")
@dataclass(frozen=True)
class DirichletPrior(PriorSettings):
    """The prior of Dirichlet calibration.

    Attributes:
        concentration_sd: The standard deviation of log m about 0.
        beta_sd: That of each log alpha and log beta about 1.
        share_count: The Dirichlet prior's count for each class's share.
    """

    concentration_sd: float = 0.5
    beta_sd: float = 1.5
    share_count: float = 2.0

    strength: ClassVar = {"concentration_sd": -0.5, "beta_sd": -0.5, "share_count": 1}


def class_support(proportions: Floats, code: Ints) -> Floats:
    """r (row, class): the geometric mean of a class's side of each task that it takes part in."""
    total = np.log(proportions) @ (code > 0).T + np.log1p(-proportions) @ (code < 0).T
    return np.asarray(np.exp(total / np.abs(code).sum(axis=1)))


@storable("DirichletModel")
@dataclass(frozen=True, eq=False)
class DirichletModel(SmoothModel):
    """The model of rows of class supports."""

    prior: DirichletPrior | Flat

    def graph(self, table: Table) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from latentzoo.numerics.calibration.gamma_graph import log_gamma_quantile

        prior, rows = self.prior, table.rows
        assert isinstance(prior, DirichletPrior)
        alpha = pm.LogNormal("alpha", LOG_BETA_CENTRE, np.float64(prior.beta_sd), dims="category")
        beta = pm.LogNormal("beta", LOG_BETA_CENTRE, np.float64(prior.beta_sd), dims="category")
        shares = pm.Dirichlet("shares", np.full(rows.n_classes, prior.share_count), dims="category")
        concentration = pm.LogNormal("concentration", 0, np.float64(prior.concentration_sd))

        support = pm.Beta("support", alpha, beta, observed=rows.x, dims=("obs", "category"))
        labelled, dim = table.labelled_obs()
        rank = pt.clip(pt.betainc(alpha, beta, support[labelled]), LOWEST_RANK, HIGHEST_RANK)
        log_strengths = log_gamma_quantile(rank, concentration * shares)
        y = pm.Categorical("y", logit_p=log_strengths, observed=rows.y[labelled], dims=dim)
        weigh("support_weights", support, rows.weight)
        weigh("label_weights", y, rows.weight[labelled])

    # The same model in NumPy, for EM, Gibbs and prediction.

    @property
    def variables(self) -> dict[str, Variable]:
        return {
            "alpha": Variable(("category",)),
            "beta": Variable(("category",)),
            "shares": Variable(("category",), is_simplex=True),
            "concentration": Variable(()),
        }

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return {"category": classes}

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        assert isinstance(self.prior, DirichletPrior)
        yield "alpha", LogNormal(LOG_BETA_CENTRE, self.prior.beta_sd)
        yield "beta", LogNormal(LOG_BETA_CENTRE, self.prior.beta_sd)
        yield "shares", Dirichlet(self.prior.share_count)
        yield "concentration", LogNormal(0, self.prior.concentration_sd)

    def predictor(self, draws: Parameters) -> Predictor:
        alpha, beta = draws["alpha"][..., None], draws["beta"][..., None]
        shape = (draws["concentration"][:, None] * draws["shares"])[..., None]

        def predict(rows: Rows) -> Scores:
            support = rows.x.T
            log_probability = log_softmax(log_strength(support, alpha, beta, shape), axis=1)
            density = (alpha - 1) * np.log(support) + (beta - 1) * np.log1p(-support) - betaln(alpha, beta)
            return Scores(np.exp(np.maximum(log_probability, -700)), density.sum(axis=1))

        return predict

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        """The paper's estimates by the method of moments, with m = 1."""
        return moment_estimates(data.in_memory())

    def densities(self, data: Data, sampling: bool) -> list[DirichletDensity]:
        sizes = {} if isinstance(self.prior, str) else vars(self.prior)
        return [DirichletDensity(data.in_memory(), sampling, **sizes)]

    def pack(self, parameters: Parameters) -> list[State]:
        return [State(pack(parameters))]

    def unpack(self, states: list[State]) -> Parameters:
        return unpack(states[0].point)
