"""The latent classification model in PyMC: the specification that EM and the Gibbs sampler answer to."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Variable, View
from latentzoo.models.parts.latent_prior import LatentPrior
from latentzoo.models.parts.observed import observe, observed_data
from latentzoo.tables.rows import Data


def latent_graph(
    data: Data,
    coords: dict[str, list[Any]],
    view: View,
    variables: dict[str, Variable],
    prior: LatentPrior,
    noise_scale: Floats,
) -> Any:
    """The linear model, or the non-linear one if `coords` has components."""
    n_classes, n_features = data.n_classes, data.n_features
    n_components = len(coords.get("component", [0]))
    dims = {name: variable.dims for name, variable in variables.items()}
    shape = prior.factor_variance_shape

    with pm.Model(coords=coords) as model:
        class_prob = pm.Dirichlet("class_prob", np.full(n_classes, prior.concentration), dims="category")
        factor_mean = pm.Normal("factor_mean", 0, prior.factor_mean_sd, dims=("category", "factor"))
        factor_variance = pm.InverseGamma("factor_variance", shape, shape, dims=("category", "factor"))
        loadings = pm.Normal("loadings", 0, prior.loading_sd * view.scale[:, None], dims=dims["loadings"])
        noise_variance = pm.InverseGamma(
            "noise_variance", prior.noise_shape, noise_scale * view.scale**2, dims=dims["noise_variance"]
        )
        if n_components == 1:
            weights, loadings, offset = (
                pt.ones((n_classes, 1)),
                loadings[None],
                pt.as_tensor(view.location[None]),
            )
        else:
            concentration = np.full(n_components, prior.concentration / n_components)
            weights = pm.Dirichlet("weights", concentration, dims=("category", "component"))
            offset = pm.Normal("offset", view.location, prior.offset_sd * view.scale, dims=dims["offset"])
        noise_variance = pt.broadcast_to(noise_variance, (n_components, n_features))

        if view.latents:
            x, y = observed_data(data.in_memory(), view)
            pm.Categorical("y", class_prob, observed=y, dims="obs")
            z = pm.Normal("z", factor_mean[y], pt.sqrt(factor_variance[y]), dims=("obs", "factor"))
            m = pm.Categorical("m", weights[y], dims="obs") if n_components > 1 else 0
            signal = (loadings[m] * z[:, None, :]).sum(axis=-1) + offset[m]
            pm.Normal("x", signal, pt.sqrt(noise_variance[m]), observed=x, dims=("obs", "feature"))
            return model

        # With z integrated out, each class within each component is one Gaussian.
        mean = (loadings * factor_mean[:, None, None, :]).sum(axis=-1) + offset
        covariance = (loadings * factor_variance[:, None, None, :]) @ loadings.mT
        covariance += noise_variance[:, :, None] * np.eye(n_features)
        n_cells = n_classes * n_components
        own_cells = np.repeat(np.eye(n_classes), n_components, axis=1)
        observe(
            data,
            view,
            cells=own_cells * (class_prob[:, None] * weights).ravel(),
            mean=mean.reshape((n_cells, n_features)),
            chol=pt.linalg.cholesky(covariance.reshape((n_cells, n_features, n_features))),
            df=None,
            one_each=n_components == 1,
        )
    return model
