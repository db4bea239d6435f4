"""Exact quantiles of a regression's or a calibrator's default prior, for each parameter that has them."""

from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.special import ndtr

from latentzoo.arrays import Floats
from latentzoo.fitting.run import ModelFit
from latentzoo.inference.curvature import SmoothModel
from latentzoo.models.regression import UNIT, RegressionModel
from latentzoo.numerics import densities
from latentzoo.queries.coefficients import is_ordinal

_GRID = (np.arange(400) + 0.5) / 400


def prior_intervals(fit: ModelFit, levels: list[float]) -> dict[str, Floats]:
    """(level, ...) by variable, in the user's units. A regression of two classes has their difference."""
    model, posterior = fit.model, fit.posterior
    if not isinstance(fit.model, SmoothModel | RegressionModel):
        return {}
    if posterior.replaced or not posterior.prior_is_known:
        return {}
    point, found = posterior.at(0), {}
    for name, prior in model.prior_terms(point):
        if (own := _marginal(prior, point[name].shape)) is not None:
            found[name] = np.array([np.broadcast_to(own.ppf(level), point[name].shape) for level in levels])
    return found | (_coefficients(fit, levels) if isinstance(model, RegressionModel) else {})


def _marginal(prior: Any, shape: tuple[int, ...]) -> Any:
    match prior:
        case densities.Normal(mean, sd):
            return stats.norm(mean, sd)
        case densities.HalfNormal(sd):
            return stats.halfnorm(scale=sd)
        case densities.HalfCauchy(median):
            return stats.halfcauchy(scale=median)
        case densities.LogNormal(log_median, log_sd):
            return stats.lognorm(log_sd, scale=np.exp(log_median))
        case densities.Gamma(alpha, rate):
            return stats.gamma(alpha, scale=1 / rate)
        case densities.Dirichlet(concentration):
            own = np.broadcast_to(concentration, shape)
            return stats.beta(own, own.sum(axis=-1, keepdims=True) - own)
    return None


def _coefficients(fit: ModelFit, levels: list[float]) -> dict[str, Floats]:
    """Each is normal given its part's scale, so its distribution is a mixture over that."""
    model, n_classes = fit.model, len(fit.classes)
    is_one = is_ordinal(fit) or n_classes == 2
    each = np.ones(1) if is_one else np.full(n_classes, UNIT * np.sqrt(1 - 1 / n_classes))
    scales = {part: _marginal(prior, ()).ppf(_GRID) for part, prior in model.scale_priors.items()}
    found = {"intercept": np.outer(_quantiles(model.prior.intercept_sd, levels), each)}
    for part in {*model.levels, "gap"} & scales.keys():
        found[part] = np.outer(_quantiles(scales[part], levels), each)[:, None]
    slopes, widths = model.slopes, scales.get("slope", 1.0)
    if not model.linear or (slopes.mixing is not None and slopes.is_given.any() and "slope" in scales):
        return found
    if slopes.shrinkage == "horseshoe":
        if slopes.mixing is not None:  # each of a sum's terms has a width of its own
            return found
        widths = (1 + np.outer(widths, stats.halfcauchy.ppf(_GRID)) ** -2.0) ** -0.5
    mean, sd = fit.model.slopes.moments(fit.schema.scale)
    mean = np.diff(mean) if n_classes == 2 and mean.shape[1] == 2 else mean
    reach = np.where(slopes.is_given, _quantiles(1.0, levels)[:, None], _quantiles(widths, levels)[:, None])
    return found | {"slope": mean + (reach * sd)[..., None] * each}


def _quantiles(sds: Any, levels: list[float]) -> Floats:
    """Those of an even mixture of centred normals."""

    def excess(value: float, level: float) -> float:
        return float(np.mean(ndtr(value / sds)) - level)

    far = 40 * float(np.max(sds))
    return np.array([optimize.brentq(excess, -far, far, level) for level in levels])
