"""Long experiments as a table of runs that is filled in parallel, and can be resumed."""

import argparse
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track


def complete_table(path: Path, plan: pd.DataFrame, run: Callable[..., dict], jobs: int = 1) -> pd.DataFrame:
    """Call `run` with each row of `plan` that the file lacks, and append its results as soon as they come."""
    _drop_unfinished_line(path)
    if path.exists():
        done = pd.MultiIndex.from_frame(pd.read_csv(path)[plan.columns])
        plan = plan[~pd.MultiIndex.from_frame(plan).isin(done)]
    path.parent.mkdir(parents=True, exist_ok=True)

    tasks = plan.to_dict("records")
    results = Parallel(jobs, return_as="generator")(delayed(run)(**task) for task in tasks)
    console = Console(stderr=True)
    rows = zip(tasks, results, strict=True)
    for task, result in track(rows, path.name, len(tasks), console=console, disable=not console.is_terminal):
        pd.DataFrame([task | result]).to_csv(path, mode="a", header=not path.exists(), index=False)
    return pd.read_csv(path)


def read_options(description: str, table: Path, replicates: int) -> argparse.Namespace:
    """The command line that the long experiments share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=table, help="the table to start or to complete")
    parser.add_argument("--replicates", type=int, default=replicates, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes; -1 for all cores")
    options = parser.parse_args()
    if options.replicates < 1 or options.jobs == 0:
        parser.error("--replicates must be at least 1, and --jobs cannot be 0")
    return options


def _drop_unfinished_line(path: Path) -> None:
    """A run that was killed while writing leaves half a line, which would pass for a result."""
    if not path.exists():
        return
    content = path.read_bytes()
    if b"\n" not in content:
        path.unlink()
    elif not content.endswith(b"\n"):
        path.write_bytes(content[: content.rindex(b"\n") + 1])
