"""The summary of the latent classification model."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from latentzoo.arrays import Floats
from latentzoo.fitting.run import ModelFit
from latentzoo.numerics.clusters import Cluster, occupied
from latentzoo.numerics.latent.rotation import Rotated, rotated
from latentzoo.numerics.scales import Factored
from latentzoo.queries.summaries.features import Features
from latentzoo.queries.summaries.listing import Listing

_POINTS = 128


def factor_name(number: int) -> str:
    """That of a rotated factor, which is not the factor of that number in `idata_`."""
    return f"varimax_{number}"


def rotated_loadings(fit: ModelFit, component: int, standardize: bool) -> Floats:
    """The summary's (draw, feature, factor): as correlations, or else in the model's units."""
    found = rotated(fit.model, _empty_listing(fit).draws, component)
    return found.loadings if standardize else found.loadings * found.sd[..., None]


def listing_of(fit: ModelFit, ci_prob: float) -> Listing:
    """The shares, each analyser's loadings and factors, and what they imply of the features in each class."""
    model, features, classes = fit.model, Features(fit.schema), fit.classes.tolist()
    listing = _empty_listing(fit, ci_prob)
    draws, size = listing.draws, model.n_components
    listing.add("share", draws["class_prob"], label=classes)
    weights = draws.get("weights", np.ones((len(draws["class_prob"]), len(classes), 1)))
    for m in occupied(draws["class_prob"][..., None] * weights, fit.schema.class_counts.sum()).tolist():
        place: dict[str, Any] = {} if model.is_linear else {"component": str(m)}
        if place:
            listing.add("weight", weights[..., m], label=classes, **place)
        if model.n_features:
            _add_factors(listing, rotated(model, draws, m), features.names, classes, **place)

    mixture, parts, coding = model.mixture(draws), model.components(draws), fit.schema.coding
    for k, label in enumerate(classes):
        own = tuple(range(k * size, (k + 1) * size))
        cluster = Cluster.of(mixture, own, correlated=False)
        features.add_moments(listing, cluster, label=label)
        for j in np.flatnonzero(np.isin(coding.forms, ("sticks", "grades"))).tolist():
            at = np.flatnonzero(coding.source == j)
            cuts = coding.layout.cuts[at[0]] if coding.forms[j] == "grades" else None
            chances = sum(weights[:, k, m, None] * _chances(parts, c, at, cuts) for m, c in enumerate(own))
            features.add_levels(listing, j, np.asarray(chances), label=label)
        features.add_spread(listing, cluster, label=label)
    return listing


def _empty_listing(fit: ModelFit, ci_prob: float = 0.9) -> Listing:
    """Rotation aligns the factors, but not the components."""
    model = fit.model
    posterior = fit.posterior if model.is_linear else fit.aligned
    return Listing(posterior, ci_prob, 4 * model.n_components * model.n_features * model.n_factors)


def _add_factors(
    listing: Listing, found: Rotated, names: list[str], classes: list[Any], **place: Any
) -> None:
    factors = [factor_name(a) for a in range(found.loadings.shape[2])]
    for a, factor in enumerate(factors):
        listing.add("loading", found.loadings[..., a], **place, feature=names, detail=factor)
    listing.add("communality", found.communality, **place, feature=names)
    listing.add("variance explained", (found.loadings**2).mean(axis=1), **place, detail=factors)
    sd, (first, second) = np.sqrt(np.diagonal(found.covariance, 0, 2, 3)), np.triu_indices(len(factors), 1)
    correlation = found.covariance[..., first, second] / (sd[..., first] * sd[..., second])
    pairs = [f"{factors[a]}, {factors[b]}" for a, b in zip(first, second, strict=True)]
    for k, label in enumerate(classes):
        listing.add("factor mean", found.mean[:, k], label=label, **place, detail=factors)
        listing.add("factor SD", sd[:, k], label=label, **place, detail=factors)
        listing.add("factor correlation", correlation[:, k], label=label, **place, detail=pairs)


def _chances(parts: Factored, component: int, at: Any, cuts: Floats | None) -> Floats:
    """(draw, level) for a column under the probit link: an ordinal one if it has `cuts`."""
    own = Factored(
        parts.mean[..., at], parts.loadings[:, :, at], parts.factor_variance, parts.noise_variance[..., at]
    )
    mean, root = own.mean[:, component], np.linalg.cholesky(own.covariance([component])[:, 0])
    if cuts is not None:
        return np.asarray(np.diff(ndtr((cuts - mean) / root[:, 0]), prepend=0, append=1))
    # Each level is the first whose latent value is above 0, which the GHK simulator follows in one pass.
    points = qmc.Sobol(len(at), rng=0).random(_POINTS if len(at) > 1 else 1)
    left, normals = (
        np.ones((len(at) + 1, len(mean), len(points))),
        np.zeros((len(mean), len(at), len(points))),
    )
    for i in range(len(at)):
        below = ndtr(-(mean[:, i, None] + (root[:, i, None] @ normals)[:, 0]) / root[:, i, i, None])
        left[i + 1], normals[:, i] = left[i] * below, ndtri(np.maximum(points[:, i] * below, 1e-300))
    return np.asarray(-np.diff(left.mean(axis=2).T, append=0))
