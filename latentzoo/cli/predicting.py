"""`latentzoo predict`."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import check_choice, check_fraction
from latentzoo.arrays import Labels
from latentzoo.cli import partitioned
from latentzoo.cli.building import check_jobs
from latentzoo.cli.console import say
from latentzoo.cli.options import Source
from latentzoo.cli.sources import check_out, new_rows
from latentzoo.errors import InputError, quietly
from latentzoo.files import write_table
from latentzoo.predictive.decisions import read_class_prior, read_loss
from latentzoo.queries.predictions import AVERAGES
from latentzoo.storage.netcdf import load
from latentzoo.tables.score_columns import spelling
from latentzoo.tables.text import BLANK
from latentzoo.words import counted

# A name may hold commas and equals signs, so a pair ends only after its number.
_PAIR = re.compile(r"(.+?)=\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(?:,|$)")


def run(
    path: Path,
    source: Source,
    out: Path | None,
    jobs: int,
    shares: list[str],
    costs: list[str],
    choices: dict[str, Any],
    next_measurement: bool,
) -> None:
    """Write the prediction table."""
    check_jobs(jobs)
    check_fraction("--ci-prob", choices["ci_prob"])
    check_fraction("--novel-below", choices["novel_below"])
    check_choice("--average", choices["average"], AVERAGES)
    check_choice("--intervals", choices["intervals"], ("label", "all"))
    on_dask = partitioned.uses_dask(source)
    if next_measurement and on_dask:
        raise InputError("--next-measurement needs the rows in memory. Give a file, not a folder for Dask.")
    out = partitioned.check_out_folder(out) if on_dask else out and check_out(out, source.data, path)
    model = load(path.expanduser())
    if not hasattr(model, "predict_table"):
        raise InputError(f"{path} holds a {type(model).__name__}, which makes no prediction table.")
    if next_measurement and not hasattr(model, "next_measurement"):
        raise InputError(
            f"--next-measurement needs a model of the features, and {path} holds a {type(model).__name__}. "
            "Fit auto, gaussian, lcm or a mixture."
        )
    model.n_jobs = jobs
    classes = model.schema_.classes
    choices = choices | {"class_prior": _class_prior(shares, classes), "loss": read_costs(costs, classes)}

    if on_dask and out is not None:
        with partitioned.open_folder(source) as table:
            rows = partitioned.new_partitions(table, source, model)
            partitioned.write_folder(model.predict_table(rows, **choices), out)
        say(f"Wrote the predictions to the folder {out}.")
        return
    X = new_rows(source, model)
    table = model.predict_table(X, **choices)
    if next_measurement:
        with quietly():  # the table has given the notices
            worth = model.next_measurement(X, choices["loss"], class_prior=choices["class_prior"]).mean
        table = table.assign(**_best_cells(worth))
    if table.index.name in table.columns:
        table = table.rename_axis(f"{table.index.name}_id")
    write_table(table, out)
    ticks = [name for name, own in model.schema_.described.items() if BLANK in own.labels]
    if gaps := int(X.drop(columns=[*model.schema_.implied, *ticks], errors="ignore").isna().sum(axis=None)):
        say(f"Note: Missing cells: {gaps:,}. Their rows are classified without them.")
    if novel := int(table["novel"].sum()):
        say(f"Note: Rows unlike any class, and marked novel: {novel:,} of {len(table):,}.")
    if out is not None:
        say(f"Wrote {counted(len(table), 'row')} to {out}.")


def _best_cells(worth: pd.DataFrame) -> dict[str, Any]:
    """Each row's best measurement, which is blank if none would help, and its worth."""
    values = worth.fillna(0).to_numpy()
    best, most = worth.columns.to_numpy(object)[values.argmax(axis=1)], values.max(axis=1)
    return {"next_measurement": np.where(most > 0, best, None), worth.attrs["measure"]: most}


def _pairs(option: str, given: list[str], example: str) -> dict[str, float]:
    pairs: dict[str, float] = {}
    for text in given:
        if not text or _PAIR.sub("", text).strip():
            raise InputError(f"{option} takes pairs such as {example}, not {text!r}.")
        for name, number in _PAIR.findall(text):
            if name.strip() in pairs:
                raise InputError(f"{option} names {name.strip()!r} twice.")
            pairs[name.strip()] = float(number)
    return pairs


def _class_prior(given: list[str], classes: Labels) -> Any:
    if not given:
        return None
    if given == ["uniform"]:
        return "uniform"
    names = [spelling(label) for label in classes.tolist()]
    shares = _pairs("--class-prior", given, f"{names[0]}=0.9, or the word uniform")
    return pd.Series(read_class_prior(shares, np.array(names, dtype=object)), classes)


def read_costs(given: list[str], classes: Labels) -> pd.DataFrame | None:
    """The table that `--loss` describes."""
    if not given:
        return None
    names = [spelling(label) for label in classes.tolist()]
    cells = {f"{names[i]}:{names[j]}": (i, j) for i, j in itertools.product(range(len(names)), repeat=2)}
    loss = read_loss(None, classes)
    for pair, cost in _pairs("--loss", given, f"{names[0]}:{names[1]}=10").items():
        if pair not in cells:
            raise InputError(f"--loss names {pair!r}, which is not TRUE:CHOSEN among the classes {names}.")
        loss[cells[pair]] = cost
    return pd.DataFrame(loss, classes, classes)
