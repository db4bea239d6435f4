"""The conjugate Gaussian block in PyMC: the specification that EM and the Gibbs sampler answer to."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform

from latentzoo.inference.protocol import Variable, View
from latentzoo.models.parts.observed import observed_data
from latentzoo.numerics.mixtures.conjugate import DIAG, POOLED, BlockPrior
from latentzoo.tables.rows import Data


def covariance_factors(prior: BlockPrior, variables: dict[str, Variable], view: View) -> Any:
    """Add the precisions to the current model. Gives the Cholesky factors of their inverses."""
    p, dims = len(view.scale), variables["precision"].dims
    scatter = prior.scatter * np.outer(view.scale, view.scale)
    if prior.kind == DIAG:
        precision = pm.Gamma("precision", prior.dof / 2, np.diag(scatter) / 2, dims=dims)
        return precision[..., None] ** -0.5 * np.eye(p)

    dof = pt.constant(prior.dof, dtype="float64")  # PyMC would truncate a Python float
    if prior.kind == POOLED:
        shared = pm.Wishart("shared_precision", dof, np.linalg.inv(scatter), dims=dims[-2:])
        nu = p + 1 + pm.LogNormal("pooling", prior.pooling_log_median, prior.pooling_log_sd)
        # PyMC's own transform would read its size from the random scale, which then leaks into the density.
        precision = pm.Wishart(
            "precision", nu, shared / nu, dims=dims, default_transform=CholeskyCovTransform(p)
        )
        if prior.tie_scatter.any():
            # Observing no event multiplies the density by exp(-rate), which keeps components from
            # narrowing on to tied values, and leaves every update conjugate.
            narrowness = pt.diagonal(precision, axis1=-2, axis2=-1) * prior.tie_scatter * view.scale**2
            pm.Poisson("collapses", narrowness.sum() / 2, observed=0)
    else:
        precision = pm.Wishart("precision", dof, np.linalg.inv(scatter), dims=dims)
    return pt.linalg.cholesky(pt.linalg.inv(precision))


def centres(prior: BlockPrior, variables: dict[str, Variable], view: View) -> Any:
    """Add the centres to the current model."""
    return pm.Normal(
        "centre", view.location, view.scale / prior.centre_precision**0.5, dims=variables["centre"].dims
    )


def means(
    prior: BlockPrior, variables: dict[str, Variable], view: View, chol: Any, shape: tuple[int, ...]
) -> Any:
    """Add the component means, each around its centre, to the current model."""
    own_centre = centres(prior, variables, view).reshape((-1, len(view.scale)))[prior.parent.reshape(shape)]
    shrinkage = pm.Exponential("shrinkage", prior.shrinkage_rate)
    return pm.MvNormal("mean", own_centre, chol=chol / pt.sqrt(shrinkage), dims=variables["mean"].dims)


def observe_with_components(
    data: Data, view: View, cells: Any, mean: Any, chol: Any, df: float | None
) -> None:
    """The textbook form: each row has a component `m`, and under Student-t a precision multiplier `u`."""
    x, y = observed_data(data.in_memory(), view)
    class_prob = cells.sum(axis=1)
    pm.Categorical("y", class_prob, observed=y, dims="obs")
    m = pm.Categorical("m", (cells / class_prob[:, None])[y], dims="obs")
    stretch = 1.0 if df is None else pm.Gamma("u", df / 2, df / 2, dims="obs")[:, None, None] ** -0.5
    pm.MvNormal("x", mean[m], chol=stretch * chol[m], observed=x, dims=("obs", "feature"))
