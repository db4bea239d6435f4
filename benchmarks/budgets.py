"""The wall time and peak memory of everyday jobs with default settings, each in a new process.

    python -m benchmarks.budgets DATA

DATA is a folder that holds vehicle.csv, satimage.csv and mixed/credit_g.csv. The last is fitted with
`kinds="auto"` by every model, and the other tables with `kinds=None` by all but the pool. A fit is timed
without imports or loading kernels, and a command whole.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import latentzoo as lz
from benchmarks.data_folder import load_set
from benchmarks.scaling import briefly, in_new_processes, peak_gigabytes

MIXTURES = ("HierarchicalMixtureClassifier", "MixtureDiscriminantClassifier", "CommonComponentsClassifier")
OTHERS = (
    "GaussianClassifier",
    "LatentClassifier",
    "LocalizedLDA",
    "LogisticClassifier",
    "GPClassifier",
    "AutoClassifier",
)
FITS = [
    ("LatentClassifier", "crabs"),
    *((name, table) for table in ("thyroid", "vehicle") for name in MIXTURES),
    ("AutoClassifier", "crabs"),
    ("AutoClassifier", "satimage"),
]


def fit(name: str, table: str, folder: Path, kinds: str | None) -> str:
    warnings.simplefilter("ignore")
    data, estimator = load_set(folder, table), getattr(lz, name)
    few = slice(None, None, len(data.y) // 40)
    briefly(estimator(kinds=kinds)).fit(data.X.iloc[few, :3], data.y[few])
    start = time.perf_counter()
    diagnosis = estimator(kinds=kinds, random_state=0).fit(data.X, data.y).diagnose()
    return (
        f"{name} on {table}: {time.perf_counter() - start:.1f} s, {peak_gigabytes():.2f} GB, "
        f"R-hat {diagnosis.r_hat:.3f}, ESS {diagnosis.ess:.0f}"
    )


def command(words: str, folder: str, **variables: str) -> str:
    start, line = time.perf_counter(), [sys.executable, "-m", "latentzoo.cli", *words.split()]
    subprocess.run(line, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return f"latentzoo {words}: {time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    jobs = [(name, table, folder, "auto" if name == "AutoClassifier" else None) for name, table in FITS]
    jobs += [(name, "credit_g", folder / "mixed", "auto") for name in (*MIXTURES, *OTHERS)]
    for line in in_new_processes(fit, jobs):
        print(line, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(folder / "mixed" / "credit_g.csv", scratch)
        for words in (
            "--help",
            *(f"{job} --model lcm" for job in ("fit crabs", "report crabs", "report credit_g.csv")),
        ):
            print(command(words, scratch), flush=True)
        print(command("fit crabs --model lcm", scratch, LATENTZOO_CACHE=scratch), "with nothing compiled")
