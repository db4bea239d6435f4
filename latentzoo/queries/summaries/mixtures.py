"""The summary of the Gaussian classifier and of the mixtures."""

import numpy as np

from latentzoo.fitting.run import ModelFit
from latentzoo.numerics.clusters import OVERLAPPING, Cluster, Members, find_clusters
from latentzoo.queries.summaries.features import Features
from latentzoo.queries.summaries.listing import Listing

_SAME = 1e-4


def listing_of(fit: ModelFit, ci_prob: float) -> Listing:
    """The shares, and then each cluster's features. A covariance that all of them share is given once."""
    model, features, classes = fit.model, Features(fit.schema), fit.classes.tolist()
    width = model.n_features if model.covariance_type == "diag" else model.n_features**2 // 2
    listing = Listing(fit.by_component, ci_prob, model.n_scales * width)
    mixture = model.mixture(listing.draws)
    class_shares = (mixture.split @ mixture.mass[..., None])[..., 0]
    listing.add("share", class_shares, label=classes)

    # Maximum likelihood is reported as it came out, as other programs print it.
    found = find_clusters(mixture, fit.schema.class_counts.sum(), _SAME if model.is_flat else OVERLAPPING)
    is_shared = model.covariance_type == "tied" and all(len(members) == 1 for members in found)
    for members in found:
        cluster, users = Cluster.of(mixture, members), np.flatnonzero(model.allowed[:, members[0]])
        place = {"label": None if model.shares_components else classes[users[0]]}
        if model.shares_components or model.sizes.max() > 1:
            place["component"] = _name(members, int(model.choices[users[0], 0]))
            weights = cluster.joint[:, users] / np.maximum(class_shares[:, users], 1e-300)
            listing.add("weight", weights, label=[classes[k] for k in users], component=place["component"])
        features.add_moments(listing, cluster, **place)
        if not is_shared:
            features.add_spread(listing, cluster, **place)
    if is_shared:
        features.add_spread(listing, cluster)
    return listing


def _name(members: Members, first: int) -> str:
    """By their numbers within the class, as in `memberships`."""
    return "+".join(str(member - first) for member in members)
