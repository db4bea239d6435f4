"""What the model assumes, and what its prior says in the user's units."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from latentzoo import plots
from latentzoo.arrays import Floats, summarise
from latentzoo.errors import InputError
from latentzoo.fitting.calibrated import CalibratedFit
from latentzoo.fitting.fit import Fit, Part
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.mixtures import BlockSpec
from latentzoo.fitting.specs.regression import RegressionSpec
from latentzoo.models.ordinal import HIGHER
from latentzoo.models.regression import RegressionModel
from latentzoo.plots.inputs import smooth_features
from latentzoo.plots.latent import WITH_AXES
from latentzoo.plots.replicates import N_REPLICATES
from latentzoo.plots.style import one_panel
from latentzoo.queries.coefficients import site_effects
from latentzoo.reporting.blocks import Code, Content, Table
from latentzoo.reporting.sections import kinds
from latentzoo.reporting.sections.data import captioned, is_continuous, with_levels
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import arguments_of, brief, decimal, estimate, measurement, span

_MOST_PARAMETERS = 24
_PRIOR = "The prior, and what it expects"
_AT_THE_CENTRE = ("intercept", "cutpoints")
_COMMONEST = "Commonest level"
_SIMULATED_DRAWS, _SIMULATED_CELLS = 100, 5_000_000


def describe(study: Study) -> Content:
    """The classifier, and then its calibrator and its leading model of the features if it holds others."""
    content, fit = Content(), study.fit
    _introduce(content, fit, study)
    if isinstance(fit, PoolFit):
        _members(content, fit)
    with suppress(InputError):  # it has no sites
        content.add(_sites(fit, study))
    if isinstance(fit, CalibratedFit):
        content.say("It wraps this classifier:")
        content.add(Code(arguments_of(study.classifier.estimator)))
        if len(study.explained) == 1:  # it gets no heading of its own
            kinds.describe(content, fit.schema)
    else:
        _list_prior(detail := content.fold(_PRIOR), fit)
    for part in study.explained:
        if part.name:
            content.heading(part.name[0].upper() + part.name[1:])
            _introduce(content, part.fit, study)
            _list_prior(detail := content.fold(_PRIOR), part.fit)
        for twin in [twin for owner, twin in study.priors if owner is part]:
            if twin.models_features:
                _prior_of_features(detail, twin, part.fit, study)
            else:
                detail.add(_prior_of_parameters(twin, part.fit, study))
        if part.fit.models_features:
            with suppress(InputError):  # too few of the features are numbers
                _picture(content, part, study)
    return content


def _introduce(content: Content, model: Fit, study: Study) -> None:
    summary, equations = model.statement()
    content.say(f"{model.spec.title}: {summary}")
    if equations:
        content.add(Code("\n".join(equations)))
    if sizes := [f"{name} = {_setting(value)}" for name, value in model.sizes.items()]:
        chosen, is_settled = model.chosen, study.effort.settles and model is study.fit
        folds = "once for all the folds" if is_settled else "and afresh in each fold"
        how = f" Set from the data, {folds}: {', '.join(chosen)}." if chosen else ""
        content.say(f"In this fit, {', '.join(sizes)}.{how}")
    if model.spec.class_prior is not None:
        content.note(f"All predictions assume the class shares {model.spec.class_prior}, not the table's.")
    if not isinstance(model, CalibratedFit):
        kinds.describe(content, model.schema, isinstance(model.spec, RegressionSpec))


def _setting(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _members(content: Content, pool: PoolFit) -> None:
    weights = pool.weights
    columns = {
        "Member": weights.index.tolist(),
        "Weight": [estimate(row) for row in weights[["weight", "lower", "upper"]].to_numpy()],
        "Log loss": [decimal(value) for value in weights["log_loss"]],
    }
    content.table("The members' weights, with 90% intervals", columns)
    content.note("The weights are powers, and need not sum to 1. Log loss is on the pool's own inner folds.")
    for name, reason in pool.failures.items():
        content.conclude("caution", f"The candidate {name} failed, and is left out.", reason)


def _sites(model: Fit, study: Study) -> Table:
    effects = site_effects(model, study.ci_prob)
    ends = np.stack([effects.mean, effects.lower, effects.upper], axis=2)
    # The sites that stand out most, and the new one.
    shown = [*np.sort(np.argsort(-np.abs(ends[:-1, :, 0]).max(axis=1))[: _MOST_PARAMETERS - 1]), -1]
    columns = {str(model.schema.site): effects.mean.index[shown].tolist()} | {
        "Log odds" if name == HIGHER else f"Class {name}": [estimate(row, brief) for row in ends[shown, k]]
        for k, name in enumerate(effects.mean)
    }
    which = "each site adds" if len(shown) == len(ends) else f"the {len(shown) - 1} most unusual sites add"
    return Table(f"What {which} to the log odds, with {study.interval}s", columns)


def _list_prior(content: Content, model: Fit) -> None:
    prior, stated = model.prior, model.stated_priors
    if stated:
        whose = "These priors were given" if prior else "These are its priors,"
        rest = " They replace any that the settings below describe for the same variables." if prior else ""
        content.say(f"{whose} in the table's own units.{rest}")
        content.add(Code("\n".join(stated.values())))
    if prior is None:
        if not stated:
            content.say("This fit uses no prior.")
        return
    kin = reversed(type(prior).__mro__)
    attributes = "\n".join((inspect.getdoc(kind) or "").partition("Attributes:")[2] for kind in kin)
    meanings = dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", attributes, re.MULTILINE))
    settings = {field.name: getattr(prior, field.name) for field in dataclasses.fields(prior)}
    settings = {name: value for name, value in settings.items() if name not in _idle_settings(model)}
    columns = {
        "Setting": list(settings),
        "Value": [_setting(value) for value in settings.values()],
        "Meaning": [" ".join(meanings.get(name, "").replace("`", "").split()) for name in settings],
    }
    what = "features" if is_continuous(model.schema) else "numeric features, after any power,"
    scale = f", on {what} scaled to mean 0 and variance 1" if model.models_features else ""
    content.table(f"The {type(prior).__name__}{scale}", columns, words=["Meaning"])


def _idle_settings(fit: Fit) -> set[str]:
    """The fields of the prior that play no part in this fit."""
    if isinstance(fit, ModelFit) and isinstance(model := fit.model, RegressionModel):
        acts = {
            "gap_scale": model.marked,
            "site_scale": model.levels,
            "slope_shape": model.slopes.shrinkage == "ridge",
        }
        return {name for name, used in acts.items() if not used}
    is_pooled = isinstance(spec := fit.settled(), BlockSpec) and spec.covariance_type == "pooled"
    idle = set() if is_pooled else {"pooling", "pooling_log_sd"}
    return idle if fit.schema.coding.layout.tables else idle | {"level_rows"}


def class_moments(model: ModelFit, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean and the spread of each feature in each class (draw, class, feature), in the user's units.

    For a feature with levels, the mean is the share of its commonest.
    """
    if not is_continuous(model.schema):
        return _simulated_moments(model, rng)
    mixture = model.mixture(N_REPLICATES)
    within = mixture.weights / np.maximum(mixture.weights.sum(axis=2, keepdims=True), 1e-300)
    variance = np.concatenate(
        [np.diagonal(mixture.components.take([s]).covariance(), 0, 2, 3) for s in range(mixture.n_draws)]
    )
    if mixture.df is not None and mixture.df > 2:  # heavier tails have no variance, so their scale stands in
        variance = variance * mixture.df / (mixture.df - 2)
    mean = within @ mixture.components.mean
    spread = np.sqrt(np.maximum(within @ (variance + mixture.components.mean**2) - mean**2, 0))
    return model.schema.location + model.schema.scale * mean, model.schema.scale * spread


