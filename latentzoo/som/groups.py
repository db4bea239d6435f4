"""Groups of units on a map, judged by the silhouette of their rows."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score

from latentzoo.arrays import Floats, Ints
from latentzoo.som.maps import TrainedMap


def best_groups(
    trained: TrainedMap, X: Floats, sizes: Sequence[int], rng: np.random.Generator
) -> tuple[Ints, float]:
    """Each row's group and the silhouette, for whichever number of groups in `sizes` scores best."""
    occupied, unit_of_row, hits = np.unique(trained.winners, return_inverse=True, return_counts=True)
    distances = pairwise_distances(X)
    candidates = []
    # Columns with few distinct values may fill fewer units than there should be groups.
    for size in sorted({min(size, len(occupied), len(X) - 1) for size in sizes} - {1}):
        groups = _k_means(trained.codebook[occupied], size, rng, hits)[unit_of_row]
        candidates.append((groups, float(silhouette_score(distances, groups, metric="precomputed"))))
    return max(
        candidates, key=lambda candidate: candidate[1], default=(np.zeros(len(X), dtype=np.int64), 0.0)
    )


def discrimination(X: Floats, groups: Ints) -> Floats:
    """For each column, the share of its variance that lies between the groups.

    Single units would not do in place of groups: a map spends its spare units on following noise.
    """
    centred = X - X.mean(axis=0)
    members = [centred[groups == group] for group in np.unique(groups)]
    between = np.sum([len(rows) * rows.mean(axis=0) ** 2 for rows in members], axis=0)
    return np.asarray(between / np.maximum((centred**2).sum(axis=0), 1e-12))


def chance_silhouette(n_rows: int, n_features: int, n_groups: int, rng: np.random.Generator) -> float:
    """The silhouette of as many groups in independent Gaussian noise. It rises as columns are removed."""
    if n_groups == 1:
        return 0.0
    noise = rng.standard_normal((n_rows, n_features))
    return float(silhouette_score(noise, _k_means(noise, n_groups, rng)))


def _k_means(points: Floats, size: int, rng: np.random.Generator, weights: Ints | None = None) -> Ints:
    model = KMeans(size, n_init=3, random_state=int(rng.integers(2**31)))
    return np.asarray(model.fit(points, sample_weight=weights).labels_)
