"""Draws from a classifier's prior or posterior, and the data sets that they would have produced."""

import copy
from typing import Any, NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.inference.protocol import Parameters, Posterior
from latentzoo.inference.results import change_units
from latentzoo.plots.inputs import some_rows
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import UNLABELLED

N_REPLICATES = 200
_MOST_ROWS = 2000
_MOST_CELLS = 50_000
_GRAPH_ROWS = 50


class Replicates(NamedTuple):
    """A table beside simulated ones with the same labels and the same missing cells, in the user's units."""

    observed: Floats
    """(row, feature)."""
    simulated: Floats
    """(replicate, row, feature)."""

    def misfit(self) -> tuple[Floats, Floats]:
        """For each feature, how far its distribution lies from the simulated ones, and how rare that is.

        The distance is the largest gap between two distribution functions, as in Kolmogorov and Smirnov's
        test. The rarity is the share of simulated tables that lie as far from the pool of them all.
        """
        distance, rarity = np.zeros(self.observed.shape[1]), np.ones(self.observed.shape[1])
        for j in np.flatnonzero(~np.isnan(self.observed).all(axis=0)).tolist():
            observed, simulated = self.feature(j)
            knots = np.quantile(simulated[:20], np.linspace(0.01, 0.99, 99))
            curves = [
                np.searchsorted(np.sort(table), knots) / len(observed) for table in (observed, *simulated)
            ]
            gaps = np.abs(curves - np.mean(curves[1:], axis=0)).max(axis=1)
            distance[j], rarity[j] = gaps[0], np.mean(gaps >= gaps[0])
        return distance, rarity

    def feature(self, j: int) -> tuple[Floats, Floats]:
        """One feature's seen cells (row), and their simulated twins (replicate, row)."""
        seen = ~np.isnan(self.observed[:, j])
        return self.observed[seen, j], self.simulated[:, seen, j]


def thinned[T](classifier: T, most: int = N_REPLICATES) -> T:
    """The classifier with no more draws than a picture needs."""
    if not isinstance(classifier, ModelClassifier):
        return classifier
    return _with_draws(classifier, classifier.posterior_.thinned(most))


def under_prior[T: ModelClassifier](classifier: T, X: Any, y: Any, rng: np.random.Generator) -> T:
    """The fitted classifier with draws from its PyMC model's prior in place of its posterior."""
    import pymc as pm

    # The fitted classifier lends its priors, so a few labelled rows are enough to build the graph.
    few = np.flatnonzero(classifier.schema_.rows(X, y).y != UNLABELLED)[:_GRAPH_ROWS]
    graph = classifier.to_pymc(take_rows(X, few), take_rows(y, few))
    variables, schema = classifier.model_.variables, classifier.schema_
    values = pm.draw([graph[name] for name in variables], N_REPLICATES, rng, mode="FAST_COMPILE")
    draws = dict(zip(variables, values, strict=True))
    return _with_draws(
        classifier, change_units(draws, variables, -schema.location / schema.scale, 1 / schema.scale)
    )


def replicate_features(
    classifier: GenerativeClassifier, X: Any, y: Any, rng: np.random.Generator
) -> Replicates:
    """Simulate the table again and again, each time from one draw and with the labels as they are."""
    schema, rows = classifier.schema_, classifier.schema_.rows(X, y)
    chosen = some_rows(len(rows), min(_MOST_ROWS, max(200, _MOST_CELLS // rows.n_features)))
    observed, labels = schema.select(X).values[chosen], rows.y[chosen]
    mixture = thinned(classifier)._mixture()
    simulated = np.empty((N_REPLICATES, *observed.shape))
    for label in np.unique(labels):
        own = labels == label
        given = mixture if label == UNLABELLED else mixture.with_class_prior(np.eye(rows.n_classes)[label])
        draw_of_row = np.repeat(np.arange(N_REPLICATES) % mixture.n_draws, own.sum())
        simulated[:, own] = given.simulate(draw_of_row, rng)[0].reshape(N_REPLICATES, own.sum(), -1)
    simulated = schema.location + schema.scale * simulated
    # Counts and codes were recorded as whole numbers, so their twins are too.
    whole = (np.isnan(observed) | (observed == np.round(observed))).all(axis=0)
    simulated[..., whole] = np.round(simulated[..., whole])
    simulated[:, np.isnan(observed)] = np.nan
    return Replicates(observed, simulated)


def replicate_labels(probability: Floats, rng: np.random.Generator) -> Ints:
    """Class numbers (replicate, row), drawn from probabilities (draw, row, class)."""
    bounds = probability.cumsum(axis=2)[..., :-1]
    return np.array(
        [
            (rng.random((bounds.shape[1], 1)) > bounds[r % len(bounds)]).sum(axis=1)
            for r in range(N_REPLICATES)
        ]
    )


def _with_draws[T: ModelClassifier](classifier: T, draws: Parameters) -> T:
    twin = copy.copy(classifier)
    twin.posterior_ = Posterior(draws, chains=1)
    for name in [name for name in vars(twin) if name.startswith("_cached")]:
        delattr(twin, name)
    return twin
