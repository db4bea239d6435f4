"""`latentzoo report`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import latentzoo
from latentzoo.arguments import check_fraction
from latentzoo.cli.building import build_model
from latentzoo.cli.choosing import POOL, default_model, model_for_formula
from latentzoo.cli.console import say, show
from latentzoo.cli.fitting import fit_named
from latentzoo.cli.kinds import column_arguments, for_models
from latentzoo.cli.options import Recipe, Source, commas_apart
from latentzoo.cli.predicting import read_costs
from latentzoo.cli.sources import any_column, check_out, labelled_like, labelled_table, new_rows
from latentzoo.fitting.foreign import spec_of
from latentzoo.reporting.request import Request
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import N_FOLDS, scoring_folds


@dataclass(frozen=True)
class Questions:
    """The command's own options, as they were typed."""

    new: str | None
    positive: str | None
    threshold: float | None
    loss: list[str]
    by: list[str]
    test: str | None
    baseline: list[str]
    cv: int | None
    ci_prob: float


def run(source: Source, name: str | None, recipe: Recipe, out: Path, asked: Questions) -> None:
    """Fit, write the report, and print where it is."""
    check_fraction("--ci-prob", asked.ci_prob)
    name = name or model_for_formula(source)
    build_model(name or POOL, recipe)  # bad settings are refused before the data is read
    source = for_models(source, [name or POOL])
    out = check_out(out, source.data, asked.new, asked.test, holds="an HTML page")
    X, y, design = labelled_table(source)
    if asked.new is not None and not Path(asked.new).expanduser().exists():
        raise latentzoo.InputError(f"{asked.new} does not exist. Check the name and the folder.")
    columns = column_arguments(source, X.columns, y.name)
    data = Dataset.read(
        X, y, **design, declared=spec_of(build_model(name or POOL, recipe, **columns)).declared
    )
    model = build_model(name := name or default_model(data, source), recipe, **columns)
    subgroups = [_subgroups(source, X, own) for own in commas_apart(asked.by, X.columns)]
    baselines = commas_apart(asked.baseline)
    request: dict[str, Any] = {
        "positive": asked.positive,
        "threshold": asked.threshold,
        "loss": read_costs(asked.loss, data.classes),
        "by": {own.name: own.set_axis(X.index) for own in subgroups},
        "test": None if asked.test is None else labelled_like(replace(source, data=asked.test), X, y),
        "baseline": False if baselines == ["none"] else baselines or None,
    }
    Request.read(spec_of(model), data, **request)  # these are refused before the fit
    scoring_folds(data, asked.cv or N_FOLDS, recipe.seed)
    fit_named(model, name, X, y, design)
    rows = None if asked.new is None else new_rows(replace(source, data=asked.new, ignore=None), model)
    say("Writing the report.")
    common: dict[str, Any] = {"random_state": recipe.seed, "n_jobs": recipe.jobs, "ci_prob": asked.ci_prob}
    latentzoo.report(model, X, y, out, new=rows, cv=asked.cv, **design, **common, **request)
    show(out)


def _subgroups(source: Source, X: pd.DataFrame, name: str) -> pd.Series:
    if name in X:
        return X[name]
    cells = any_column(source, name)
    with suppress(ValueError, TypeError):  # so that a measurement is cut into bands
        return pd.to_numeric(cells)
    return cells
