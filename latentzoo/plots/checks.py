"""Predictive checks: the table beside data sets that the model would have produced."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.random import Generator

from latentzoo.arguments import interval_levels, read_seed
from latentzoo.arrays import Floats, Ints, Labels, Seed
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.foreign import fit_of, is_zoo, spec_of
from latentzoo.fitting.requirement import require_fit
from latentzoo.fitting.run import ModelSpec
from latentzoo.plots import replicates, style
from latentzoo.plots.inputs import find_features, some_rows
from latentzoo.plots.levels import draw_bars, draw_spike
from latentzoo.queries import predictions
from latentzoo.queries.graphs import under_prior
from latentzoo.tables.features import take_rows
from latentzoo.tables.labels import check_same_index, encode_labels
from latentzoo.tables.rows import UNLABELLED

MOST_FEATURES = 6
_MOST_LABELS = 2000
_CURVES = 30


def posterior_predictive(
    classifier: Any,
    X: Any,
    y: Any,
    features: Any = None,
    *,
    ci_prob: float = 0.9,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Figure:
    """Compare the table with tables simulated from the fitted model. A good model's band holds the data.

    A model of the features gets a histogram for each feature, or bars for one with levels. Any other
    classifier is checked on its labels: the share of each class, and of rows that carry the predicted label.

    Args:
        classifier: A fitted classifier of the zoo.
        X: The features.
        y: The labels.
        features: Names or column numbers. By default the six that the model fits worst, worst first.
        ci_prob: The probability in the band.
        random_state: Seeds the simulation.
        ax: Where to draw, if there is one panel.
    """
    fit = require_fit(classifier, "posterior_predictive")
    return _check(fit, fit, X, y, features, ci_prob, read_seed(random_state), ax)


def prior_predictive(
    classifier: Any,
    X: Any,
    y: Any,
    features: Any = None,
    *,
    ci_prob: float = 0.9,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Figure:
    """Compare the table with tables simulated from the prior of the classifier's PyMC model.

    Each thin curve is one simulated table's distribution function. A sound prior spreads them around the
    data without straying to absurd values. Levels get bars, and a calibrator is checked on its labels.

    The arguments are those of `posterior_predictive`, with the first six features as the default. The
    classifier need not be fitted: its sizes and the scale of its prior then come from this table.
    """
    needs, rng = "a classifier that is one PyMC model", read_seed(random_state)
    if not isinstance(spec := is_zoo(classifier) and spec_of(classifier), ModelSpec):
        require_fit(classifier, "prior_predictive", needs, ModelSpec)
    fit: Any = fit_of(classifier)
    twin = under_prior(cast(ModelSpec, spec), fit, X, y, replicates.N_REPLICATES, rng)
    if fit is not None and not fit.posterior.prior_is_known:
        warn("The fit's draws came from another graph, whose prior may differ from this one.", DataWarning)
    return _check(twin, fit or replace(twin), X, y, features, ci_prob, rng, ax)


def draw_feature(
    axes: Axes, tables: replicates.Replicates, j: int, ci_prob: float, *, prior: bool
) -> style.Entries:
    """One feature's panel, in the way that suits its kind."""
    name, column, (observed, simulated) = tables.schema.features[j], tables.column(j), tables.feature(j)
    if column.has_levels:
        return draw_bars(axes, name, column, observed, simulated, ci_prob)
    if prior:
        return draw_distributions(axes, name, observed, simulated)
    floor = column.low if column.has_floor else -np.inf
    return draw_histograms(axes, name, observed, simulated, ci_prob, floor)


def draw_histograms(
    axes: Axes, name: str, observed: Floats, simulated: Floats, ci_prob: float, floor: float = -np.inf
) -> style.Entries:
    """One feature's histogram over the band of the simulated ones."""
    above = observed[observed > floor]
    pooled = simulated[simulated > floor]
    reach = np.r_[above, np.quantile(pooled, [0.002, 0.998]) if len(pooled) else []]
    low, high = (reach.min(), reach.max()) if len(reach) else (floor, floor)
    width = (high - low) / np.clip(np.sqrt(len(above)), 8, 24) or 1.0
    if (above == np.round(above)).all():  # each bin must hold equally many whole numbers
        low, width = np.floor(low) - 0.5, np.ceil(width)
    edges = low + width * np.arange(int((high - low) / width) + 2)
    counts = [np.histogram(table[table > floor], edges)[0] for table in simulated]
    lower, upper = np.quantile(counts, interval_levels(ci_prob), axis=0)
    band = axes.stairs(upper, edges, baseline=lower, fill=True, color=style.BLUE, alpha=0.3, linewidth=0)
    line = axes.stairs(np.histogram(above, edges)[0], edges, color=style.INK, linewidth=1.5)
    if np.isfinite(floor):
        draw_spike(axes, floor, observed, simulated, ci_prob)
    _label(axes, name, "Rows")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return [(line, "Observed"), (band, f"{100 * ci_prob:g}% of simulated tables")]


