"""Timing, made-up tables, and calling R."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_NO_PACKAGE = 3


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall-clock time of `repeats` runs, after one that loads whatever is compiled."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:])


def record(
    work: str, peer: str, ours: float, theirs: float | None, unit: str, target: float | None
) -> dict[str, Any]:
    """One line of the table. The ratio is above 1 where we are faster."""
    ratio = None if theirs is None else ours / theirs if unit == "ESS/s" else theirs / ours
    return {
        "work": work,
        "peer": peer,
        "ours": ours,
        "theirs": theirs,
        "unit": unit,
        "ratio": ratio,
        "target": target,
    }


def blobs(n_rows: int, n_features: int, n_clusters: int, n_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping clusters, with the classes spread over all of them."""
    rng = np.random.default_rng(0)
    cluster, y = rng.integers(n_clusters, size=n_rows), rng.integers(n_classes, size=n_rows)
    x = rng.normal(size=(n_rows, n_features))
    x += (4 / n_features**0.5 * rng.normal(size=(n_clusters, n_features)))[cluster]
    x[:, 0] += y
    return x, y


def run_r(package: str, program: str, **tables: np.ndarray) -> list[float] | None:
    """The numbers that an R program prints, given matrices by name. None if no Rscript has the package.

    Rscript is looked for in the variable RSCRIPT, and then on the PATH.
    """
    header = f'if (!requireNamespace("{package}", quietly = TRUE)) quit(status = {_NO_PACKAGE})\n'
    header += f"suppressMessages(library({package}))\n"
    with tempfile.TemporaryDirectory() as name:
        for table, values in tables.items():
            np.savetxt(Path(name) / table, values)
            header += f'{table} <- as.matrix(read.table("{table}"))\n'
        (Path(name) / "run.R").write_text(header + program)
        for rscript in filter(None, map(shutil.which, (os.environ.get("RSCRIPT", ""), "Rscript"))):
            done = subprocess.run(
                [Path(rscript).absolute(), "run.R"], cwd=name, capture_output=True, text=True
            )
            if done.returncode == 0:
                return [float(word) for word in done.stdout.split()]
            if done.returncode != _NO_PACKAGE:
                raise RuntimeError(f"{package} failed: {done.stderr.strip()}")
    return None
