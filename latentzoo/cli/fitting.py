"""`latentzoo fit`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.cli import partitioned
from latentzoo.cli.building import build_model
from latentzoo.cli.choosing import POOL, default_model, model_for_formula
from latentzoo.cli.console import omit_notices, say, show, show_facts, show_table
from latentzoo.cli.kinds import column_arguments, for_models
from latentzoo.cli.options import Recipe, Source
from latentzoo.cli.sources import check_out, labelled_table
from latentzoo.errors import InputError
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.assessment import assess, independence
from latentzoo.evaluation.cross_validation import cross_validate
from latentzoo.evaluation.fit_check import check_held_out
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.queries.coefficients import odds_ratios, whose_odds
from latentzoo.queries.describing import describe
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import N_FOLDS, scoring_folds
from latentzoo.words import counted

_DOUBTFUL_ROWS, _MOST_ODDS_RATIOS = 5, 30


def run(
    source: Source, name: str | None, recipe: Recipe, out: Path | None, *, cv: int | None, score: bool
) -> None:
    """Fit, save, describe, and then score on held-out rows."""
    if not score and cv:
        raise InputError("--cv sets how rows are held out, so it cannot go with --no-held-out.")
    on_dask, name = partitioned.uses_dask(source), name or model_for_formula(source)
    name = name or (default_model(None, source) if on_dask else None)
    build_model(name or POOL, recipe)  # bad settings are refused before the data is read
    source = for_models(source, [name or POOL])
    out = out and check_out(out, source.data, holds="the fitted model")
    omit_notices("kinds")  # the summary has them
    with ExitStack() as stack:
        if on_dask:
            table = stack.enter_context(partitioned.open_folder(source))
            X, y, design = partitioned.labelled_folder(table, source)
        else:
            X, y, design = labelled_table(source)
        name = name or default_model(Dataset.read(X, y, **design), source)
        model = build_model(name, recipe, **column_arguments(source, X.columns, y.name))
        fit = fit_and_show(model, name, source, X, y, design, out)
        _show_odds_ratios(fit)
        if not score:
            return
        if on_dask:
            X, y, design = partitioned.sample_of(X, y, design, fit.schema.n_rows, recipe.seed)
    say("Scoring held-out rows.")
    try:
        data = Dataset.read(X, y, **design, declared=fit.spec.declared)
        if on_dask:  # a sample would hide a serial number
            data = data.with_columns(
                [name for name in X if name in (*fit.schema.features, *fit.schema.implied)]
            )
        if cv or on_dask:
            folds = scoring_folds(data, cv or N_FOLDS, recipe.seed)
            result = cross_validate(fit.spec, data, folds, recipe.seed, recipe.jobs, None)
        else:
            result = assess(fit, data, recipe.seed, recipe.jobs)
    except InputError as error:  # the model itself was fitted, and is saved
        say(f"Warning: there are no held-out figures, because a fit to part of the rows failed: {error}")
        return
    _show_scores(result, fit, len(y))
    show_facts({"Independent": " ".join(independence(fit, data)[:2])})
    if not isinstance(fit, PoolFit):  # it has its correction already
        show_facts({"Model check": _check(fit, data, result, recipe)})
    _show_doubtful_rows(result, named=source.id is not None, partitioned=on_dask)


def fit_named(model: Any, name: str, X: Any, y: Any, design: dict[str, Any]) -> Fit:
    """Say what is being fitted, and fit it."""
    say(f"Fitting {name}.")
    if name == POOL:
        from latentzoo.cli.preparing import prepare_pool  # loads Numba

        prepare_pool(model)
    fit: Fit = model.fit(X, y, **design).fit_
    return fit


def fit_and_show(
    model: Any, name: str, source: Source, X: Any, y: Any, design: dict[str, Any], out: Path | None
) -> Fit:
    """Fit and describe a model. It is saved first, so that a closed pipe or Ctrl-C does not lose it."""
    fit = fit_named(model, name, X, y, design)
    if out is not None:
        model.save(out)
        say(f"Saved the model to {out}.")
    facts = describe(fit)
    model = f"{name} ({fit.spec.title}), fitted by {fit.engine}"
    show_facts(facts | {"Data": f"{source.data}: {facts['Data']}", "Model": model})
    return fit


def _show_odds_ratios(fit: Fit) -> None:
    if not (isinstance(fit, ModelFit) and isinstance(fit.spec, LogisticSpec)):
        return
    found = odds_ratios(fit, 0.9, None)
    found = found[found["feature"] != fit.schema.site]
    if found["label"].nunique() == 1:
        found = found.drop(columns="label")
    some = f"; the first {_MOST_ODDS_RATIOS} of {len(found):,}" * (len(found) > _MOST_ODDS_RATIOS)
    table = found[:_MOST_ODDS_RATIOS].dropna(axis=1).rename(columns={"odds_ratio": "odds ratio"})
    figures = table.select_dtypes("float").map("{:#.3g}".format).map(lambda text: text.rstrip("."))
    show()
    show(f"Odds of {whose_odds(fit)}{', with 90% intervals' * (fit.n_draws > 1)}{some}:")
    rows = list(table.assign(**figures).itertuples(index=False))
    show_table(list(table), rows, words=set(range(table.shape[1] - figures.shape[1])))
    show()


def _show_scores(result: HeldOut, fit: Fit, n_rows: int) -> None:
    rows, how = result.pointwise, f"{counted(len(result.labels), 'row')} by {result.method}"
    chosen = [name for name in fit.chosen if name != "shrinkage"]  # that follows from the table's shape
    if n_rows < fit.schema.n_rows:
        how += ", within a random sample; the whole fit had more rows to learn from"
    elif chosen and result.pareto_k is not None:
        how += f". All rows helped to choose {' and '.join(chosen)}; --cv 5 holds that choice out too"
    shares = np.bincount(pd.factorize(result.labels)[0], result.weights) / result.weights.sum()
    errors = [result.standard_error(rows[name]) for name in ("correct", "log_probability")]
    largest = f"always naming the largest class gives {shares.max():.3f}"
    alone = f"the class shares alone give {-shares @ np.log(shares):.3f}"
    show_facts({"Held out": f"{how}."})
    show_facts({"Accuracy": f"{result.accuracy:.3f} (standard error {errors[0]:.3f}; {largest})"})
    show_facts({"Log loss": f"{result.log_loss:.3f} (standard error {errors[1]:.3f}; {alone})"})
    fits = result.repeatable if result.pareto_k is None else result.repeatable[1:]
    if failed := np.sum(~fits):
        say(f"Warning: {failed} of {len(fits)} held-out fits did not converge, so these figures are rough.")


def _check(fit: Fit, data: Dataset, result: HeldOut, recipe: Recipe) -> str:
    try:
        return check_held_out(fit.spec, data, result, recipe.seed, recipe.jobs).verdict
    except InputError as error:
        return f"Not made. {error}"


def _show_doubtful_rows(result: HeldOut, named: bool, partitioned: bool) -> None:
    rows = result.pointwise
    columns = {
        "label": result.labels.to_numpy(),
        "own": np.exp(rows["log_probability"].to_numpy()),
        "predicted": rows["predicted"].to_numpy(),
        "best": result.probabilities.max(axis=1).to_numpy(),
    }
    table = pd.DataFrame(columns, index=rows.index).nsmallest(_DOUBTFUL_ROWS, "own")
    counting = "" if named else f" (rows count from 0{' in each part' * partitioned})"
    show()
    show(f"Most doubtful rows, by the held-out probability of their own label{counting}:")
    headings = [str(table.index.name or "row"), "label", "p(label)", "predicted", "p(predicted)"]
    table = table.assign(own=table["own"].map("{:.3f}".format), best=table["best"].map("{:.3f}".format))
    show_table(headings, list(table.itertuples()), words={0, 1, 3})
