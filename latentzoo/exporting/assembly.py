"""From a classifier to the calculator's page."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from latentzoo.arguments import interval_levels
from latentzoo.arrays import evenly_spaced
from latentzoo.atomic import check_page, write_page
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.exporting import fields, predictors
from latentzoo.exporting.packing import Draws, packed, size_of
from latentzoo.fitting.foreign import fit_of, is_zoo, spec_of
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.generative import GenerativeSpec
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.tables.score_columns import spelling
from latentzoo.words import counted

_CARRIED = (
    "LogisticClassifier, OrdinalClassifier, GaussianClassifier, LatentClassifier, "
    "CommonComponentsClassifier, HierarchicalMixtureClassifier or MixtureDiscriminantClassifier"
)
_MOST_BYTES = 1_990_000
_FEWEST_DRAWS = 50


def calculator(
    classifier: Any,
    path: str | os.PathLike[str] = "calculator.html",
    *,
    title: str | None = None,
    ci_prob: float = 0.9,
) -> Path:
    """Write one offline HTML file that gives each class's probability and interval while one types.

    An empty field is integrated out, and a case can be linked as `model.html#age=61&sex=f`. The file holds
    the fit's draws, and each column's range or levels, but no training row.

    Args:
        classifier: A fitted logistic, ordinal, Gaussian, latent or mixture classifier.
        path: The file to write. A failed run leaves an earlier file whole.
        title: The page's heading.
        ci_prob: The probability in each interval.

    Returns:
        The path of the file.
    """
    target, levels, fit = (
        check_page(path, "A calculator"),
        interval_levels(ci_prob),
        _fit_to_carry(classifier),
    )
    script, settings, draws = (predictors.mixture if fit.models_features else predictors.regression)(fit)
    settings |= {"classes": list(map(spelling, fit.classes.tolist())), "levels": levels}
    settings |= {"fields": fields.of(fit.schema)}
    template = jinja2.Environment(
        loader=jinja2.PackageLoader("latentzoo.exporting", "page"), autoescape=True, trim_blocks=True
    ).get_template("calculator.html")

    def render(n_draws: int, carried: dict[str, Any]) -> str:
        return template.render(
            title=f"Predicting {fit.schema.target}" if title is None else title,
            target=fit.schema.target,
            source=f"{fit.spec.title}, fitted to {counted(fit.schema.n_rows, 'row')}.",
            interval=f"{100 * ci_prob:g}% interval" if n_draws > 1 else None,
            cautions=_cautions(fit, n_draws),
            script=script,
            model=settings | {"nDraws": n_draws, "draws": carried},
        )

    write_page(target, _within_size(render, draws, fit.n_draws))
    return target


def _fit_to_carry(classifier: Any) -> ModelFit:
    name = type(classifier).__name__
    if not (is_zoo(classifier) and isinstance(spec_of(classifier), GenerativeSpec | LogisticSpec)):
        raise InputError(f"A calculator cannot carry a model of the class {name}. Fit a {_CARRIED}.")
    if not isinstance(fit := fit_of(classifier), ModelFit):
        raise InputError(f"A calculator needs a fitted classifier. Call fit on this {name} first.")
    return fit


def _cautions(fit: ModelFit, n_draws: int) -> list[str]:
    cautions = []
    if not fit.diagnosis.repeatable:
        cautions.append("The fit did not converge, so another run may give other figures.")
    if fit.spec.class_prior is not None:
        cautions.append(
            "The probabilities assume stated shares of the classes, and not those of the training rows."
        )
    if n_draws < fit.n_draws:
        cautions.append(f"To stay small, this page has {n_draws:,} of the fit's {fit.n_draws:,} draws.")
    return cautions


def _within_size(render: Callable[[int, dict[str, Any]], str], draws: dict[str, Draws], n_draws: int) -> str:
    """Fewer digits cost less than fewer draws, so those go first."""
    room = _MOST_BYTES - len(render(n_draws - 1, {}).encode())
    width = 2 if size_of(draws, n_draws, 2) <= room else 1
    fixed, each = size_of(draws, 0, width), size_of(draws, 1, width) - size_of(draws, 0, width)
    kept = int(np.clip((room - fixed) // each, 0, n_draws))
    if kept < min(n_draws, _FEWEST_DRAWS):
        raise InputError("This model is too large for a calculator. Fit fewer features or components.")
    if kept < n_draws:
        warn(
            f"To stay under 2 MB, the calculator has {kept:,} of the {n_draws:,} draws. Its figures differ "
            "from predict_table's by the Monte Carlo error of so many.",
            DataWarning,
        )
    chosen = evenly_spaced(n_draws, kept)
    return render(len(chosen), {name: packed(each, chosen, width) for name, each in draws.items()})
