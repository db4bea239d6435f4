"""From a classifier to the calculator's page."""

import os
from pathlib import Path
from typing import Any

import jinja2

from latentzoo.arguments import interval_levels
from latentzoo.atomic import check_page, write_page
from latentzoo.errors import InputError
from latentzoo.exporting import fields, predictors
from latentzoo.exporting.packing import Draws, packed, size_of
from latentzoo.fitting.requirement import require_fit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.generative import GenerativeSpec
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.tables.score_columns import spelling
from latentzoo.words import counted

_CARRIED = (
    "a LogisticClassifier, OrdinalClassifier, GaussianClassifier, LatentClassifier, "
    "CommonComponentsClassifier, HierarchicalMixtureClassifier or MixtureDiscriminantClassifier"
)
_SMALL_PAGE, _MOST_BYTES = 1_900_000, 50_000_000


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
    target, levels = check_page(path, "A calculator"), interval_levels(ci_prob)
    fit = require_fit(classifier, "A calculator", _CARRIED, GenerativeSpec | LogisticSpec)
    script, settings, draws = (predictors.mixture if fit.models_features else predictors.regression)(fit)
    settings |= {"classes": list(map(spelling, fit.classes.tolist())), "levels": levels}
    settings |= {"fields": fields.of(fit.schema)}
    template = jinja2.Environment(
        loader=jinja2.PackageLoader("latentzoo.exporting", "page"), autoescape=True, trim_blocks=True
    ).get_template("calculator.html")

    page = template.render(
        title=f"Predicting {fit.schema.target}" if title is None else title,
        target=fit.schema.target,
        source=f"{fit.spec.title}, fitted to {counted(fit.schema.n_rows, 'row')}.",
        interval=f"{100 * ci_prob:g}% interval" if fit.n_draws > 1 else None,
        cautions=_cautions(fit),
        script=script,
        model=settings | {"nDraws": fit.n_draws, "draws": _packed(draws, fit.n_draws)},
    )
    write_page(target, page)
    return target


def _cautions(fit: ModelFit) -> list[str]:
    cautions = []
    if not fit.diagnosis.repeatable:
        cautions.append("The fit did not converge, so another run may give other figures.")
    if fit.spec.class_prior is not None:
        cautions.append(
            "The probabilities assume stated shares of the classes, and not those of the training rows."
        )
    return cautions


def _packed(draws: dict[str, Draws], n_draws: int) -> dict[str, Any]:
    """Digits are given up to keep a page small, but never draws: fewer would change its figures."""
    if size_of(draws, n_draws, 1) > _MOST_BYTES:
        raise InputError(
            f"A calculator of this model would take {size_of(draws, n_draws, 1) / 1e6:.0f} MB. Fit it with "
            "fewer draws, features or components."
        )
    width = 2 if size_of(draws, n_draws, 2) <= _SMALL_PAGE else 1
    return {name: packed(each, width) for name, each in draws.items()}