def draw_distributions(axes: Axes, name: str, observed: Floats, simulated: Floats) -> style.Entries:
    """One feature's distribution function among those of simulated tables."""
    shares = np.linspace(0, 1, 61)
    curves = np.quantile(simulated[:_CURVES], shares, axis=1)
    thin = axes.plot(curves, shares, color=style.BLUE, alpha=0.35, linewidth=0.7)
    (line,) = axes.plot(np.quantile(observed, shares), shares, color=style.INK, linewidth=2)
    low, high = np.quantile(curves, [0.02, 0.98])
    low, high = min(low, observed.min()), max(high, observed.max())
    axes.set(xlim=(low - 0.05 * (high - low), high + 0.05 * (high - low)))
    _label(axes, name, "Share of rows below")
    axes.set_yticks([0, 0.5, 1])
    return [(line, "Observed"), (thin[0], "Simulated from the prior")]


def label_shares(labels: Ints, predicted: Ints, n_classes: int) -> Floats:
    """Along the last axis: each class's share of the labels, and then the share that match `predicted`."""
    shares = [np.mean(labels == target, axis=-1) for target in (*range(n_classes), predicted)]
    return np.stack(shares, axis=-1)


def draw_label_shares(
    classes: Labels, observed: Floats, simulated: Floats, ci_prob: float, ax: Axes | None = None
) -> Figure:
    """The observed `label_shares` against the intervals of simulated ones."""
    lower, upper = np.quantile(simulated, interval_levels(ci_prob), axis=0)
    figure, axes = style.one_panel(ax, 6.0, 1.5 + 0.3 * len(observed))
    heights = np.arange(len(observed))
    band = axes.hlines(heights, lower, upper, color=style.BLUE, alpha=0.35, linewidth=10)
    (points,) = axes.plot(observed, heights, "D", color=style.INK, markersize=4)
    style.name_rows(axes, [*classes.tolist(), "As predicted"])
    axes.axhline(len(classes) - 0.5, color="0.85", linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), xlabel="Share of labels")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    entries: style.Entries = [(points, "Observed"), (band, f"{100 * ci_prob:g}% of simulations")]
    style.legend(axes, entries, loc="lower left", bbox_to_anchor=(0, 1.02), ncols=2, handletextpad=1)
    return figure


def _label(axes: Axes, feature: str, vertical: str) -> None:
    style.name_axes(axes, style.shorten(feature, 28), vertical)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _check(
    source: Any, fit: Fit, X: Any, y: Any, features: Any, ci_prob: float, rng: Generator, ax: Axes | None
) -> Figure:
    """Simulate from `source`, which is the fitted classifier or its prior."""
    interval_levels(ci_prob)
    if not source.models_features:
        if features is not None:
            raise InputError(f"{fit.spec.title} has no model of the features. Leave features out.")
        return draw_label_shares(fit.classes, *simulate_labels(source, fit, X, y, rng), ci_prob, ax)

    tables, names = replicates.replicate_features(source, X, y, rng), source.schema.features
    seen = ~np.isnan(tables.observed).all(axis=0)
    if features is None:
        order = np.argsort(-tables.misfit()[0], kind="stable") if source is fit else np.arange(len(names))
        shown = order[seen[order]][:MOST_FEATURES].tolist()
    else:
        shown = find_features(features, source.schema)
    if not shown or not seen[shown].all():
        raise InputError("A feature to be checked has no value in X. Choose others in features=.")
    figure, grid = style.panels(ax, len(shown), 3, 3.0, 2.3, margins=(1.6 * (len(shown) == 1), 0.4))
    keys: dict[str, Artist] = {}
    for axes, j in zip(grid, shown, strict=True):
        keys |= {name: key for key, name in draw_feature(axes, tables, j, ci_prob, prior=source is not fit)}
    style.legend(ax or figure, [(key, name) for name, key in keys.items()])
    return figure


def simulate_labels(source: Fit, fit: Fit, X: Any, y: Any, rng: Generator) -> tuple[Floats, Floats]:
    """`label_shares` of the true labels and of labels drawn from `source`, with `fit` predicting."""
    check_same_index(X, y, "y")
    n_classes, numbers = len(fit.classes), encode_labels(y, fit.classes, len(X))
    known = np.flatnonzero(numbers != UNLABELLED)
    if not len(known):
        raise InputError("y has no labelled rows to check.")
    known = known[some_rows(len(known), _MOST_LABELS)]
    table = take_rows(X, known)
    draws = predictions.draws(source.thin(replicates.N_REPLICATES), table).to_numpy()
    simulated = replicates.replicate_labels(draws.reshape(-1, len(known), n_classes), rng)
    predicted = fit.probabilities(table).argmax(axis=1)
    return label_shares(numbers[known], predicted, n_classes), label_shares(simulated, predicted, n_classes)
