"""Data from several local processes, after the simulation study of Schiffner and Weihs (2008)."""

import math
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist
from scipy.special import logsumexp

from latentzoo.arguments import check_count, check_flag, check_number, read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.datasets.samples import (
    Sample,
    SampleWithProbabilities,
    as_probabilities,
    as_sample,
    numbered,
)
from latentzoo.memory import require_memory

_LARGEST_TO_SMALLEST_PRIOR = 3.0
_N_LAYOUTS = 10

# Johnson's unbounded family, sinh((z + shift) / stretch), with its mean and standard deviation.
_SHIFT, _STRETCH = 1.0, 1.5
_OMEGA = math.exp(_STRETCH**-2)
_JOHNSON_MEAN = math.sqrt(_OMEGA) * math.sinh(_SHIFT / _STRETCH)
_JOHNSON_SD = math.sqrt((_OMEGA - 1) * (_OMEGA * math.cosh(2 * _SHIFT / _STRETCH) + 1) / 2)


@dataclass(frozen=True)
class _Subgroup:
    """The distribution of one class within one process."""

    label: int
    weight: float
    mean: Floats
    correlation_root: Floats
    skew_signs: Floats | None  # None for a normal subgroup

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((n_rows, len(self.mean))) @ self.correlation_root.T
        if self.skew_signs is not None:
            skewed = np.sinh((self.skew_signs * noise + _SHIFT) / _STRETCH)
            noise = self.skew_signs * (skewed - _JOHNSON_MEAN) / _JOHNSON_SD
        return self.mean + noise

    def log_joint(self, features: Floats) -> Floats:
        """log p(x, subgroup), up to a constant that all subgroups share."""
        noise = features - self.mean
        log_scale = np.log(np.diag(self.correlation_root)).sum()
        if self.skew_signs is not None:
            skewed = self.skew_signs * noise * _JOHNSON_SD + _JOHNSON_MEAN
            noise = self.skew_signs * (_STRETCH * np.arcsinh(skewed) - _SHIFT)
            log_scale = log_scale + np.log1p(skewed**2).sum(axis=1) / 2
        whitened = solve_triangular(self.correlation_root, noise.T, lower=True)
        return np.asarray(math.log(self.weight) - log_scale - (whitened**2).sum(axis=0) / 2)


class _Settings(TypedDict, total=False):
    n_processes: int
    equal_process_priors: bool
    process_distance: float
    n_classes: int
    equal_class_priors: bool
    class_distance: float
    n_features: int
    useless_fraction: float
    dependent: bool
    non_normal: bool
    population_seed: int
    random_state: Seed


