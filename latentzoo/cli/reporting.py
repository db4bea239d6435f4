"""`latentzoo report`."""

from dataclasses import replace
from pathlib import Path

import latentzoo
from latentzoo.cli.building import build_model
from latentzoo.cli.console import say, show
from latentzoo.cli.kinds import column_arguments, for_models
from latentzoo.cli.options import Recipe, Source
from latentzoo.cli.sources import check_out, labelled_table, new_rows


def run(source: Source, name: str, recipe: Recipe, out: Path, new: str | None) -> None:
    """Fit, write the report, and print where it is."""
    build_model(name, recipe)  # bad settings are refused before the data is read
    source = for_models(source, [name])
    out = check_out(out, source.data, new, holds="an HTML page")
    X, y, _ = labelled_table(source)
    if new is not None and not Path(new).expanduser().exists():
        raise latentzoo.InputError(f"{new} does not exist. Check the name and the folder.")
    model = build_model(name, recipe, **column_arguments(source, X.columns))
    say(f"Fitting {name}.")
    model.fit(X, y)
    rows = None if new is None else new_rows(replace(source, data=new, ignore=None), model)
    say("Writing the report.")
    latentzoo.report(model, X, y, out, new=rows)
    show(out)
