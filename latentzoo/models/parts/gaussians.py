"""The Wishart-normal block: the prior of the Gaussian classifier's and the mixtures' components.

    shared_precision ~ Wishart(dof, scatter^-1)
    precision[c] ~ Wishart(nu, (nu shared_precision^-1 + ties)^-1)        nu = p + 1 + pooling
    mean[c] ~ Normal(its centre, (shrinkage precision[c])^-1)

That is `covariance_type="pooled"`, where `ties` is zero unless a column has tied values: see `ties.py`.
Under "tied" and "full" the precisions take the first line's prior, and under "diag" a gamma for each feature.
The block is written twice: for PyMC, and then for NumPy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.graphs import is_replaced
from latentzoo.inference.protocol import Distribution, Parameters, Table
from latentzoo.models.parts.ties import Tilted
from latentzoo.numerics import densities
from latentzoo.numerics.data_scale import data_scale
from latentzoo.numerics.structures import BlockStructure
from latentzoo.prior_settings import PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data

COVARIANCE_TYPES = ("pooled", "tied", "full", "diag")


@storable("MixturePrior")
@dataclass(frozen=True)
class MixturePrior(PriorSettings):
    """The prior of `GaussianClassifier` and the mixture classifiers, on standardised features.

    `concentration` may differ by class: give a dict by label, or a sequence if the classes are sorted.

    Attributes:
        concentration: The Dirichlet weight of each class, shared equally among its components.
        pooling: The prior median, per feature, of how many rows' worth of weight the shared covariance has
            in each component's. Its distribution is log-normal.
        pooling_log_sd: The standard deviation of that log-normal.
        shrinkage: The prior mean of how many rows' worth of weight a centre has in the means around it.
            Its distribution is exponential.
        centre_sd: The standard deviation of each centre about 0.
        ridge: Multiplies the weight of the top-level covariance prior, which is otherwise set from the data.
        level_rows: The prior median, per level, of how many rows' worth of weight a categorical column's
            overall shares have in each component's table.
    """

    concentration: Any = 2.0
    pooling: float = 3.0
    pooling_log_sd: float = 1.0
    shrinkage: float = 5.0
    centre_sd: float = 1.0
    ridge: float = 1.0
    level_rows: float = field(default=4.0, kw_only=True)

    strength: ClassVar = {
        "concentration": 1,
        "pooling": 1,
        "shrinkage": 1,
        "centre_sd": -0.5,
        "ridge": 1,
        "level_rows": 1,
    }


def gaussians(model: BlockStructure, table: Table, around: Any, dims: tuple[str, ...]) -> tuple[Any, Any]:
    """Add a Gaussian for each cell of `dims`. Gives the means, and the covariances' Cholesky factors."""
    import pymc as pm
    import pytensor.tensor as pt

    if not model.n_features:  # a table of categories only
        return pt.zeros((*model.tables.shape, 0)), pt.zeros((*model.tables.shape, 0, 0))
    chol = covariances(model, table, dims)
    shrinkage = pm.Exponential("shrinkage", 1 / prior_numbers(model).shrinkage)
    mean = pm.MvNormal("mean", around, chol=chol / pt.sqrt(shrinkage), dims=(*dims, "feature"))
    return mean, pt.broadcast_to(chol, (*model.shapes["mean"], model.n_features))


def covariances(model: BlockStructure, table: Table, dims: tuple[str, ...]) -> Any:
    """Add the precisions. Gives the Cholesky factors of their inverses."""
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.distributions.transforms import CholeskyCovTransform

    prior, p, matrix = prior_numbers(model), model.n_features, ("feature", "feature_bis")
    dof = pt.constant(model.dof, dtype="float64")  # PyMC would truncate a Python float

    if model.covariance_type == "diag":
        precision = pm.Gamma(
            "precision", dof / 2, model.scatter * table.scale**2 / 2, dims=(*dims, "feature")
        )
        return precision[..., None] ** -0.5 * np.eye(p)
    scatter = model.scatter * np.outer(table.scale, table.scale)
    if model.covariance_type == "tied":
        precision = pm.Wishart("precision", dof, np.linalg.inv(scatter), dims=matrix)
    elif model.covariance_type == "full":
        precision = pm.Wishart("precision", dof, np.linalg.inv(scatter), dims=(*dims, *matrix))
    else:
        if model.tie_scatter.any() and not is_replaced("pooling", "shared_precision"):
            pooling, shared = _tilted(model).variables(table.scale)
        else:
            shared = pm.Wishart("shared_precision", dof, np.linalg.inv(scatter), dims=matrix)
            pooling = pm.LogNormal("pooling", np.log(prior.pooling * p), np.float64(prior.pooling_log_sd))
        nu, ties = p + 1 + pooling, np.diag(model.tie_scatter * table.scale**2)
        scale = pt.linalg.inv(nu * pt.linalg.inv(shared) + ties) if ties.any() else shared / nu
        # PyMC's own transform would read its size from the random scale, which then leaks into the density.
        precision = pm.Wishart(
            "precision", nu, scale, dims=(*dims, *matrix), default_transform=CholeskyCovTransform(p)
        )
    return pt.linalg.cholesky(pt.linalg.inv(precision))


