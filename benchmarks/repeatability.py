"""How far predictions move with the seed, beside the verdict that each fit gave.

    python -m benchmarks.repeatability DATA
    python -m benchmarks.repeatability DATA LatentClassifier n_components=3 --sets glass vehicle

Each estimator is fitted with two seeds, without fold 0. The default is the three mixtures.
A held-out row's gap is the largest over the classes. `gap` is its 95th percentile for the probabilities, and
`gap_at_ends` the same for the ends of their 90% intervals. Estimators are named as in `benchmarks.score`.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.data_folder import Split, load_set, set_names
from benchmarks.score import R_HAT_LIMIT, Method, measures, parse_methods
from latentzoo import DataNotice
from latentzoo.arrays import Floats

MIXTURES = ["HierarchicalMixtureClassifier", "CommonComponentsClassifier", "MixtureDiscriminantClassifier"]
GAP_LIMIT, LIMIT_AT_ENDS = 0.05, 0.10
SMALL_TABLE = 1000


def fit_once(method: Method, split: Split, seed: int) -> tuple[Floats, dict[str, Any]]:
    """The held-out probabilities and their intervals' ends, as (3, row, class); and the fit's figures."""
    estimator, start = method.build().set_params(random_state=seed), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataNotice)
        estimator.fit(split.X_train, split.y_train)
    seconds, diagnosis = time.process_time() - start, estimator.diagnose()
    draws = estimator.predict_draws(split.X_test).to_numpy()
    summary = np.stack([draws.mean(axis=(0, 1)), *np.quantile(draws, [0.05, 0.95], axis=(0, 1))])
    figures = {name: getattr(diagnosis, name) for name in ("outcome", "r_hat", "mc_error", "runs")}
    probability = pd.DataFrame(summary[0], columns=estimator.classes_)
    return summary, figures | {"log_loss": measures(probability, split.y_test)["log_loss"], "cpu": seconds}


def compare_seeds(method: Method, split: Split, seeds: Sequence[int]) -> dict[str, Any]:
    """The gaps between two fits, and each one's figures."""
    summaries, fits = zip(*(fit_once(method, split, seed) for seed in seeds), strict=True)
    gaps = np.abs(summaries[0] - summaries[1]).max(axis=2)
    record = {"gap": np.quantile(gaps[0], 0.95), "gap_at_ends": np.quantile(gaps[1:].max(axis=0), 0.95)}
    return record | {f"{name}_{n}": fit[name] for name in fits[0] for n, fit in enumerate(fits, 1)}


def report(pairs: pd.DataFrame) -> str:
    """The table of pairs, and what it comes to."""
    agree = (pairs.gap <= GAP_LIMIT) & (pairs.gap_at_ends <= LIMIT_AT_ENDS)
    trusted = (pairs.outcome_1 != "neither") & (pairs.outcome_2 != "neither")
    misled = pairs[trusted & (pairs.gap > GAP_LIMIT)]
    r_hats = pairs.loc[pairs.rows <= SMALL_TABLE, ["r_hat_1", "r_hat_2"]].to_numpy()
    outcomes = pd.concat([pairs.outcome_1, pairs.outcome_2]).value_counts()
    return "\n".join(
        [
            pairs.to_string(index=False, float_format="{:.3f}".format),
            f"\n{agree.sum()} of {len(pairs)} pairs agree within {GAP_LIMIT} ({LIMIT_AT_ENDS} at the ends).",
            f"Beyond {GAP_LIMIT}, yet trusted under both seeds: "
            f"{', '.join(misled.method + ' on ' + misled.dataset) or 'none'}.",
            f"On tables of up to {SMALL_TABLE:,} rows, R-hat is at most {R_HAT_LIMIT} in "
            f"{np.sum(r_hats <= R_HAT_LIMIT)} of {r_hats.size} fits.",
            f"Verdicts: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}.",
        ]
    )


def main(arguments: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of data sets")
    parser.add_argument("estimators", nargs="*", default=MIXTURES, metavar="NAME [key=value]")
    parser.add_argument("--sets", nargs="+", metavar="SET", help="only these data sets")
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 1], metavar="SEED")
    parser.add_argument("--out", type=Path, help="write the table of pairs to this CSV")
    options, records = parser.parse_args(arguments), []
    for method in parse_methods(options.estimators):
        for name in options.sets or set_names(options.folder):
            data = load_set(options.folder, name)
            record = compare_seeds(method, next(data.splits([0])), options.seeds)
            print(f"{method.label} on {name}: gap {record['gap']:.3f}", file=sys.stderr, flush=True)
            records.append({"method": method.label, "dataset": name, "rows": len(data.y)} | record)
    pairs = pd.DataFrame(records)
    if options.out:
        pairs.to_csv(options.out, index=False, float_format="%.4f")
    print(report(pairs))


if __name__ == "__main__":
    main()
