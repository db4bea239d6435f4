"""`latentzoo calibrate`."""

from pathlib import Path

from latentzoo.catalogue import CALIBRATORS
from latentzoo.cli.building import build_model
from latentzoo.cli.console import say, show, show_table
from latentzoo.cli.fitting import fit_and_show
from latentzoo.cli.kinds import for_models
from latentzoo.cli.options import CALIBRATOR_NAMES, Recipe, Source
from latentzoo.cli.sources import check_out, labelled_table
from latentzoo.errors import InputError
from latentzoo.fitting.benefit import judge_benefit
from latentzoo.tables.dataset import Dataset


def run(source: Source, name: str, recipe: Recipe, out: Path | None) -> None:
    """Fit and save a calibrator, and print whether it helps."""
    if name not in CALIBRATORS:
        raise InputError(f"There is no calibrator {name!r}. Choose one of: {CALIBRATOR_NAMES}.")
    calibrator = build_model(name, recipe)
    out = out and check_out(out, source.data, holds="the fitted calibrator")
    scores, y, design = labelled_table(for_models(source, [name]))
    fit = fit_and_show(calibrator, name, source, scores, y, design, out)

    say("Scoring held-out rows.")
    try:
        table, _, verdict = judge_benefit(fit, Dataset.read(scores, y, **design), recipe.seed)
    except InputError as error:  # the calibrator itself was fitted, and is saved
        say(f"Warning: there are no held-out figures, because a fit to part of the rows failed: {error}")
        return
    show()
    show(verdict)
    if not table.empty:
        show("These figures are from 5-fold cross-validation of the calibrator's point estimate:")
        rows = [[stage, *(f"{value:.3f}" for value in values)] for stage, values in table.iterrows()]
        show_table(["", *table.columns], rows, words={0})
