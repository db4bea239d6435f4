"""How often `novel` fires on real held-out rows, and how many rows of an unseen class it finds.

    python -m benchmarks.novelty DATA_FOLDER [--models gaussian student] [--sets iris glass] [--hidden 0.3]

The folder is as `benchmarks.data_folder` describes. False alarms are counted on every fold. Then each class
of a table that has three or more is left out of the first fold's training rows, and all its rows are judged.
Chains are short, since a row is judged by a few draws only.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import latentzoo as lz
from benchmarks.data_folder import DataSet, load_set, set_names
from latentzoo.arrays import Bools

SHORT: dict[str, Any] = {"chains": 2, "draws": 50, "tune": 50, "thin": 1}
MODELS = {
    "gaussian": lz.GaussianClassifier(**SHORT),
    "student": lz.GaussianClassifier(df=5, **SHORT),
    "gaussian-em": lz.GaussianClassifier(inference="em"),
    "student-em": lz.GaussianClassifier(df=5, inference="em"),
    "latent": lz.LatentClassifier(4, **SHORT),
    "latent-em": lz.LatentClassifier(4, inference="em"),
    "hm": lz.HierarchicalMixtureClassifier(3, **SHORT),
    "mda-em": lz.MixtureDiscriminantClassifier(3, inference="em"),
    "logistic": lz.LogisticClassifier(inference="em"),
    "gp": lz.GPClassifier(inference="em"),
    "llda": lz.LocalizedLDA(n_neighbors=50, gamma=1, inference="em"),
    "auto": lz.AutoClassifier(chains=2, draws=50),
    "calibrated": lz.CalibratedClassifier(lz.GaussianClassifier(**SHORT), lz.LogLinearCalibrator(**SHORT)),
}


def is_novel(model: Any, X: pd.DataFrame, hidden: float) -> Bools:
    """For each row, once this share of its cells is removed."""
    return np.asarray(model.typicality(X.mask(np.random.default_rng(0).random(X.shape) < hidden)) < 0.01)


def rates(model: Any, data: DataSet, hidden: float) -> dict[str, float]:
    """Percentages of the held-out rows, and of a left-out class's rows on average over the classes."""
    splits = list(data.splits())
    alarms = [is_novel(model.fit(each.X_train, each.y_train), each.X_test, hidden) for each in splits]
    X, y = splits[0].X_train, splits[0].y_train
    found = [
        is_novel(model.fit(X[y != label], y[y != label]), data.X[data.y == label], hidden).mean()
        for label in (y.unique() if y.nunique() > 2 else ())
    ]
    return {"false alarms": 100 * np.concatenate(alarms).mean(), "found": 100 * pd.Series(found).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["gaussian", "student"])
    parser.add_argument("--sets", nargs="+", help="by default, all in the folder")
    parser.add_argument("--hidden", type=float, default=0.0, help="the share of new rows' cells to remove")
    options = parser.parse_args()
    for category in (lz.DataNotice, lz.DataWarning, ConvergenceWarning):
        warnings.simplefilter("ignore", category)

    sets = [load_set(options.folder, name) for name in options.sets or set_names(options.folder)]
    for name in options.models:
        model = MODELS[name].set_params(random_state=0, n_jobs=1)
        table = pd.DataFrame({data.name: rates(model, data, options.hidden) for data in sets}).T
        pooled = np.average(table["false alarms"], weights=[len(data.y) for data in sets])
        table.loc["mean"] = table.mean()
        print(f"\n{name}: {pooled:.2f}% of all held-out rows\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
