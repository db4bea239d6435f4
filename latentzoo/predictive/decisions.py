"""From class probabilities to decisions: other prevalences, unequal costs, and the shares in a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.numerics.anchoring import with_mean
from latentzoo.tables.order import refuse_by_position

_KEPT_DRAWS = 4000


def read_class_prior(class_prior: Any, classes: Labels) -> Floats:
    """Class shares from "uniform", a mapping or Series by label, or a sequence for sorted classes."""
    names = classes.tolist()
    if isinstance(class_prior, str) and class_prior == "uniform":
        return np.full(len(names), 1 / len(names))
    if isinstance(class_prior, Mapping | pd.Series):
        given = dict(class_prior.items())
        if set(given) != set(names):
            raise InputError(f"class_prior names {list(given)}, but the classes are {names}.")
        class_prior = [given[name] for name in names]
    elif _numbers(class_prior).size == len(names):
        refuse_by_position("class_prior", classes, "Give a dict from each label to its share.")
    shares = _numbers(class_prior)
    if shares.shape != (len(names),):
        raise InputError(f'class_prior must be "uniform", or one share for each of the classes {names}.')
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 0.011):
        raise InputError(f"class_prior must be shares of 0 or more that sum to 1, not {shares.tolist()}.")
    return np.asarray(shares / shares.sum())


def read_loss(loss: Any, classes: Labels, *, by_position: bool = False) -> Floats:
    """The cost of each (true class, decision). None costs 1 for every mistake.

    `by_position` says that an array is known to follow `classes`.
    """
    names = classes.tolist()
    if loss is None:
        return 1 - np.eye(len(names))
    if isinstance(loss, pd.DataFrame):
        if set(loss.index) != set(names) or set(loss.columns) != set(names):
            raise InputError(f"The rows and the columns of loss must both be the classes {names}.")
        loss = loss.reindex(index=names, columns=names)
    elif not by_position:
        refuse_by_position("loss", classes, f"Give pd.DataFrame(loss, index={names}, columns={names}).")
    costs = _numbers(loss)
    if costs.shape != (len(names), len(names)) or not np.isfinite(costs).all():
        raise InputError(
            f"loss must be a {len(names)} by {len(names)} table of finite costs, with a row for each true "
            "class and a column for each decision."
        )
    return costs


def _numbers(value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        return np.empty(0)


def shift_prior(probability: Floats, old: Floats, new: Floats) -> Floats:
    """Probabilities (draw, class, row) made under the class shares `old`, as they are under `new`."""
    shifted = np.maximum(probability, 1e-290) * (new / np.maximum(old, 1e-12))[..., None]
    return np.asarray(shifted / shifted.sum(axis=1, keepdims=True))


def sample_class_shares(likelihood: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the class shares behind a batch, under a uniform Dirichlet prior.

    `likelihood` is (draw, class, row), each row up to a constant. One Gibbs chain runs for each draw of
    the classifier, so its uncertainty is carried along, but the batch does not change the classifier.
    """
    n_chains, n_classes, n_rows = likelihood.shape
    shares = np.full((n_chains, n_classes), 1 / n_classes)
    for _ in range(200):  # EM brings every chain into the bulk of its posterior
        evidence = shares[:, None] @ likelihood
        counts = 1 + shares * (likelihood @ (1 / evidence).transpose(0, 2, 1))[..., 0]
        shares = counts / counts.sum(axis=1, keepdims=True)
    warm_up, draws = 100, []
    for _ in range(warm_up + max(40, min(400, _KEPT_DRAWS // n_chains))):
        cumulative = np.cumsum(shares[..., None] * likelihood, axis=1)
        at_most = (rng.random((n_chains, 1, n_rows)) * cumulative[:, -1:] <= cumulative).sum(axis=2)
        shares = rng.standard_gamma(1 + np.diff(at_most, axis=1, prepend=0))
        shares /= shares.sum(axis=1, keepdims=True)
        draws.append(shares)
    return np.concatenate(draws[warm_up:])


def draw_labels(probability: Floats, rng: np.random.Generator) -> Ints:
    """A class number for each set of probabilities along the last axis."""
    bounds = probability.cumsum(axis=-1)[..., :-1]
    return np.asarray((rng.random((*bounds.shape[:-1], 1)) > bounds).sum(axis=-1))


def with_empty_rows_at(class_shares: Floats, probability: Floats, is_empty: Bools) -> Floats:
    """Rows of which nothing is known get the class shares as their mean, and keep the draws' doubt."""
    if is_empty.any():
        mean = class_shares[None, :, None] / class_shares.sum()
        probability[..., is_empty] = with_mean(probability[..., is_empty].T, mean).T
    return probability
