"""A table with a column of every kind, and short fits of every classifier that takes it."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import latentzoo as lz
from tests.zoo import CLASSIFIERS, GENERATIVE, SHORT

KINDS = {
    "height": "continuous",
    "income": "skewed",
    "colour": "categorical",
    "smoker": "categorical",
    "insured": "categorical",
    "stage": "ordinal",
    "rating": "ordinal",
    "lead": "floored",
}
STAGES = ["early", "middle", "late"]


def mixed_table(n_rows=240, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    latent = (rng.normal(size=(n_rows, 8)) + 0.6 * rng.normal(size=(n_rows, 1)) + 0.8 * (y[:, None] - 0.7)).T
    X = pd.DataFrame(
        {
            "height": 170 + 5 * latent[0],
            "income": np.round(1000 * np.exp(latent[1])),
            "colour": np.array(["red", "green", "blue", "grey"])[np.searchsorted([-1, 0.3, 1.5], latent[2])],
            "smoker": np.where(latent[3] > 0.4, "yes", "no"),
            "insured": 1.0 * (latent[4] < 0.6),
            "stage": pd.Categorical.from_codes(np.searchsorted([-0.5, 0.8], latent[5]), STAGES, ordered=True),
            "rating": 1.0 + np.searchsorted([-1.5, -0.5, 0.5, 1.5], -latent[6]),
            "lead": np.where(latent[7] > -0.4, np.exp(latent[7] / 2), 0.0),
        }
    )
    return X.mask(rng.random(X.shape) < gaps), pd.Series(np.array(["a", "b", "c"])[y], name="group")


def _with_kinds(models):
    return {name: clone(model).set_params(kinds="auto", random_state=0) for name, model in models.items()}


_LDA = {"lda": lz.GaussianClassifier("tied", **SHORT)}
MIXED_GENERATIVE = _with_kinds(GENERATIVE | _LDA)
MIXED = MIXED_GENERATIVE | _with_kinds(
    {name: CLASSIFIERS[name] for name in ("auto", "llda", "logistic", "gp")}
)
ONE_OF_EACH_STYLE = {name: MIXED[name] for name in ("lcm", "hm", "lda", "llda", "logistic", "auto")}