def _simulated_moments(model: ModelFit, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Powers, floors and links leave no formula."""
    schema, mixture, moments = model.schema, model.mixture(_SIMULATED_DRAWS), []
    size = np.clip(_SIMULATED_CELLS // (_SIMULATED_DRAWS * (len(schema.kept) + len(schema.axes))), 30, 400)
    draws = np.arange(_SIMULATED_DRAWS).repeat(size) % mixture.n_draws
    for label in range(len(schema.classes)):
        cells = schema.coding.cells(mixture.given(label).simulate(draws, rng))
        for j, column in with_levels(schema).items():
            cells[:, j] = column.level(cells[:, j]) == column.shares.argmax()
        tables = cells.reshape(_SIMULATED_DRAWS, size, -1)
        moments.append([tables.mean(axis=1), tables.std(axis=1, ddof=1)])
    mean, spread = np.stack(moments, axis=2)
    return mean, spread


def _prior_of_features(content: Content, twin: ModelFit, model: ModelFit, study: Study) -> None:
    schema, levelled = model.schema, with_levels(model.schema)
    spread = schema.moments[1]
    moments = list(zip(class_moments(twin, study.rng()), class_moments(model, study.rng()), strict=True))
    for among, caption in captioned(schema, "feature"):
        columns = {"Feature": [schema.features[j] for j in among]}
        writers: list[Callable[[float], str]] = [partial(measurement, spread=4 * spread[j]) for j in among]
        names, caption = ["mean", "SD"], f"{caption}: what the prior expects"
        if among[0] in levelled:
            columns[_COMMONEST] = [str(levelled[j].labels[levelled[j].shares.argmax()]) for j in among]
            names, writers = ["share"], ["{:.0%}".format] * len(among)
        else:
            caption += ", in their own units"
        for name, (before, after) in zip(names, moments, strict=False):
            fitted = after.mean(axis=0)
            title = "Its share in a class" if name == "share" else f"Class {name}"
            ranges = {
                f"{title}, prior": np.quantile(before, study.levels, axis=(0, 1)),
                f"{title}, fitted": np.array([fitted.min(axis=0), fitted.max(axis=0)]),
            }
            for header, ends in ranges.items():
                columns[header] = [
                    span(ends[0, j], ends[1, j], w) for j, w in zip(among, writers, strict=True)
                ]
        content.table(caption, columns, words=[_COMMONEST])
    content.note(
        f"A prior column is the {study.interval} for any one class before the fit, by simulation. A "
        "fitted column runs from the lowest class to the highest. The model's own prior takes its "
        "centre and scale from the table, so it is not independent knowledge."
    )


def _prior_of_parameters(twin: ModelFit, model: ModelFit, study: Study) -> Table:
    before, after = (each.datatree(each.posterior)["posterior"].to_dataset() for each in (twin, model))
    if isinstance(model.spec, RegressionSpec) and len(model.classes) == 2:  # log odds, as in `coef_`
        before, after = before.diff("category"), after.diff("category")
    rows = []
    # A standardised "_z" means nothing without its scale, and the sites have a table of their own.
    names = [
        name for name in map(str, before.data_vars) if not name.endswith(("_z", "_local")) and name != "site"
    ]
    names = [name for name in names if name != "intercept" or "cutpoints" not in before]
    for name in sorted(names, key=lambda name: (name == "gap", before[name].size)):
        prior, posterior = (
            summarise(group[name].to_numpy().reshape(-1, before[name][0, 0].size), study.levels)
            for group in (before, after)
        )
        for i, label in enumerate(product(*(before[dim].to_numpy() for dim in before[name].dims[2:]))):
            title = f"{name} [{', '.join(map(str, label))}]" if label else name
            title += " at an average row" * (
                isinstance(model.spec, RegressionSpec) and name in _AT_THE_CENTRE
            )
            prior_span, fitted = span(prior[1, i], prior[2, i], brief), estimate(posterior[:, i], brief)
            rows.append({"Parameter": title, "Prior": prior_span, "Fitted": fitted})
    shown = "The" if len(rows) <= _MOST_PARAMETERS else f"{_MOST_PARAMETERS} of {len(rows)}"
    caption = f"{shown} parameters before and after the fit, with {study.interval}s"
    return Table.of(caption, rows[:_MOST_PARAMETERS])


def _picture(content: Content, part: Part, study: Study) -> None:
    training = "These are training rows, so the classes may look better separated than new rows would."
    spec = part.fit.settled()
    if part.fit.schema.coding.layout.tables:
        training = f"The tables of level probabilities also bear on the class, and are not shown. {training}"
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
