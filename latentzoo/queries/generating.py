"""What a model of the features adds: simulation, imputation and memberships. See `GenerativeClassifier`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import check_choice, check_count, interval_levels, read_seed
from latentzoo.arrays import Ints, Seed, summarise
from latentzoo.fitting.run import ModelFit
from latentzoo.memory import require_memory
from latentzoo.numerics.form import Mixture
from latentzoo.predictive import imputation
from latentzoo.queries.estimate import Estimate, Imputed
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.limits import just_beyond
from latentzoo.tables.rows import UNLABELLED, Rows


def simulate(fit: ModelFit, n_samples: int, random_state: Seed) -> tuple[pd.DataFrame, pd.Series]:
    """New rows and their labels."""
    check_count("n_samples", n_samples)
    rng, mixture = read_seed(fit.spec.random_state if random_state is None else random_state), fit.mixture()
    size = 48.0 * n_samples * (len(fit.schema.columns) + 1)
    require_memory(size, f"Simulating {n_samples:,} rows", "Lower n_samples.")
    rows = mixture.simulate(rng.integers(mixture.n_draws, size=n_samples), rng)
    y = pd.Series(fit.classes[rows.y], name=fit.schema.target)
    return fit.schema.restore(rows), y.astype(
        pd.CategoricalDtype(pd.Index(fit.classes), True)
    ) if fit.schema.ordered else y


def impute(fit: ModelFit, X: Any, y: Any, ci_prob: float) -> Imputed:
    """The model's columns, with the missing cells filled in."""
    levels, schema, coding = interval_levels(ci_prob), fit.schema, fit.schema.coding
    given, rows = schema.select(X), fit.spec.labelled(schema, Dataset.read(X, y, classes=fit.classes))
    filled, gaps = np.repeat(given.values[None], 3, axis=0), np.isnan(given.values)
    chances = {
        j: 1.0 * (column.level(given.values[:, j])[:, None] == np.arange(len(column.values)))
        for j, column in enumerate(coding.columns)
        if column.has_levels
    }
    for mixture, own in _given_labels(fit, fit.mixture(imputation.affordable_draws(schema)), rows):
        if not coding.changed:  # one pass serves all the columns
            found = schema.location + schema.scale * imputation.impute(mixture, rows.take(own), levels)
        for j in np.flatnonzero(gaps[own].any(axis=0)).tolist():
            at = own[gaps[own, j]]
            if not (coding.changed or j in given.censored):
                filled[:, at, j] = coding.columns[j].unbend(found[:, gaps[own, j], j])
                continue
            bound = given.censored[j][:, at] if j in given.censored else np.full((2, len(at)), np.nan)
            filled[:, at, j], chance = imputation.impute_column(
                mixture, coding, given.values[at], j, levels, bound
            )
            if j in chances:
                chances[j][at] = chance
    for j, (limit, side) in given.censored.items():  # the model's own limit may be a looser one
        is_short = side * (filled[..., j] - limit) < 0
        filled[..., j] = np.where(is_short, just_beyond(limit, side), filled[..., j])
    result = Imputed(*(schema.frame(part, given.index) for part in filled))
    result.filled = pd.DataFrame(np.isnan(given.values), given.index, schema.features)
    result.probabilities = {
        coding.names[j]: pd.DataFrame(table, given.index, pd.Index(coding.columns[j].labels))
        for j, table in chances.items()
    }
    return result


def memberships(fit: ModelFit, X: Any, y: Any, level: str, ci_prob: float) -> Estimate:
    """The probability that each row came from each component, or group."""
    levels, data = interval_levels(ci_prob), Dataset.read(X, y, classes=fit.classes)
    rows, kinds = fit.spec.labelled(fit.schema, data), fit.model.membership_levels(fit.classes.tolist())
    check_choice("level", level, kinds)
    names, owner = kinds[level]
    result = np.empty((3, len(rows), len(names)))
    posterior = fit.by_component if level == "component" else fit.aligned
    for mixture, own in _given_labels(fit, fit.mixture(400, posterior=posterior), rows):
        for block in np.array_split(own, 1 + len(own) // 250):
            shares = np.eye(len(names))[owner].T @ mixture.memberships(rows.take(block))[0]
            result[:, block] = summarise(shares.swapaxes(1, 2), levels)
    return Estimate(*(pd.DataFrame(part, data.index, pd.Index(names)) for part in result))


def _given_labels(fit: ModelFit, mixture: Mixture, rows: Rows) -> Iterator[tuple[Mixture, Ints]]:
    """For each label among the rows, the mixture conditioned on it, and the rows that have it."""
    shares = fit.spec.shares_among(fit.classes)
    anyone = mixture if shares is None else mixture.with_class_prior(shares)
    for label in np.unique(rows.y):
        yield anyone if label == UNLABELLED else mixture.given(label), np.flatnonzero(rows.y == label)
