"""Calling R."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_NO_PACKAGE = 3


def run_r(package: str, program: str, **tables: np.ndarray) -> str | None:
    """What an R program prints, given matrices by name. None if no Rscript has the package.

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
                return done.stdout
            if done.returncode != _NO_PACKAGE:
                raise RuntimeError(f"{package} failed: {done.stderr.strip()}")
    return None


def numbers_from_r(package: str, program: str, **tables: np.ndarray) -> list[float] | None:
    text = run_r(package, program, **tables)
    return None if text is None else [float(word) for word in text.split()]
