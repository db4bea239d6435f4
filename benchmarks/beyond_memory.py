"""Fit a Parquet folder that is larger than the memory of all the workers together.

    python -m benchmarks.beyond_memory [--parts 80] [--rows 100000] [--limit 0.7]

The cluster runs on this machine. Its workers are restarted if they pass their limit, given in GB.
"""

import argparse
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, LocalCluster
from sklearn.exceptions import ConvergenceWarning

import latentzoo as lz
from benchmarks.scaling import peak_gigabytes

N_FEATURES, N_WORKERS = 24, 2


def part(n_rows: int, seed: int):
    return lz.datasets.make_local_processes(
        n_rows, n_features=N_FEATURES, class_distance=0.8, random_state=seed
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", type=int, default=80)
    parser.add_argument("--rows", type=int, default=100_000, help="in each part")
    parser.add_argument("--limit", type=float, default=0.7)
    options = parser.parse_args()
    shared = {"kinds": None, "random_state": 0}
    short = {"draws": 10, "tune": 5, "thin": 1, "chains": 2, "n_init": 1}
    models = {
        "Gaussian posterior": lz.GaussianClassifier(**shared),
        "MDA by EM, 20 iterations": lz.MixtureDiscriminantClassifier(
            4, inference="em", n_init=1, max_iter=20, tol=0, **shared
        ),
        "MDA by Gibbs, 30 sweeps": lz.MixtureDiscriminantClassifier(4, **shared, **short),
    }
    X_test, y_test = part(20_000, options.parts)
    warnings.simplefilter("ignore", ConvergenceWarning)
    for model in models.values():
        model.fit(X_test, y_test)  # compiles here, and not in the small workers

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=N_WORKERS, memory_limit=f"{options.limit}GB", **settings) as cluster,
        Client(cluster) as client,
    ):
        for number in range(options.parts):
            X, y = part(options.rows, number)
            X.assign(kind=y).to_parquet(Path(folder) / f"part-{number:04}.parquet", index=False)
        n_rows = options.parts * options.rows
        print(f"{n_rows:,} x {N_FEATURES} is {8e-9 * n_rows * N_FEATURES:.2f} GB.")
        print(f"The {N_WORKERS} workers may use {options.limit} GB each.")
        parts = sorted(map(str, Path(folder).iterdir()))
        for (name, model), n_parts in product(models.items(), (options.parts // 2, options.parts)):
            table, start = dd.read_parquet(parts[:n_parts]), time.perf_counter()
            model.fit(table.drop(columns="kind"), table["kind"])
            seconds, accuracy = time.perf_counter() - start, model.score(X_test, y_test)
            print(
                f"{name}, {n_parts * options.rows:,} rows: {seconds:.0f} s, accuracy {accuracy:.3f}",
                flush=True,
            )
        workers = max(client.run(peak_gigabytes).values())
    print(f"Peak memory: {workers:.2f} GB in a worker, and {peak_gigabytes():.2f} GB in this process.")


if __name__ == "__main__":
    main()