def tails(df: float | None) -> Any:
    """What stretches each row's Cholesky factor: 1, or under Student-t a variable `u` for each row."""
    import pymc as pm

    if df is None:
        return 1.0
    return pm.Gamma("u", np.float64(df / 2), np.float64(df / 2), dims="obs")[:, None, None] ** -0.5


def gaussian_terms(model: BlockStructure, values: Parameters) -> Iterator[tuple[str, Distribution]]:
    """The centres and `gaussians`, in NumPy."""
    prior, p = prior_numbers(model), model.n_features
    yield "centre", densities.Normal(0, prior.centre_sd)
    if model.covariance_type == "diag":
        yield "precision", densities.Gamma(model.dof / 2, model.scatter / 2)
    elif model.covariance_type == "pooled":
        if model.tie_scatter.any():
            yield from _tilted(model).terms(values)
        else:
            yield "shared_precision", densities.Wishart(model.dof, model.scatter)
            yield "pooling", densities.LogNormal(np.log(prior.pooling * p), prior.pooling_log_sd)
        nu = p + 1 + float(values["pooling"])
        scatter = nu * np.linalg.inv(values["shared_precision"]) + np.diag(model.tie_scatter)
        yield "precision", densities.Wishart(nu, scatter)
    else:
        yield "precision", densities.Wishart(model.dof, model.scatter)
    yield "shrinkage", densities.Gamma(1, 1 / prior.shrinkage)
    centre = values["centre"].reshape(-1, p)[model.parent].reshape(model.shapes["mean"])
    precision = values["shrinkage"] * values["precision"]
    if model.covariance_type == "diag":
        yield "mean", densities.Normal(centre, precision**-0.5)
    else:
        yield "mean", densities.CorrelatedNormal(centre, precision)


def prior_numbers(model: BlockStructure) -> MixturePrior:
    """The model's prior, or under maximum likelihood placeholders for it."""
    return model.prior if isinstance(model.prior, MixturePrior) else MixturePrior()


def _tilted(model: BlockStructure) -> Tilted:
    prior = prior_numbers(model)
    pooling = densities.LogNormal(np.log(prior.pooling * model.n_features), prior.pooling_log_sd)
    return Tilted(pooling, densities.Wishart(model.dof, model.scatter), model.tie_scatter, model.n_components)


def top_level(
    data: Data, covariance_type: str, n_scales: int, prior: MixturePrior
) -> tuple[float, Floats, Floats]:
    """`dof`, `scatter` and `tie_scatter` for a table whose components have `n_scales` precisions."""
    scale, p = data_scale(data), data.n_features
    ties = scale.tie_variance * data.total_weight / n_scales
    if covariance_type in ("pooled", "tied"):
        dof, scatter = p + 1 + prior.ridge * scale.ridge_rows, np.diag(prior.ridge * scale.ridge)
    # With nothing learnt in common, each starts from two rows' worth of the covariance within classes.
    elif covariance_type == "full":
        dof, scatter = p + 1 + 2 * prior.ridge, 2 * prior.ridge * scale.covariance
    else:
        return 2 + 2.0 * prior.ridge, 2 * prior.ridge * scale.variance + ties, np.zeros(p)
    if covariance_type == "pooled":
        return float(dof), scatter, ties
    return float(dof), scatter + np.diag(ties), np.zeros(p)
