"""The few dimensions that a model works in: the rows along them, and the features' loadings on them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from latentzoo.arguments import check_count, interval_levels
from latentzoo.arrays import summarise
from latentzoo.errors import InputError
from latentzoo.fitting.requirement import require_fit
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.generative import GenerativeSpec
from latentzoo.fitting.specs.latent import LatentSpec
from latentzoo.fitting.specs.mixtures import DiscriminantSpec
from latentzoo.plots import style
from latentzoo.plots.inputs import most_separating_pair
from latentzoo.queries import axes as model_axes
from latentzoo.queries.summaries.latent import factor_name, rotated_loadings
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import UNLABELLED, Rows

WITH_AXES = (LatentSpec, GaussianSpec, DiscriminantSpec)
_MOST_FACTORS = 6
_MOST_FEATURES = 60


def projection(classifier: Any, X: Any, y: Any = None, dims: Any = None, *, ax: Axes | None = None) -> Figure:
    """Draw the rows on two latent factors, or on two discriminant axes. One dimension gets a strip a class.

    Args:
        classifier: A fitted `LatentClassifier`, `GaussianClassifier` or `MixtureDiscriminantClassifier`.
        X: The rows to draw.
        y: Their labels, if known.
        dims: One or two columns of `transform`, by number. By default the two that best separate `y`.
        ax: Where to draw.
    """
    needs = "a LatentClassifier, a GaussianClassifier or a MixtureDiscriminantClassifier"
    fit = require_fit(classifier, "projection", needs, GenerativeSpec)
    if not isinstance(fit.spec, WITH_AXES):
        raise InputError(f"projection needs {needs}. For a {fit.spec.title}, use components.")
    numbers, scores = Dataset.read(X, y, classes=fit.classes).y, model_axes.coordinates(fit, X)
    if dims is not None:
        shown = _read_numbers("dims", dims, scores.shape[1])
    elif scores.shape[1] == 1:
        shown = [0]
    else:
        shown = most_separating_pair(Rows(scores, numbers, np.ones(len(scores)), len(fit.classes)))
    if len(shown) > 2:
        raise InputError(f"dims must hold one or two numbers, not {len(shown)}.")
    names = [name.replace("_", " ").capitalize() for name in model_axes.names(fit)[shown]]

    figure, axes = style.one_panel(ax, 7.0)
    if len(shown) == 2:
        style.legend(axes, style.scatter_classes(axes, scores[:, shown], numbers, fit.classes))
        style.name_axes(axes, *names)
        return figure
    strip = np.where(numbers == UNLABELLED, len(fit.classes), numbers)
    heights = strip + np.random.default_rng(0).uniform(-0.3, 0.3, len(strip))
    entries = style.scatter_classes(axes, np.c_[scores[:, shown], heights], numbers, fit.classes)
    style.name_rows(axes, [name for _, name in entries])
    axes.set_xlabel(names[0])
    return figure


def loadings(
    classifier: Any,
    factors: Any = None,
    *,
    component: int = 0,
    rotate: bool = False,
    standardize: bool = True,
    ci_prob: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw each feature's loading on each factor, with its interval. A hollow point's interval holds zero.

    Of more than 60 features, the 60 with the largest loadings are shown.
    A category has a line, such as "sex=male", for each level but its last.

    Args:
        classifier: A fitted `LatentClassifier`.
        factors: The factors to show, by number. By default the six strongest.
        component: Which factor analyser, if the model has several.
        rotate: Show the varimax factors of `summary`, and not those of `idata_` and `transform`.
        standardize: Show loadings in standard deviations of each feature, and not in its own units.
        ci_prob: The probability in an interval.
        ax: Where to draw, if there is one factor.
    """
    fit = require_fit(classifier, "loadings", "a LatentClassifier", LatentSpec)
    levels, schema = interval_levels(ci_prob), fit.schema
    if not schema.axes:
        raise InputError("No feature loads on the factors: each has too many levels, and so has a table.")
    check_count("component", component, 0)
    _read_numbers("component", component, fit.model.n_components)
    if rotate:
        draws = rotated_loadings(fit, component, standardize) * schema.scale[:, None]
    else:
        loaded = fit.idata["posterior"]["loadings"].isel(component=component, missing_dims="ignore")
        draws = loaded.to_numpy().reshape(-1, *loaded.shape[2:])
    default = list(range(min(draws.shape[2], _MOST_FACTORS)))
    shown = default if factors is None else _read_numbers("factors", factors, draws.shape[2])
    estimate = summarise(draws[..., shown], levels)
    relative = estimate / schema.scale[:, None]
    kept = np.sort(np.argsort(-np.abs(relative[0]).max(axis=1))[:_MOST_FEATURES])
    mean, lower, upper = (relative if standardize else estimate)[:, kept]

    width, height = max(1.5, 3.6 / len(shown)), 0.9 + len(kept) * (0.28 if len(kept) <= 20 else 0.16)
    figure, grid = style.panels(ax, len(shown), len(shown), width, height, margins=(1.4, 0.3))
    heights = np.arange(len(kept))
    for a, axes in enumerate(grid):
        if a:
            axes.sharex(grid[0])
        axes.axvline(0, color="0.7", linewidth=0.8)
        axes.hlines(heights, lower[:, a], upper[:, a], color=style.BLUE, linewidth=1.5)
        faces = np.where((lower[:, a] < 0) & (upper[:, a] > 0), "white", style.BLUE)
        axes.scatter(mean[:, a], heights, s=20, c=faces, edgecolors=style.BLUE, zorder=3)
        style.name_rows(axes, [schema.axes[j] for j in kept], fontsize="small")
        axes.tick_params(labelleft=a == 0)
        axes.grid(axis="y", color="0.93")
        axes.set_axisbelow(True)
        axes.set_title(
            factor_name(shown[a]).replace("_", " ").capitalize() if rotate else f"Factor {shown[a]}",
            fontsize="medium",
        )
        axes.xaxis.set_major_locator(MaxNLocator(3))
    unit = "standard deviations" if standardize else "own units"
    interval = "" if np.isnan(lower).all() else f", with {100 * ci_prob:g}% interval"
    label, columns = f"Loading in {unit}{interval}", schema.described.values()
    label += "\nFor levels, on the probit scale" * any(column.has_levels for column in columns)
    label += "\nFor skewed values, after their power" * any(column.power for column in columns)
    (figure.supxlabel if ax is None else ax.set_xlabel)(label, fontsize="medium")
    return figure


def _read_numbers(name: str, given: Any, count: int) -> list[int]:
    numbers = np.atleast_1d(given)
    whole = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not (whole and numbers.min() >= 0 and numbers.max() < count):
        raise InputError(f"{name} must be among the numbers from 0 to {count - 1}, not {given!r}.")
    return [int(number) for number in numbers]
