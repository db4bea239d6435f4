"""`latentzoo compare`."""

from pathlib import Path

import pandas as pd

from latentzoo.arguments import check_choice
from latentzoo.catalogue import default_names
from latentzoo.cli.building import build_models
from latentzoo.cli.console import say, show, show_table
from latentzoo.cli.kinds import column_arguments, for_models
from latentzoo.cli.options import Recipe, Source, commas_apart
from latentzoo.cli.sources import check_out, labelled_table
from latentzoo.evaluation import compare
from latentzoo.files import write_table
from latentzoo.fitting.foreign import spec_of
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.training import code
from latentzoo.words import counted

_COLUMNS = {
    "log_loss": "log loss",
    "difference": "difference",
    "difference_se": "its s.e.",
    "accuracy": "accuracy",
    "brier": "Brier",
    "rps": "RPS",
}


def run(source: Source, names: list[str], recipe: Recipe, out: Path | None, *, method: str, cv: int) -> None:
    """Print the ranking, and write all of its columns to `out`."""
    check_choice("--method", method, ("cv", "loo"))
    names = commas_apart(names) or default_names(method)
    build_models(names, recipe)  # bad settings are refused before the data is read
    source = for_models(source, names)
    out = out and check_out(out, source.data)
    X, y, design = labelled_table(source)
    models = build_models(names, recipe, **column_arguments(source, X.columns, y.name))
    for model in models.values():
        if hasattr(model, "kinds"):  # the folds are fitted quietly, so this says what the kinds are
            code(spec_of(model).read(Dataset.read(X, y, **design, declared=spec_of(model).declared)), "cells")
            break
    say(f"Comparing {', '.join(models)}.")
    table = compare(
        models, X, y, method=method, cv=cv, **design, random_state=recipe.seed, n_jobs=recipe.jobs
    )
    if out is not None:
        write_table(table, out)
        say(f"Wrote the ranking to {out}.")

    ranked = table[table["rank"].notna()]
    show(f"{source.data}: {counted(y.count(), 'row')} held out by {table.attrs['method']}.")
    show()
    columns = {column: heading for column, heading in _COLUMNS.items() if column in table}
    rows = [
        [row["rank"], name, *(f"{row[column]:.3f}" for column in columns), f"{row['seconds']:.1f}"]
        for name, row in ranked.iterrows()
    ]
    show_table(["rank", "model", *columns.values(), "seconds"], rows, words={1})
    show()
    show(_conclusion(ranked))
    for name, note in table["note"].items():
        if note:
            show(f"{name}: {note}")


def _conclusion(ranked: pd.DataFrame) -> str:
    best, others = ranked.index[0], ranked.iloc[1:]
    if others.empty:
        return f"Only {best} was scored."
    close = others.index[others["difference"] <= 2 * others["difference_se"]]
    if close.empty:
        return f"{best} has the lowest log loss, by more than two standard errors."
    return f"{best} has the lowest log loss. Within two standard errors of it: {', '.join(close)}."
