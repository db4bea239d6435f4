"""What a model of the features gains on real tables: missing cells, and honest intervals.

    python -m benchmarks.real_tables DATA_FOLDER [--parts missing time simulated] [--repeats 20]

The folder holds crabs.csv and vehicle.csv, as `benchmarks.data_folder` describes. Every estimator has
`kinds=None`, one thread and otherwise its default settings. Times are CPU seconds without compiling.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import latentzoo as lz
from benchmarks.data_folder import DataSet, load_set
from latentzoo.arrays import Floats, Ints

REMOVED_SHARE = 0.2
SETTINGS = {"kinds": None, "n_jobs": 1}
COMPARED = (lz.GaussianClassifier, lz.LatentClassifier)
MIXTURES = (lz.CommonComponentsClassifier, lz.HierarchicalMixtureClassifier, lz.MixtureDiscriminantClassifier)
TREATMENTS: dict[str, Callable[[Any], Any]] = {
    "integrated out": lambda model: model,
    "mean imputed": lambda model: make_pipeline(SimpleImputer(), model),
    "IterativeImputer": lambda model: make_pipeline(IterativeImputer(random_state=0), model),
}
N_CLASSES, N_FEATURES, N_TRAINING, N_NEW = 3, 5, 300, 500


def with_cells_removed(data: DataSet) -> DataSet:
    """The same cells go for every model, from training and held-out rows alike."""
    removed = np.random.default_rng(0).random(data.X.shape) < REMOVED_SHARE
    return DataSet(data.name, data.X.mask(removed), data.y, data.folds)


def held_out_losses(data: DataSet, model: Any) -> Floats:
    """Each row's log loss when its fold is held out."""
    losses = np.empty(len(data.y))
    for split in data.splits():
        probability = model.fit(split.X_train, split.y_train).predict_proba(split.X_test)
        truth = probability[np.arange(len(probability)), np.searchsorted(model.classes_, split.y_test)]
        losses[split.X_test.index] = -np.log(np.maximum(truth, 1e-15))
    return losses


def compare_treatments(data: DataSet, kind: type) -> dict[str, Any]:
    """Log loss under each treatment, and the standard error of its row-by-row gap to integrating out."""
    losses = {
        name: held_out_losses(data, treat(kind(random_state=0, **SETTINGS)))
        for name, treat in TREATMENTS.items()
    }
    record: dict[str, Any] = {"data": data.name, "model": kind.__name__}
    for name, loss in losses.items():
        error = stats.sem(loss - losses["integrated out"])
        record[name] = f"{loss.mean():.3f}" + (f" ({error:.3f})" if error else "")
    return record


def time_fit(data: DataSet, kind: type) -> dict[str, Any]:
    """One default posterior fit to the whole table, with its search for sizes."""
    kind(chains=1, draws=2, tune=1, n_init=1, max_iter=1, **SETTINGS).fit(data.X.iloc[::10, :3], data.y[::10])
    start = time.process_time()
    model = kind(random_state=0, **SETTINGS).fit(data.X, data.y)
    seconds, diagnosis = time.process_time() - start, model.diagnose()
    sizes = [
        f"{name}={getattr(model, name)}" for name in ("n_factors_", "n_components_") if hasattr(model, name)
    ]
    return {
        "model": kind.__name__,
        "sizes": " ".join(sizes),
        "seconds": round(seconds, 1),
        "R-hat": round(diagnosis.r_hat, 3),
        "ESS": round(diagnosis.ess),
        "converged": diagnosis.converged,
    }


@dataclass(frozen=True)
class Population:
    """Equally common Gaussian classes, each with its own mean and covariance."""

    mean: Floats
    covariance: Floats

    @classmethod
    def at_random(cls, rng: np.random.Generator) -> Self:
        covariance = stats.wishart.rvs(15, np.eye(N_FEATURES) / 15, N_CLASSES, random_state=rng)
        return cls(0.7 * rng.standard_normal((N_CLASSES, N_FEATURES)), covariance)

    @classmethod
    def from_factors(cls, rng: np.random.Generator) -> Self:
        """Classes that differ along three factors, as the latent model supposes."""
        loadings, spread = rng.normal(0, 0.7, (N_FEATURES, 3)), rng.lognormal(0, 0.5, (N_CLASSES, 1, 3))
        covariance = loadings * spread @ loadings.T + np.diag(rng.uniform(0.2, 0.6, N_FEATURES))
        return cls(rng.standard_normal((N_CLASSES, 3)) @ loadings.T, covariance)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        y = rng.integers(N_CLASSES, size=n_rows)
        noise = np.linalg.cholesky(self.covariance)[y] @ rng.standard_normal((n_rows, N_FEATURES, 1))
        return self.mean[y] + noise[..., 0], y

    def distance(self, x: Floats) -> Floats:
        """Mahalanobis distances (row, class)."""
        gap = x[:, None] - self.mean
        return np.sqrt(np.einsum("nki,kij,nkj->nk", gap, np.linalg.inv(self.covariance), gap))

    def probability(self, x: Floats) -> Floats:
        return softmax(-(self.distance(x) ** 2 + np.linalg.slogdet(self.covariance)[1]) / 2, axis=1)


def coverage(model: Any, populations: str, repeats: int) -> Floats:
    """For each of `repeats` populations, how often the 90% intervals cover."""
    shares = []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        population = getattr(Population, populations)(rng)
        model.set_params(random_state=seed).fit(*population.sample(N_TRAINING, rng))
        table = model.predict_table(x := population.sample(N_NEW, rng)[0])
        truth = population.probability(x)[np.arange(N_NEW), table["label"]]
        shares.append(((table["lower"] <= truth) & (truth <= table["upper"])).mean())
    return np.array(shares)


def summarise_coverage(kind: type, populations: str, repeats: int) -> dict[str, Any]:
    shares = coverage(kind(**SETTINGS), populations, repeats)
    figure = f"{shares.mean():.2%} ({stats.sem(shares):.2%})"
    return {"model": kind.__name__, "populations": populations, "coverage": figure}


def show(title: str, records: list[dict[str, Any]]) -> None:
    print(f"\n{title}\n{pd.DataFrame(records).to_string(index=False)}", flush=True)


def main() -> None:
    parts = ["missing", "time", "simulated"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=20, help="the number of simulated populations")
    options = parser.parse_args()
    for category in (lz.DataNotice, ConvergenceWarning):
        warnings.simplefilter("ignore", category)

    crabs, vehicle = (with_cells_removed(load_set(options.folder, name)) for name in ("crabs", "vehicle"))
    if "time" in options.parts:
        show("A posterior fit on vehicle", [time_fit(vehicle, kind) for kind in COMPARED + MIXTURES])
    if "missing" in options.parts:
        records = [compare_treatments(data, kind) for data in (crabs, vehicle) for kind in COMPARED]
        show("Held-out log loss (standard error of the gap to integrating out)", records)
    if "simulated" in options.parts:
        pairs = product(COMPARED, ("at_random", "from_factors"))
        records = [summarise_coverage(*pair, options.repeats) for pair in pairs]
        show("Simulated rows (standard error over populations)", records)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
