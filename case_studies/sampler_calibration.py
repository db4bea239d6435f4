"""Simulation-based calibration of the Gibbs samplers, conditional on a first table.

    python case_studies/sampler_calibration.py --jobs 2

Fit a model to a small table, and call one of its posterior draws the truth. Simulate more rows from that
truth, and fit again to the old and new rows together. By Bayes' rule the truth is a draw from this second
posterior too, so its rank among the sampler's draws is uniform.

The script can be stopped and started again, like simulation_study.py. Study 5 reads its table.
"""

import copy
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from stored_runs import complete_table, read_options

import latentzoo as lz

TABLE = Path(__file__).parent / "results" / "sampler_calibration.csv"
N_REPLICATES, N_NEW, N_DRAWS = 200, 60, 99
CONTROL = "Control: new rows counted twice"
MODELS = {
    "Gaussian": lz.GaussianClassifier(),
    "Latent": lz.LatentClassifier(n_factors=2),
    "Common components": lz.CommonComponentsClassifier(3),
    "MDA": lz.MixtureDiscriminantClassifier(2),
    "Hierarchical": lz.HierarchicalMixtureClassifier(2),
    CONTROL: lz.GaussianClassifier(),
}
X, y = lz.datasets.make_local_processes(
    60, n_classes=2, n_features=3, process_distance=3, class_distance=1.2, dependent=True, random_state=0
)


def fitted(model: str, X: pd.DataFrame, y: pd.Series, weight: np.ndarray | None = None, **settings):
    """One chain. It is ranked whatever its diagnosis: dropping the poor runs would hide what we look for."""
    # A power that is fitted to each table would give the two fits different models.
    settings |= {"kinds": None, "chains": 1, "n_init": 1, "n_jobs": 1, "progressbar": False}
    classifier = clone(MODELS[model]).set_params(**settings)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return classifier.fit(X, y, weight)


@cache
def first_fit(model: str):
    """The posterior given the first table, thinned until its draws are as good as independent."""
    return fitted(model, X, y, draws=1000, tune=20, thin=40, random_state=0)


def quantities(classifier, X_new: pd.DataFrame, y_new: pd.Series) -> dict[str, np.ndarray]:
    """Under each draw, three numbers that do not depend on how components or factors are labelled."""
    first_row = classifier.log_likelihood(X[:1], y[:1])
    return {
        "class probability": np.exp(first_row["conditional"]).to_numpy().ravel(),
        "density": (first_row["joint"] - first_row["conditional"]).to_numpy().ravel(),
        "fit to new rows": classifier.log_likelihood(X_new, y_new)["joint"].sum("obs").to_numpy().ravel(),
    }


def run(model: str, replicate: int) -> dict:
    """For each quantity, how many of the draws fall below the truth."""
    first, rng = first_fit(model), np.random.default_rng([list(MODELS).index(model), replicate])
    one_draw = first.raw_idata_.isel(draw=[replicate % first.draws])
    truth = copy.deepcopy(first).fit_from_draws(X, y, one_draw)
    X_new, y_new = truth.simulate(N_NEW, random_state=rng)

    weight = np.repeat([1, 2 if model == CONTROL else 1], [len(X), N_NEW])
    both = pd.concat([X, X_new], ignore_index=True), pd.concat([y, y_new], ignore_index=True)
    second = fitted(model, *both, weight, draws=N_DRAWS, tune=20, thin=8, random_state=rng)
    true, drawn = quantities(truth, X_new, y_new), quantities(second, X_new, y_new)
    return {name: int((drawn[name] < true[name]).sum()) for name in true}


def main() -> None:
    options = read_options(__doc__, TABLE, N_REPLICATES)
    plan = pd.DataFrame(
        {"model": model, "replicate": r} for r in range(options.replicates) for model in MODELS
    )
    table = complete_table(options.out, plan, run, options.jobs)
    print(f"Mean rank, which should be near {N_DRAWS / 2}:")
    print(table.drop(columns="replicate").groupby("model", sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main()
