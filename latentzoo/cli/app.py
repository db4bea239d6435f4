"""The commands and their options. The work is in the module named after each command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import latentzoo
from latentzoo.cli import options as shared
from latentzoo.cli.options import Recipe, Source, option

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"latentzoo {latentzoo.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Bayesian classification: from a labelled table to class probabilities with credible intervals.

    Start with: latentzoo fit crabs
    """


@app.command()
def fit(
    data: shared.Data,
    target: shared.Target = None,
    id: shared.Id = None,
    ignore: shared.Ignore = None,
    kinds: shared.Kinds = None,
    site: shared.Site = None,
    formula: shared.Formula = None,
    model: shared.Model = None,
    inference: shared.Inference = None,
    settings: shared.Settings = None,
    seed: shared.Seed = 0,
    out: shared.SavedModel = None,
    cv: shared.Folds = None,
    groups: shared.Groups = None,
    weights: shared.Weights = None,
    held_out: Annotated[bool, Option(help="Whether to score the model on held-out rows.")] = True,
    jobs: shared.Jobs = -1,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header_line: shared.HeaderLine = None,
    transpose: shared.Transpose = None,
    na_values: shared.NaValues = None,
    dask: shared.UseDask = False,
    scheduler: shared.Scheduler = None,
) -> None:
    """Fit a classifier, and say how good it is.

    Prints the structure chosen, the convergence verdict, held-out accuracy and log loss, whether the
    model misses a pattern, and the most doubtful rows.
    """
    from latentzoo.cli.fitting import run

    recipe = Recipe(inference, settings or [], seed, jobs)
    run(Source.of(locals()), model, recipe, out, cv=cv, score=held_out)


@app.command()
def predict(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A file saved by fit, calibrate or Python's save.")
    ],
    data: shared.Data,
    id: shared.Id = None,
    ignore: shared.Ignore = None,
    out: shared.SavedTable = None,
    ci_prob: shared.CiProb = 0.9,
    class_prior: Annotated[
        list[str] | None,
        option("CLASS=SHARE", "The class shares among these rows, as in a=0.9,b=0.1; or uniform."),
    ] = None,
    loss: shared.Loss = None,
    average: Annotated[
        str, option("WHAT", "What to average over the draws: probability or density.")
    ] = "probability",
    novel_below: Annotated[float, option("P", "The typicality under which a row is novel.")] = 0.01,
    intervals: Annotated[
        str, option("WHICH", "label for the predicted class's interval, or all for every class's.")
    ] = "label",
    next_measurement: Annotated[
        bool, Option("--next-measurement", help="Add each row's empty cell that is most worth measuring.")
    ] = False,
    jobs: shared.Jobs = -1,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header_line: shared.HeaderLine = None,
    transpose: shared.Transpose = None,
    na_values: shared.NaValues = None,
    dask: shared.UseDask = False,
    scheduler: shared.Scheduler = None,
) -> None:
    """Apply a saved model to new rows.

    Writes each row's label, probability, interval and typicality as CSV to standard output, or to --out.
    """
    from latentzoo.cli.predicting import run

    choices = {"ci_prob": ci_prob, "average": average, "novel_below": novel_below, "intervals": intervals}
    run(model, Source.of(locals()), out, jobs, class_prior or [], loss or [], choices, next_measurement)


@app.command()
def compare(
    data: shared.Data,
    target: shared.Target = None,
    id: shared.Id = None,
    ignore: shared.Ignore = None,
    kinds: shared.Kinds = None,
    site: shared.Site = None,
    formula: shared.Formula = None,
    model: Annotated[
        list[str] | None,
        option(
            "NAME",
            f"Some of {shared.CLASSIFIER_NAMES}; by default all but ordinal and auto. Commas part them.",
        ),
    ] = None,
    inference: shared.Inference = None,
    settings: Annotated[
        list[str] | None,
        option(
            "NAME=VALUE",
            "An argument for every model that has it, or for one, as in lcm.n_factors=4.",
            "--set",
        ),
    ] = None,
    seed: shared.Seed = 0,
    out: shared.SavedTable = None,
    method: Annotated[str, option("NAME", "cv for cross-validation, or loo for PSIS-LOO.")] = "cv",
    cv: shared.FoldCount = 5,
    groups: shared.Groups = None,
    weights: shared.Weights = None,
    jobs: shared.Jobs = -1,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header_line: shared.HeaderLine = None,
    transpose: shared.Transpose = None,
    na_values: shared.NaValues = None,
) -> None:
    """Rank models by their held-out log loss."""
    from latentzoo.cli.comparing import run

    recipe = Recipe(inference, settings or [], seed, jobs)
    run(Source.of(locals()), model or [], recipe, out, method=method, cv=cv)