@overload
def make_local_processes(
    n_samples: int = ..., *, return_probabilities: Literal[False] = ..., **settings: Unpack[_Settings]
) -> Sample: ...
@overload
def make_local_processes(
    n_samples: int = ..., *, return_probabilities: Literal[True], **settings: Unpack[_Settings]
) -> SampleWithProbabilities: ...
def make_local_processes(
    n_samples: int = 3000,
    *,
    n_processes: int = 2,
    equal_process_priors: bool = False,
    process_distance: float = 10.0,
    n_classes: int = 3,
    equal_class_priors: bool = False,
    class_distance: float = 2.6,
    n_features: int = 4,
    useless_fraction: float = 0.0,
    dependent: bool = False,
    non_normal: bool = False,
    population_seed: int = 0,
    random_state: Seed = None,
    return_probabilities: bool = False,
) -> Sample | SampleWithProbabilities:
    """Draw rows from a population in which every class occurs in each of several processes.

        process j ~ Categorical(process priors)
        class k   ~ Categorical(class priors of j)
        z         ~ Normal(0, correlation[k, j])
        x         = centre[j] + offset[k] + T(z)

    T is the identity, or a Johnson transformation to skewed, heavy-tailed noise of unit variance.

    Args:
        n_samples: The number of rows.
        n_processes: The number of processes.
        equal_process_priors: Otherwise the commonest process is three times as likely as the rarest.
        process_distance: The root mean square gap between two processes' centres, per useful feature,
            in standard deviations of the noise.
        n_classes: The number of classes.
        equal_class_priors: Otherwise they range over a factor of three, in another order in each process.
        class_distance: As `process_distance`, between two classes within a process.
        n_features: The number of features, useless ones included.
        useless_fraction: The share of features, the last ones, that are pure noise.
        dependent: Whether each class in each process has its own random correlation matrix.
        non_normal: Whether the Johnson transformation is applied.
        population_seed: Fixes the centres, offsets, priors and correlations. Calls that differ only in
            `n_samples` and `random_state` draw from the same population.
        random_state: Fixes the rows.
        return_probabilities: Whether to return the true p(class | x) too.

    Returns:
        `X, y`, and with `return_probabilities` a table with one column per class in sorted order.
    """
    check_count("n_samples", n_samples)
    check_count("n_processes", n_processes)
    check_count("n_classes", n_classes, minimum=2)
    check_count("n_features", n_features)
    check_count("population_seed", population_seed, minimum=0)
    _check_range("process_distance", process_distance, below=math.inf)
    _check_range("class_distance", class_distance, below=math.inf)
    _check_range("useless_fraction", useless_fraction, below=1)
    check_flag("equal_process_priors", equal_process_priors)
    check_flag("equal_class_priors", equal_class_priors)
    check_flag("dependent", dependent)
    check_flag("non_normal", non_normal)
    n_useful = max(1, n_features - round(useless_fraction * n_features))
    n_subgroups = n_processes * n_classes
    require_memory(
        8.0 * n_subgroups * n_useful**2
        + 8.0 * n_samples * (5 * n_features + 3 * n_classes + 3 * n_processes),
        f"Drawing {n_samples:,} rows of {n_features:,} features",
        "Lower n_samples or n_features.",
    )

    # The spawn key keeps the population independent of the rows when both seeds are the same number.
    nature = np.random.default_rng(np.random.SeedSequence(population_seed, spawn_key=(2008,)))
    centres = _scattered_points(n_processes, n_useful, process_distance, nature)
    offsets = _scattered_points(n_classes, n_useful, class_distance, nature)
    subgroups = [
        _Subgroup(
            label=label,
            weight=process_prior * class_prior,
            mean=centre + offsets[label],
            correlation_root=_correlation_root(n_useful, nature) if dependent else np.eye(n_useful),
            skew_signs=_signs(n_useful, nature) if non_normal else None,
        )
        for centre, process_prior in zip(centres, _priors(n_processes, equal_process_priors), strict=True)
        for label, class_prior in enumerate(nature.permutation(_priors(n_classes, equal_class_priors)))
    ]

    rng = read_seed(random_state)
    useful, classes = _draw_rows(subgroups, n_samples, rng)
    useless = rng.standard_normal((n_samples, n_features - n_useful))
    class_names = numbered("class_", n_classes)
    sample = as_sample(np.hstack([useful, useless]), classes, class_names)
    if not return_probabilities:
        return sample
    log_joint = [
        logsumexp([subgroup.log_joint(useful) for subgroup in subgroups if subgroup.label == label], axis=0)
        for label in range(n_classes)
    ]
    return *sample, as_probabilities(np.column_stack(log_joint), class_names)


def _draw_rows(subgroups: list[_Subgroup], n_rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    counts = rng.multinomial(n_rows, [subgroup.weight for subgroup in subgroups])
    features = np.vstack([subgroup.draw(n, rng) for subgroup, n in zip(subgroups, counts, strict=True)])
    classes = np.repeat([subgroup.label for subgroup in subgroups], counts)
    order = rng.permutation(n_rows)
    return features[order], classes[order]


def _priors(count: int, equal: bool) -> Floats:
    weights = np.linspace(1.0, 1.0 if equal else _LARGEST_TO_SMALLEST_PRIOR, count)
    return np.asarray(weights / weights.sum())


def _scattered_points(count: int, n_dims: int, distance: float, rng: np.random.Generator) -> Floats:
    """Random points around zero whose root mean square gap, per coordinate, is exactly `distance`."""
    if count == 1:
        return np.zeros((1, n_dims))
    layouts = []
    for points in rng.standard_normal((_N_LAYOUTS, count, n_dims)):
        gap = math.sqrt(pdist(points, "sqeuclidean").mean() / n_dims)
        layouts.append((points - points.mean(axis=0)) / gap)
    # The best spread of several, or two points would now and then all but coincide.
    return np.asarray(distance * max(layouts, key=lambda points: pdist(points).min()))


def _correlation_root(n_dims: int, rng: np.random.Generator) -> Floats:
    """The Cholesky factor of the correlation that one common factor with random loadings induces."""
    loadings = rng.uniform(0.5, 0.9, size=n_dims) * _signs(n_dims, rng)
    return np.asarray(
        np.linalg.cholesky(np.outer(loadings, loadings) + np.diag(1 - loadings**2)), dtype=float
    )


def _signs(count: int, rng: np.random.Generator) -> Floats:
    return 2.0 * rng.integers(2, size=count) - 1.0


def _check_range(name: str, value: object, below: float) -> None:
    check_number(name, value, f"a number of at least 0 and below {below}", lambda number: 0 <= number < below)
