"""Bayesian additive regression trees, from stochtree: a rival that also gives intervals.

Its probit model takes two classes. So class k is set against the later classes, on their rows alone, and the
probabilities are multiplied along that chain. The priors are stochtree's defaults.
"""

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints

CHAINS, WARM_UP, DRAWS = 2, 2000, 500  # after a short warm-up its intervals cover far less


def predict_table(X: pd.DataFrame, y: Ints, new: pd.DataFrame, seed: int, n_jobs: int) -> pd.DataFrame:
    """Each new row's likeliest class, with its probability and 90% interval."""
    levels = {name: pd.CategoricalDtype(sorted(set(X[name]))) for name in X.select_dtypes(exclude="number")}
    X, new = X.astype(levels), new.astype(levels)
    by_class, left = [], np.ones((len(new), CHAINS * DRAWS))
    for k in range(y.max()):
        by_class.append(left * _binary_draws(X[y >= k], y[y >= k] == k, new, seed, n_jobs))
        left = left - by_class[-1]
    draws = np.stack([*by_class, left], axis=1)
    label = draws.mean(axis=2).argmax(axis=1)
    own = draws[np.arange(len(new)), label]
    lower, upper = np.quantile(own, [0.05, 0.95], axis=1)
    return pd.DataFrame({"label": label, "probability": own.mean(axis=1), "lower": lower, "upper": upper})


def _binary_draws(X: pd.DataFrame, is_class: Bools, new: pd.DataFrame, seed: int, n_jobs: int) -> Floats:
    """(new row, draw): the probability of the class."""
    from stochtree import BARTModel, OutcomeModel

    settings = {
        "outcome_model": OutcomeModel(outcome="binary", link="probit"),
        "sample_sigma2_global": False,
        "num_chains": CHAINS,
        "random_seed": seed,
        "num_threads": n_jobs,
    }
    model = BARTModel()
    model.sample(X, is_class.astype(float), num_burnin=WARM_UP, num_mcmc=DRAWS, general_params=settings)
    return np.asarray(model.predict(new, terms="y_hat", scale="probability"))
