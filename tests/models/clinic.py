"""A simulated study with a curve, an interaction, a category and sites."""

from pathlib import Path

import numpy as np
import pandas as pd

QUICK = {"chains": 2, "draws": 200, "tune": 40, "thin": 1, "random_state": 0}
FORMULA = 'cr(age, df=4) + drug * sex + log(creatinine) + C(arm, Treatment("c"))'
REFERENCE = Path(__file__).parents[1] / "reference"


def patients(n_rows=600, seed=0):
    """The table, and each row's log odds plus logistic noise, which any cut makes into a label."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n_rows).round(),
            "drug": rng.integers(2, size=n_rows),
            "sex": rng.choice(["female", "male"], n_rows, p=[0.4, 0.6]),
            "creatinine": rng.lognormal(0, 0.5, n_rows),
            "arm": rng.choice(["a", "b", "c"], n_rows, p=[0.5, 0.3, 0.2]),
            "hospital": rng.integers(5, size=n_rows),
        }
    )
    log_odds = ((X["age"] - 60) / 15) ** 2 - 1 + X["drug"] * (X["sex"] == "male") + np.log(X["creatinine"])
    return X, (log_odds + rng.normal(0, 0.5, 5)[X["hospital"]] + rng.logistic(size=n_rows)).to_numpy()


def distance_from_r(summary, name):
    """The largest difference from R's estimates, and that between the errors, in R's standard errors."""
    theirs = pd.read_csv(REFERENCE / f"{name}.csv", index_col="term")
    ours = summary[summary["kind"] != "constant"]
    assert set(ours.index) == set(theirs.index)
    distances = (
        (ours[own] - theirs[other]) / theirs["error"]
        for own, other in (("estimate", "estimate"), ("sd", "error"))
    )
    return tuple(each.abs().max() for each in distances)
