"""Tables in which a study's design matters."""

import numpy as np
import pandas as pd
from scipy.special import expit

import latentzoo as lz

GUESS = np.log(2)
# It learns a subject by heart, and so is right in every row unless the folds keep subjects whole.
MEMORY = lz.LocalizedLDA(5, gamma=1.0, inference="em")


def visits(n_subjects=40, n_visits=6, seed=0, first=0):
    """Each subject's visits are much alike, and the subject's class is a toss of a coin."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(n_subjects), n_visits)
    X = pd.DataFrame(rng.normal(size=(n_subjects, 6))[who] + 0.15 * rng.normal(size=(len(who), 6)))
    return X.add_prefix("m"), rng.permutation(np.arange(n_subjects) % 2)[who], first + who


def risks(n_rows=200, seed=0):
    """One column that matters, and one that does not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["score", "noise"])
    return X, (rng.random(n_rows) < expit(X["score"].to_numpy())).astype(int)


def quick_fit(X, y, **settings):
    return lz.LogisticClassifier(inference="em", **settings).fit(X, y)


def notices(fitted, kind):
    return [notice for notice in fitted.schema_.notices if notice.kind == kind]
