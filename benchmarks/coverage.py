"""How often the 90% intervals hold the true probability, and whether `check_fit` knows when they do not.

    python -m benchmarks.coverage
    python -m benchmarks.coverage auto lcm --truths wavy skewed --seeds 2 --out coverage.csv

Coverage is the share of new rows whose true probability of the predicted class is within 0.01 of the
interval, leaving out rows where both are above 0.99. The interval score is the width plus 20 times any miss,
over all the rows, so lower is better and mere widening does not pay. Every model has its default settings.
The rival `bart` runs only if it is named, and needs stochtree.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import latentzoo as lz
from benchmarks import bart
from benchmarks.truths import TRUTHS
from latentzoo.arrays import Floats, Ints
from latentzoo.catalogue import CLASSIFIERS, make_model
from latentzoo.errors import quietly
from latentzoo.predictive.decisions import draw_labels

NEW_ROWS = 1000
KEY = ["model", "truth", "seed"]


def tables(truth: str, seed: int) -> tuple[pd.DataFrame, Ints, pd.DataFrame, Floats]:
    """The training rows and their classes, and new rows with their true probabilities."""
    rng = np.random.default_rng(seed)
    population = TRUTHS[truth].make(rng)
    X, probability = population(TRUTHS[truth].n_rows)
    return X, draw_labels(probability, rng), *population(NEW_ROWS)


def judge_intervals(table: pd.DataFrame, probability: Floats) -> dict[str, float]:
    """For the result of `predict_table`."""
    true = probability[np.arange(len(table)), table["label"]]
    miss = np.maximum(np.maximum(table["lower"] - true, true - table["upper"]), 0)
    counted = np.minimum(true, table["probability"]) <= 0.99
    score = table["upper"] - table["lower"] + 20 * miss
    return {"coverage": float(np.mean(miss[counted] <= 0.01)), "score": float(score.mean())}


def measure(model: str, truth: str, seed: int, n_jobs: int) -> dict[str, Any]:
    X, y, new, probability = tables(truth, seed)
    if model == "bart":
        return judge_intervals(bart.predict_table(X, y, new, seed, n_jobs), probability)
    classifier = make_model(model).set_params(random_state=seed, n_jobs=n_jobs)
    with quietly():
        result = judge_intervals(classifier.fit(X, y).predict_table(new), probability)
        if model == "auto":  # it has its correction already
            return result
        check = lz.check_fit(classifier, X, y, random_state=seed, n_jobs=n_jobs)
    return result | {"flagged": float(not check.adequate), "gain": check.gain, "error": check.standard_error}


def summary(results: pd.DataFrame) -> str:
    parts = []
    for figure in ("coverage", "score"):
        table = results.pivot_table(figure, "model", "truth", sort=False)
        parts.append(f"{figure}\n{table.to_string(float_format='{:.2f}'.format)}")
    if "flagged" in results:
        checked = results.dropna(subset="flagged")
        is_true = [model in TRUTHS[truth].true_for for model, truth in checked[KEY[:2]].to_numpy()]
        groups = {"that cover under 60%": checked["coverage"] < 0.6, "whose model is true": is_true}
        for name, which in groups.items():
            flagged = checked["flagged"][which]
            parts.append(f"check_fit flags {flagged.sum():.0f} of the {len(flagged)} fits {name}.")
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(CLASSIFIERS), help="short names; by default all")
    parser.add_argument("--truths", nargs="+", default=list(TRUTHS), choices=list(TRUTHS), metavar="TRUTH")
    parser.add_argument("--seeds", type=int, default=4, help="the number of tables from each truth")
    parser.add_argument("--jobs", type=int, default=-1, help="threads for each fit")
    parser.add_argument("--out", type=Path, help="a CSV of results; what it already holds is not run again")
    options = parser.parse_args()
    records = pd.read_csv(options.out).to_dict("records") if options.out and options.out.exists() else []
    done = {tuple(record[name] for name in KEY) for record in records}
    for seed, model, truth in product(range(options.seeds), options.models, options.truths):
        if (key := (model, truth, seed)) not in done:
            records.append(dict(zip(KEY, key, strict=True)) | measure(*key, options.jobs))
            if options.out:
                pd.DataFrame(records).to_csv(options.out, index=False, float_format="%.4f")
    print(summary(pd.DataFrame(records)))


if __name__ == "__main__":
    main()
