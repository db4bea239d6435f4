"""`latentzoo fit`."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.cli import partitioned
from latentzoo.cli.building import build_model
from latentzoo.cli.console import say, show, show_facts, show_table
from latentzoo.cli.describing import describe
from latentzoo.cli.kinds import column_arguments, for_models
from latentzoo.cli.options import Recipe, Source
from latentzoo.cli.sources import check_out, labelled_table
from latentzoo.errors import DataNotice, InputError
from latentzoo.evaluation import HeldOut, held_out
from latentzoo.evaluation.assessment import assess
from latentzoo.evaluation.fit_check import check_held_out
from latentzoo.evaluation.folds import Labelled, make_folds
from latentzoo.words import counted

_DOUBTFUL_ROWS = 5


def run(
    source: Source,
    name: str,
    recipe: Recipe,
    out: Path | None,
    *,
    cv: int | None,
    groups: str | None,
    score: bool,
) -> None:
    """Fit, save, describe, and then score on held-out rows."""
    if not score and (cv or groups):
        raise InputError("--cv and --groups set how rows are held out, so they cannot go with --no-held-out.")
    build_model(name, recipe)  # bad settings are refused before the data is read
    source = for_models(source, [name])
    out = out and check_out(out, source.data, holds="the fitted model")
    warnings.filterwarnings("ignore", "Kinds of column", DataNotice)  # the summary has them
    with ExitStack() as stack:
        on_dask, group = partitioned.uses_dask(source), None
        if not on_dask:
            X, y, group = labelled_table(source, groups)
            make_folds(Labelled.read(X, y), cv or 5, group, recipe.seed)  # refuses bad groups before the fit
        elif groups:
            raise InputError("--groups does not work with Dask. Use it on a sample that fits in memory.")
        else:
            X, y = partitioned.labelled_folder(stack.enter_context(partitioned.open_folder(source)), source)
        model = build_model(name, recipe, **column_arguments(source, X.columns))
        fit_and_show(model, name, source, X, y, out)
        if on_dask and score:
            X, y = partitioned.sample_of(X, y, model.schema_.n_rows, recipe.seed)
    if not score:
        return
    say("Scoring held-out rows.")
    common: dict[str, Any] = {"random_state": recipe.seed, "n_jobs": recipe.jobs}
    try:
        if cv or groups or on_dask:
            result = held_out(model, X, y, cv=cv or 5, groups=group, **common)
        else:
            result = assess(model, X, y, **common)
    except InputError as error:  # the model itself was fitted, and is saved
        say(f"Warning: there are no held-out figures, because a fit to part of the rows failed: {error}")
        return
    _show_scores(result, model, len(y))
    if not model.is_pool:  # it has its correction already
        show_facts({"Model check": _check(model, X, result, common)})
    _show_doubtful_rows(result, named=source.id is not None, partitioned=on_dask)


def fit_and_show(model: Any, name: str, source: Source, X: Any, y: Any, out: Path | None) -> None:
    """Fit and describe a model. It is saved first, so that a closed pipe or Ctrl-C does not lose it."""
    say(f"Fitting {name}.")
    model.fit(X, y)
    if out is not None:
        model.save(out)
        say(f"Saved the model to {out}.")
    show_facts(describe(source.data, name, model))


def _show_scores(result: HeldOut, model: Any, n_rows: int) -> None:
    rows, how = result.pointwise, f"{counted(len(result.labels), 'row')} by {result.method}"
    chosen = model.chosen_sizes()
    if n_rows < model.schema_.n_rows:
        how += ", within a random sample; the whole fit had more rows to learn from"
    elif chosen and result.pareto_k is not None:
        how += f". All rows helped to choose {' and '.join(chosen)}; --cv 5 holds that choice out too"
    shares = result.labels.value_counts(normalize=True).to_numpy()
    errors = [result.standard_error(rows[name]) for name in ("correct", "log_probability")]
    show_facts(
        {
            "Held out": f"{how}.",
            "Accuracy": f"{result.accuracy:.3f} (standard error {errors[0]:.3f}; "
            f"always naming the largest class gives {shares.max():.3f})",
            "Log loss": f"{result.log_loss:.3f} (standard error {errors[1]:.3f}; "
            f"the class shares alone give {-shares @ np.log(shares):.3f})",
        }
    )
    fits = result.repeatable if result.pareto_k is None else result.repeatable[1:]
    if failed := np.sum(~fits):
        say(f"Warning: {failed} of {len(fits)} held-out fits did not converge, so these figures are rough.")


def _check(model: Any, X: Any, result: HeldOut, common: dict[str, Any]) -> str:
    try:
        return check_held_out(model, X, result, **common).verdict
    except InputError as error:
        return f"Not made. {error}"


def _show_doubtful_rows(result: HeldOut, named: bool, partitioned: bool) -> None:
    rows = result.pointwise
    table = pd.DataFrame(
        {
            "label": result.labels.to_numpy(),
            "own": np.exp(rows["log_probability"].to_numpy()),
            "predicted": rows["predicted"].to_numpy(),
            "best": result.probabilities.max(axis=1).to_numpy(),
        },
        index=rows.index,
    ).nsmallest(_DOUBTFUL_ROWS, "own")
    counting = "" if named else f" (rows count from 0{' in each part' * partitioned})"
    show()
    show(f"Most doubtful rows, by the held-out probability of their own label{counting}:")
    show_table(
        [str(table.index.name or "row"), "label", "p(label)", "predicted", "p(predicted)"],
        [
            (row, label, f"{own:.3f}", guess, f"{best:.3f}")
            for row, label, own, guess, best in table.itertuples()
        ],
        words={0, 1, 3},
    )
