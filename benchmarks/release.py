"""The waits that users meet most, beside those of an earlier commit, from one live run.

    python -m benchmarks.release DATA [--against fc967b9] [--only JOB ...]

DATA holds mixed/. Each job runs in a new process, with this checkout's package or with that commit's.
Nothing else should run meanwhile. It takes about half an hour.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data_folder import load_set, set_names
from benchmarks.scaling import briefly, factor_table, mixed_table, peak_gigabytes
from benchmarks.speed import prediction as timed
from latentzoo.catalogue import make_model

type Figures = dict[str, float]

ROOT = Path(__file__).parents[1]
LIMIT = 180  # seconds, after which a fit to the long table is stopped


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def ready(name: str, **settings: Any) -> Any:
    """An estimator whose kernels are loaded."""
    X, y = mixed_table(200, 10)
    briefly(make_model(name).set_params(kinds="auto", **settings)).fit(
        X.mask(np.eye(200, 10) > 0), y
    ).predict_table(X)
    return make_model(name).set_params(kinds="auto", random_state=0, **settings)


def training_rows(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    split = next(load_set(folder, name).splits([0]))
    return split.X_train, split.y_train


def pool(folder: Path) -> Figures:
    model, fits, rows = ready("auto", n_jobs=1), {}, []
    for name in set_names(folder):
        X, y = training_rows(folder, name)
        fits[name] = seconds(partial(model.fit, X, y), time.process_time)
        rows.append(np.median([seconds(partial(model.predict_table, X.iloc[[i]])) for i in range(11)]))
    return {
        "The pool's fit, CPU s over the mixed tables": sum(fits.values()),
        "The same, geometric mean": float(np.exp(np.log([*fits.values()]).mean())),
        "The same on credit_g": fits["credit_g"],
        "predict_table for one row from a pool, mean s": float(np.mean(rows)),
    }


def latent(folder: Path) -> Figures:
    model, (X, y) = ready("lcm", n_factors=4), mixed_table(2000, 10)
    return {
        "The latent model on 2,000 mixed rows, s to fit": seconds(partial(model.fit, X, y)),
        "Their intervals, s": seconds(partial(model.predict_table, X)),
    }


def convergence(folder: Path) -> Figures:
    model = ready("lcm")
    r_hats = [model.fit(*training_rows(folder, name)).diagnose().r_hat for name in set_names(folder)]
    return {
        "The latent model's share of mixed tables with R-hat at most 1.05": np.less_equal(r_hats, 1.05).mean()
    }


def long_table(name: str, folder: Path) -> Figures:
    model, (X, y) = ready(name), factor_table(200_000, 10)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(LIMIT)
    try:
        taken = seconds(partial(model.fit, X, y))
    except KeyboardInterrupt:
        taken = np.inf
    signal.alarm(0)
    return {f"{name} on 200,000 x 10, s": taken, f"{name} on 200,000 x 10, peak GB": peak_gigabytes()}


def soybean(folder: Path) -> Figures:
    data = load_set(folder, "soybean")
    return {"Logistic regression on soybean, s": seconds(partial(ready("logistic").fit, data.X, data.y))}


def first_use(folder: Path) -> Figures:
    line = [sys.executable, "-m", "latentzoo.cli", "fit", "thyroid", "--model", "auto", "--no-held-out"]
    with tempfile.TemporaryDirectory() as cache:
        fit = partial(
            subprocess.run, line, env=os.environ | {"LATENTZOO_CACHE": cache}, check=True, capture_output=True
        )
        return {"The extra wait of the pool's first latentzoo fit, s": seconds(fit) - seconds(fit)}


def prediction(folder: Path) -> Figures:
    ratio = next(line["ratio"] for line in timed.measure() if line["work"].startswith("predict_table"))
    return {"predict_table, times as fast as scikit-learn's 1,000 mixtures": ratio}


JOBS: dict[str, Callable[[Path], Figures]] = {
    "pool": pool,
    "latent": latent,
    "convergence": convergence,
    "long-logistic": partial(long_table, "logistic"),
    "long-pool": partial(long_table, "auto"),
    "soybean": soybean,
    "first-use": first_use,
    "prediction": prediction,
}


def measure(job: str, folder: Path, package: Path) -> Figures:
    """In a new process, which finds latentzoo in the folder `package`."""
    line = [sys.executable, "-m", "benchmarks.release", str(folder.resolve()), "--job", job]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(line, cwd=package, env=variables, check=True, stdout=subprocess.PIPE)
    print(package.name, figures := json.loads(done.stdout), file=sys.stderr, flush=True)
    return dict(figures)


def main() -> None:
    """Run from the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--against", default="fc967b9", metavar="COMMIT")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB")
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        warnings.simplefilter("ignore")
        print(json.dumps(JOBS[options.job](options.folder / "mixed")))
        return
    earlier, now = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", options.against, "latentzoo"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        for job in options.only:
            earlier |= measure(job, options.folder, Path(scratch))
            now |= measure(job, options.folder, ROOT)
    table = pd.DataFrame({options.against: earlier, "now": now})
    print(table.assign(ratio=table["now"] / table[options.against]).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
