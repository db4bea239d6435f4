"""What the prior says, in the user's units."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from latentzoo.arrays import Floats, summarise
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.mixtures import BlockSpec
from latentzoo.fitting.specs.regression import RegressionSpec
from latentzoo.models.regression import RegressionModel
from latentzoo.plots.replicates import N_REPLICATES
from latentzoo.queries.prior_intervals import prior_intervals
from latentzoo.reporting.blocks import Code, Content, Table
from latentzoo.reporting.sections import odds_ratios
from latentzoo.reporting.sections.data import captioned, is_continuous, with_levels
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import coefficient, measurement, setting, span

_MOST_PARAMETERS = 24
_AT_THE_CENTRE = ("intercept", "cutpoints")
_COMMONEST = "Commonest level"
_SIMULATED_DRAWS, _SIMULATED_CELLS = 100, 5_000_000


def list_settings(content: Content, model: Fit) -> None:
    """The prior's numbers with their meanings, and any priors of the user's own."""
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
        "Value": [setting(value) for value in settings.values()],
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


def of_features(content: Content, twin: ModelFit, model: ModelFit, study: Study) -> None:
    """For a generative model, whose `twin` holds draws from its prior."""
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


def of_parameters(twin: ModelFit, model: ModelFit, study: Study) -> Table:
    """For any other model."""
    before, after = (each.datatree(each.posterior)["posterior"].to_dataset() for each in (twin, model))
    rows, exact = [], prior_intervals(model, study.levels)
    if isinstance(model.spec, RegressionSpec) and len(model.classes) == 2:  # the log odds of the event
        order = slice(None, None, -1 if odds_ratios.reference_class(study) == model.classes[1] else 1)
        if order.step < 0:
            exact |= {name: -exact[name][::-1] for name in exact if "category" in before[name].dims}
        before, after = (each.isel(category=order).diff("category") for each in (before, after))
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
        if name in exact:
            prior[1:] = np.broadcast_to(exact[name], (2, *before[name].shape[2:])).reshape(2, -1)
        for i, label in enumerate(product(*(before[dim].to_numpy() for dim in before[name].dims[2:]))):
            title = f"{name} [{', '.join(map(str, label))}]" if label else name
            title += " at an average row" * (
                isinstance(model.spec, RegressionSpec) and name in _AT_THE_CENTRE
            )
            write = partial(
                measurement, spread=min(prior[2, i] - prior[1, i], 1 if name in exact else np.inf)
            )
            prior_span, fitted = span(prior[1, i], prior[2, i], write), coefficient(posterior[:, i].tolist())
            prior_span += "" if name in exact else "\nsimulated"
            rows.append({"Parameter": title, "Prior": prior_span, "Fitted": fitted})
    shown = "The" if len(rows) <= _MOST_PARAMETERS else f"{_MOST_PARAMETERS} of {len(rows)}"
    caption = f"{shown} parameters before and after the fit, with {study.interval}s"
    return Table.of(caption, rows[:_MOST_PARAMETERS])
