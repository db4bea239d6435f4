"""What the model assumes."""

import re
from contextlib import suppress

import numpy as np

from latentzoo import plots
from latentzoo.errors import InputError
from latentzoo.fitting.calibrated import CalibratedFit
from latentzoo.fitting.fit import Fit, Part
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.regression import RegressionSpec
from latentzoo.models.ordinal import HIGHER
from latentzoo.plots.inputs import smooth_features
from latentzoo.plots.latent import WITH_AXES
from latentzoo.plots.style import one_panel
from latentzoo.queries.coefficients import site_effects
from latentzoo.reporting.blocks import Code, Content, Table
from latentzoo.reporting.sections import kinds, prior
from latentzoo.reporting.sections.data import is_continuous
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import arguments_of, brief, estimate, setting

_MOST_SITES = 24
_Y = re.compile(r"\by\b")
_PRIOR = "The prior, and what it expects"


def describe(study: Study) -> Content:
    """The classifier, and then its calibrator and its leading model of the features if it holds others."""
    content, fit = Content(), study.fit
    _introduce(content, fit, study)
    with suppress(InputError):  # it has no sites
        content.add(_sites(fit, study))
    if isinstance(fit, CalibratedFit):
        content.say("It wraps this classifier:")
        content.add(Code(arguments_of(study.classifier.estimator)))
        if len(study.explained) == 1:  # it gets no heading of its own
            kinds.describe(content, fit.schema)
    else:
        prior.list_settings(detail := content.fold(_PRIOR), fit)
    for part in study.explained:
        if part.name:
            content.heading(part.name[0].upper() + part.name[1:])
            _introduce(content, part.fit, study)
            prior.list_settings(detail := content.fold(_PRIOR), part.fit)
        for twin in [twin for owner, twin in study.priors if owner is part]:
            if twin.models_features:
                prior.of_features(detail, twin, part.fit, study)
            else:
                detail.add(prior.of_parameters(twin, part.fit, study))
        if part.fit.models_features:
            with suppress(InputError):  # too few of the features are numbers
                _picture(content, part, study)
    return content


def _introduce(content: Content, model: Fit, study: Study) -> None:
    summary, equations = model.statement()
    content.say(f"{model.spec.title}: {summary}")
    if equations:
        # A formula may have a column of that name.
        lines = [
            line if line.startswith("terms:") else _Y.sub(lambda _: study.fit.schema.target, line)
            for line in equations
        ]
        content.add(Code("\n".join(lines)))
    if sizes := [f"{name} = {setting(value)}" for name, value in model.sizes.items()]:
        chosen, is_settled = model.chosen, study.effort.settles and model is study.fit
        folds = "once for all the folds" if is_settled else "and afresh in each fold"
        how = f" Set from the data, {folds}: {', '.join(chosen)}." if chosen else ""
        content.say(f"In this fit, {', '.join(sizes)}.{how}")
    if model.spec.class_prior is not None:
        content.note(f"All predictions assume the class shares {model.spec.class_prior}, not the table's.")
    if not isinstance(model, CalibratedFit):
        kinds.describe(content, model.schema, isinstance(model.spec, RegressionSpec))


def _sites(model: Fit, study: Study) -> Table:
    effects = site_effects(model, study.ci_prob)
    ends = np.stack([effects.mean, effects.lower, effects.upper], axis=2)
    # The sites that stand out most, and the new one.
    shown = [*np.sort(np.argsort(-np.abs(ends[:-1, :, 0]).max(axis=1))[: _MOST_SITES - 1]), -1]
    columns = {str(model.schema.site): effects.mean.index[shown].tolist()} | {
        "Log odds" if name == HIGHER else f"Class {name}": [estimate(row, brief) for row in ends[shown, k]]
        for k, name in enumerate(effects.mean)
    }
    which = "each site adds" if len(shown) == len(ends) else f"the {len(shown) - 1} most unusual sites add"
    return Table(f"What {which} to the log odds, with {study.interval}s", columns)


def _picture(content: Content, part: Part, study: Study) -> None:
    training = "These are training rows, so the classes may look better separated than new rows would."
    spec = part.fit.settled()
    if part.fit.schema.coding.layout.tables:
        training = f"The category probabilities also bear on the class, and are not shown. {training}"
    is_curved = isinstance(spec, GaussianSpec) and spec.covariance_type != "tied"
    if isinstance(spec, WITH_AXES) and not is_curved:
        figure = plots.projection(part.fit, part.X, study.y, ax=one_panel(None, 5.8, 3.8)[1])
        caption = "The rows along the model's own axes, on those that best separate the classes."
        content.show(figure, "The rows on the model's axes, by class", f"{caption} {training}")
    elif len(smooth_features(part.fit.schema)) > 1:  # rows piled on floors or grades would show little
        figure = plots.components(part.fit, part.X, study.y, ax=one_panel(None, 5.8, 3.8)[1])
        two = "two features" if is_continuous(part.fit.schema) else "two continuous or skewed features"
        caption = f"The model's components, on the {two} that best separate the classes."
        content.show(figure, "The rows by class, under the components' ellipses", f"{caption} {training}")