@app.command()
def report(
    data: shared.Data,
    target: shared.Target = None,
    id: shared.Id = None,
    ignore: shared.Ignore = None,
    kinds: shared.Kinds = None,
    site: shared.Site = None,
    formula: shared.Formula = None,
    model: Annotated[
        str | None,
        option(
            "NAME",
            f"One of {shared.CLASSIFIER_NAMES}; for scores, {shared.CALIBRATOR_NAMES}. {shared.BY_DEFAULT}",
        ),
    ] = None,
    inference: shared.Inference = None,
    settings: shared.Settings = None,
    seed: shared.Seed = 0,
    out: Annotated[Path, option("FILE", "The HTML file to write.")] = Path("report.html"),
    new: Annotated[str | None, option("FILE", "New rows to classify in the report.")] = None,
    positive: Annotated[
        str | None, option("CLASS", "The event. By default the larger number, the yes or the rarer.")
    ] = None,
    threshold: Annotated[
        float | None, option("P", "The risk from which a row is flagged; by default its share.")
    ] = None,
    loss: shared.Loss = None,
    by: Annotated[
        list[str] | None,
        option("COLUMN", "Judge its subgroups apart. It stays a feature unless it is ignored."),
    ] = None,
    test: Annotated[str | None, option("FILE", "An external table with the same columns.")] = None,
    baseline: Annotated[
        list[str] | None, option("NAME", "A model to compare with, or none; by default logistic.")
    ] = None,
    ci_prob: shared.CiProb = 0.9,
    cv: shared.Folds = None,
    groups: shared.Groups = None,
    weights: shared.Weights = None,
    jobs: shared.Jobs = -1,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header_line: shared.HeaderLine = None,
    transpose: shared.Transpose = None,
    na_values: shared.NaValues = None,
) -> None:
    """Fit a classifier, and write an HTML report on it."""
    from latentzoo.cli.reporting import Questions, run

    questions = Questions(new, positive, threshold, loss or [], by or [], test, baseline or [], cv, ci_prob)
    run(Source.of(locals()), model, Recipe(inference, settings or [], seed, jobs), out, questions)


@app.command()
def calculator(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file saved by fit or Python's save.")],
    out: Annotated[Path, option("FILE", "The HTML file to write.")] = Path("calculator.html"),
    title: Annotated[str | None, option("TEXT", "The page's heading.")] = None,
    ci_prob: shared.CiProb = 0.9,
) -> None:
    """Write a saved model as one HTML file that predicts offline, without Python."""
    from latentzoo.cli.console import show
    from latentzoo.cli.sources import check_out

    target = check_out(out, model, holds="an HTML page")
    show(latentzoo.calculator(latentzoo.load(model.expanduser()), target, title=title, ci_prob=ci_prob))


@app.command()
def calibrate(
    data: Annotated[
        str,
        Argument(metavar="SCORES", help="A file with a classifier's held-out scores and the true labels."),
    ],
    target: shared.Target = None,
    id: shared.Id = None,
    ignore: shared.Ignore = None,
    kinds: Annotated[
        list[str] | None,
        option("COLUMN=KIND", "The labels' order, as in grade=ordinal:low,mid,high.", "--kind"),
    ] = None,
    model: Annotated[str, option("NAME", f"One of {shared.CALIBRATOR_NAMES}.")] = "loglinear",
    scores: Annotated[
        str | None, option("KIND", "For loglinear: probability (the default) or logit.")
    ] = None,
    code: Annotated[
        str | None, option("NAME", "For the others: one_vs_rest (the default) or all_pairs.")
    ] = None,
    inference: shared.Inference = None,
    settings: shared.Settings = None,
    seed: shared.Seed = 0,
    out: shared.SavedModel = None,
    groups: shared.Groups = None,
    weights: shared.Weights = None,
    jobs: shared.Jobs = -1,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header_line: shared.HeaderLine = None,
    transpose: shared.Transpose = None,
    na_values: shared.NaValues = None,
) -> None:
    """Turn another classifier's scores into probabilities.

    Prints whether calibration helped. Save it with --out, and apply it with latentzoo predict.
    """
    from latentzoo.cli.calibrating import run

    given = [f"{name}={value}" for name, value in (("scores", scores), ("code", code)) if value is not None]
    run(Source.of(locals()), model, Recipe(inference, given + (settings or []), seed, jobs), out)


@app.command()
def prepare(jobs: shared.Jobs = -1) -> None:
    """Compile every model's kernels now, so that no first fit waits for them.

    Run it before a lecture, or as a container is built. They are kept in the user's cache folder, or in
    the one that LATENTZOO_CACHE names.
    """
    from latentzoo.cli.building import check_jobs
    from latentzoo.cli.preparing import run

    check_jobs(jobs)
    run(jobs)
