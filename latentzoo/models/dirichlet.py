"""Dirichlet calibration (Gebel and Weihs 2008) as a generative model.

    r_k ~ Beta(alpha_k, beta_k)                    the support that the binary tasks give to class k
    u_k = BetaCDF(r_k; alpha_k, beta_k)            uniform
    S_k = GammaQuantile(u_k; m pi_k)               Gamma distributed
    y ~ Categorical(S / sum(S))
    alpha, beta, m ~ LogNormal        pi ~ Dirichlet

m is the `concentration` and pi the `shares`. A small m gives confident probabilities.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln

from latentzoo.arguments import check_positive
from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Predictor, Scores, Variable, View
from latentzoo.numerics.calibration.curvature import log_softmax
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
from latentzoo.numerics.calibration.dirichlet_sampler import DirichletChain
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED, Data


@storable("DirichletPrior")
@dataclass(frozen=True)
class DirichletPrior:
    """The prior of Dirichlet calibration.

    Attributes:
        concentration_sd: The standard deviation of log m about 0.
        beta_sd: That of each log alpha and log beta about 1.
        share_count: The Dirichlet prior's count for each class's share.
    """

    concentration_sd: float = 0.5
    beta_sd: float = 1.5
    share_count: float = 2.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, value)

    def scaled(self, factor: float) -> "DirichletPrior":
        """A prior that is `factor` times as strong."""
        check_positive("factor", factor)
        root = factor**0.5
        return DirichletPrior(self.concentration_sd / root, self.beta_sd / root, self.share_count * factor)


def class_support(proportions: Floats, code: Ints) -> Floats:
    """r (row, class): the geometric mean of a class's side of each task that it takes part in."""
    total = np.log(proportions) @ (code > 0).T + np.log1p(-proportions) @ (code < 0).T
    return np.asarray(np.exp(total / np.abs(code).sum(axis=1)))


@storable("DirichletModel")
@dataclass(frozen=True, eq=False)
class DirichletModel:
    """The model of rows of class supports. A `prior` of None is flat."""

    prior: DirichletPrior | None

    @property
    def variables(self) -> dict[str, Variable]:
        return {
            "alpha": Variable(("category",)),
            "beta": Variable(("category",)),
            "shares": Variable(("category",), is_simplex=True),
            "concentration": Variable(()),
        }

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return {"category": classes}

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: View) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from latentzoo.models.parts.gamma_quantile import log_gamma_quantile

        assert self.prior is not None
        rows = data.in_memory()
        known = rows.y != UNLABELLED
        with pm.Model(coords=coords | {"obs": range(len(rows))}) as graph:
            alpha = pm.LogNormal("alpha", LOG_BETA_CENTRE, np.float64(self.prior.beta_sd), dims="category")
            beta = pm.LogNormal("beta", LOG_BETA_CENTRE, np.float64(self.prior.beta_sd), dims="category")
            shares = pm.Dirichlet("shares", np.full(rows.n_classes, self.prior.share_count), dims="category")
            concentration = pm.LogNormal("concentration", 0, np.float64(self.prior.concentration_sd))
            plain = known.all() and (rows.weight == 1).all()
            if plain:
                support = pm.Beta("support", alpha, beta, observed=rows.x, dims=("obs", "category"))
            else:
                pm.Potential("support", rows.weight @ pm.logp(pm.Beta.dist(alpha, beta), rows.x))
                support = rows.x[known]
            rank = pt.clip(pt.betainc(alpha, beta, support), LOWEST_RANK, HIGHEST_RANK)
            logits = log_gamma_quantile(rank, concentration * shares)
            if plain:
                pm.Categorical("y", logit_p=logits, observed=rows.y, dims="obs")
            else:
                likelihood = pm.logp(pm.Categorical.dist(logit_p=logits), rows.y[known])
                pm.Potential("y", rows.weight[known] * likelihood)
        return graph

    def log_prior(self, parameters: Parameters) -> float:
        if self.prior is None:
            return 0.0
        shapes, shares = np.r_[parameters["alpha"], parameters["beta"]], parameters["shares"]
        return float(
            stats.lognorm.logpdf(shapes, self.prior.beta_sd, scale=np.exp(LOG_BETA_CENTRE)).sum()
            + stats.lognorm.logpdf(parameters["concentration"], self.prior.concentration_sd)
            + stats.dirichlet.logpdf(shares, np.full(len(shares), self.prior.share_count))
        )

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        """The paper's estimates by the method of moments, with m = 1."""
        return moment_estimates(data.in_memory())

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """A step of Fisher scoring. The EM that an exponential latent variable allows is far slower."""
        density = self._density(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            height, point = density.scoring_step(pack(parameters), natural=True)
            return height, unpack(point)

        return step

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return DirichletChain(self._density(data), pack(start), rng)

    def sweeps_per_draw(self, data: Data) -> int:
        return 1

    def predictor(self, draws: Parameters) -> Predictor:
        alpha, beta = draws["alpha"][..., None], draws["beta"][..., None]
        shape = (draws["concentration"][:, None] * draws["shares"])[..., None]

        def predict(x: Floats) -> Scores:
            support = x.T
            log_probability = log_softmax(log_strength(support, alpha, beta, shape), axis=1)
            density = (alpha - 1) * np.log(support) + (beta - 1) * np.log1p(-support) - betaln(alpha, beta)
            return Scores(np.exp(np.maximum(log_probability, -700)), density.sum(axis=1))

        return predict

    def align(self, draws: Parameters) -> Parameters:
        return draws

    def _density(self, data: Data) -> DirichletDensity:
        if self.prior is None:
            return DirichletDensity(data.in_memory(), np.inf, np.inf, 0.0)
        return DirichletDensity(data.in_memory(), **vars(self.prior))
