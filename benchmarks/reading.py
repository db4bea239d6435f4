"""Time and peak memory of `read_labelled` beside `pandas.read_csv` on one large CSV file.

    ./run python benchmarks/reading.py [--rows 1000000] [--columns 20] [--repeats 3]

Every read runs in a fresh process. Imports are left out of the time, and of the memory, which is the
rise in the process's peak resident size.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from latentzoo import read_labelled

TARGET_RATIO = 2.0
STYLES = {
    "full precision": {"decimals": None, "missing": 0.0, "sep": ",", "decimal": "."},
    "4 decimals, 5% missing": {"decimals": 4, "missing": 0.05, "sep": ",", "decimal": "."},
    "semicolons, decimal commas": {"decimals": 4, "missing": 0.0, "sep": ";", "decimal": ","},
    "whole numbers": {"decimals": 0, "missing": 0.0, "sep": ",", "decimal": "."},
}


def write_sample(path: Path, n_rows: int, n_columns: int, style: dict) -> None:
    rng = np.random.default_rng(0)
    columns = {}
    for number in range(1, n_columns + 1):
        values = 10 * rng.standard_normal(n_rows)
        if style["decimals"] is not None:
            values = values.round(style["decimals"])
        columns[f"x{number}"] = pa.array(values, mask=rng.uniform(size=n_rows) < style["missing"])
    columns["class"] = pa.array(rng.choice(["setosa", "versicolor", "virginica"], n_rows))
    arrow_csv.write_csv(pa.table(columns), path, arrow_csv.WriteOptions(delimiter=style["sep"]))
    if style["decimal"] == ",":
        path.write_bytes(path.read_bytes().replace(b".", b","))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(reader: str, path: Path, style: dict) -> tuple[float, int, float]:
    """Seconds, bytes, and a sum that shows both readers got the same numbers."""
    before, start = peak_bytes(), time.perf_counter()
    if reader == "pandas":  # pandas is told the format, which latentzoo must detect
        table = pd.read_csv(path, sep=style["sep"], decimal=style["decimal"])
    else:
        table, _ = read_labelled(path, categories=False)
    seconds, n_bytes = time.perf_counter() - start, peak_bytes() - before
    return seconds, n_bytes, float(table.select_dtypes("number").abs().sum().sum())


def in_new_process(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    print("| File | pandas | latentzoo | Time ratio | Memory ratio |\n|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, style in STYLES.items():
            in_new_process(write_sample, path, arguments.rows, arguments.columns, style)
            runs = [
                [in_new_process(measure, reader, path, style) for reader in ("pandas", "latentzoo")]
                for _ in range(arguments.repeats)
            ]
            theirs, ours = np.median(runs, axis=0)
            np.testing.assert_allclose(ours[2], theirs[2], rtol=1e-10)
            time_ratio, memory_ratio = ours[:2] / theirs[:2]
            worst = max(worst, time_ratio, memory_ratio)
            costs = " | ".join(f"{seconds:.2f} s, {size / 1e6:.0f} MB" for seconds, size, _ in (theirs, ours))
            size = path.stat().st_size / 1e6
            print(f"| {name} ({size:.0f} MB) | {costs} | {time_ratio:.2f} | {memory_ratio:.2f} |", flush=True)
    verdict = "met" if worst <= TARGET_RATIO else "missed"
    print(f"\nWorst ratio {worst:.2f}: the target of {TARGET_RATIO:g} is {verdict}.")
    return int(worst > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
