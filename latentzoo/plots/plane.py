"""The classifier in the plane of two features: its decision regions, and its components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Patch, Polygon
from scipy import ndimage, stats

from latentzoo.arguments import check_count, check_fraction
from latentzoo.arrays import Floats, Ints, Labels, evenly_spaced
from latentzoo.errors import InputError
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.requirement import require_fit
from latentzoo.fitting.scores import ScoreSchema
from latentzoo.fitting.specs.generative import GenerativeSpec
from latentzoo.plots import style
from latentzoo.plots.inputs import find_features, most_separating_pair, smooth_features
from latentzoo.plots.replicates import N_REPLICATES
from latentzoo.queries import predictions
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.features import as_frame
from latentzoo.tables.powers import Power
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import labelled, numbers_of
from latentzoo.words import quoted

_HATCH, _HATCH_COLOUR = "///", "0.55"
_DEEPEST_TINT = 0.38
_TOLD_APART_BY_COLOUR = 3
_FAINT_ELLIPSES = 60
_LEAST_WEIGHT = 0.005
_OWNED = 0.9


@dataclass(frozen=True)
class _Plane:
    """Two features of a table, in the user's units."""

    schema: Schema
    pair: list[int]
    values: Floats
    numbers: Ints

    @staticmethod
    def of(schema: Schema, X: Any, y: Any, features: Any, *, gaussian: bool = False) -> "_Plane":
        """With `gaussian`, only features that the model itself holds as numbers will do."""
        if len(schema.features) < 2:
            raise InputError("This plot needs two features, but the model has only one.")
        rows = labelled(Dataset.read(X, y, classes=schema.classes), schema.encode(X)[0])
        values, usable = schema.select(X).values, _numbers(schema, gaussian)
        if len(usable) < 2:
            count = "only one" if usable else "none"
            raise InputError(
                f"This plot needs two numeric features, but the model has {count}. "
                "posterior_predictive shows features with levels."
            )
        pair = (
            _best_pair(schema, rows, values, usable) if features is None else find_features(features, schema)
        )
        if len(pair) != 2:
            raise InputError(f"features must name two features, not {len(pair)}.")
        for name in [schema.features[j] for j in pair if j not in usable]:
            raise InputError(
                f"{name!r} is {schema.kinds[name]}, so it cannot be an axis of this plot. Choose among "
                f"{quoted(schema.features[j] for j in usable)}."
            )
        plane = _Plane(schema, pair, values, rows.y)
        if np.isnan(plane.points).any(axis=1).all():
            both = " and ".join(map(repr, plane.names))
            raise InputError(f"No row has both {both}. Choose other features.")
        return plane

    @property
    def points(self) -> Floats:
        return self.values[:, self.pair]

    @property
    def names(self) -> list[str]:
        return [self.schema.features[j] for j in self.pair]

    def ticks(self, count: int) -> Floats:
        """(2, count): evenly spaced values of each feature, reaching a little beyond the rows."""
        low, high = np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0)
        margin = 0.08 * np.where(high > low, high - low, self.schema.moments[1][self.pair])
        return np.asarray(np.linspace(low - margin, high + margin, count).T)


def decision_regions(
    classifier: Any,
    X: Any,
    y: Any = None,
    features: Any = None,
    *,
    ci_prob: float = 0.9,
    resolution: int = 80,
    ax: Axes | None = None,
) -> Figure:
    """Colour the plane of two features by the predicted class, paler where that class is less probable.

    Hatching marks where the posterior is unsure of the decision itself. Any other features are treated as
    unknown, or held at their medians if the classifier cannot do without them.

    Args:
        classifier: A fitted classifier of the zoo.
        X: The rows to draw.
        y: Their labels, if known.
        features: Two numeric ones, by name or column number. By default those that best separate `y`.
        ci_prob: A place is hatched if a smaller share of the draws agree on its class.
        resolution: The number of grid points along each side.
        ax: Where to draw.
    """
    fit = require_fit(classifier, "decision_regions")
    check_fraction("ci_prob", ci_prob)
    check_count("resolution", resolution, 2)
    plane = _Plane.of(_feature_schema(fit, X), X, y, features)
    integrates = fit.allows_nan
    across, up = plane.ticks(resolution)
    grid = np.full((resolution**2, plane.values.shape[1]), np.nan)
    if not integrates:
        grid[:] = np.nanmedian(plane.values, axis=0)
    grid[:, plane.pair] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    table = predictions.table(fit.thin(N_REPLICATES), _as_given(grid, plane.schema, X))
    n_classes = len(fit.classes)
    probability = table.iloc[:, -n_classes:].to_numpy().T.reshape(n_classes, resolution, resolution)
    agreement = table["agreement"].to_numpy().reshape(resolution, resolution)

    figure, axes = style.one_panel(ax, 7.0)
    _draw_regions(axes, across, up, probability)
    if n_classes > _TOLD_APART_BY_COLOUR:
        _name_regions(axes, across, up, probability.argmax(axis=0), fit.classes)
    entries = style.scatter_classes(axes, plane.points, plane.numbers, fit.classes)
    if (agreement < ci_prob).any():
        unsure = axes.contourf(across, up, agreement, [-1, ci_prob], colors="none", hatches=[_HATCH])
        unsure.set(edgecolor=_HATCH_COLOUR, linewidth=0, hatch_linewidth=0.5)
        key = Patch(facecolor="none", edgecolor=_HATCH_COLOUR, hatch=_HATCH)
        entries.append((key, f"Under {100 * ci_prob:g}% of draws agree"))
    style.legend(axes, entries)
    style.name_axes(axes, *plane.names)
    others = " Other features are " + ("unknown." if integrates else "at their medians.")
    style.subtitle(axes, "Paler is less probable." + others * (grid.shape[1] > 2))
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    return figure


def components(
    classifier: Any, X: Any, y: Any = None, features: Any = None, *, mass: float = 0.9, ax: Axes | None = None
) -> Figure:
    """Draw each mixture component as an ellipse over the rows, with faint ones from single draws.

    A component takes its class's colour, or is dashed if classes share it. A heavier line means a larger
    weight, and components with under 0.5% of the weight and little part in any class are left out. A skewed
    feature is drawn in its own units, which bends the ellipses.

    Args:
        classifier: A fitted latent, Gaussian or mixture classifier.
        X: The rows to draw.
        y: Their labels, if known.
        features: Two numeric ones, by name or column number. By default those that best separate `y`.
        mass: The share of a component that its ellipse holds.
        ax: Where to draw.
    """
    fit = require_fit(classifier, "components", "a model of the features", GenerativeSpec)
    check_fraction("mass", mass)
    schema = fit.schema
    plane = _Plane.of(schema, X, y, features, gaussian=True)
    mixture, along = (
        fit.mixture(50, posterior=fit.by_component),
        np.searchsorted(schema.coding.source, plane.pair).tolist(),
    )
    powers = [schema.coding.columns[j].power for j in plane.pair]
    location, scale = schema.location[along], schema.scale[along]
    centres = location + scale * mixture.components.mean[..., along]
    covariances = (mixture.components.take([draw]).covariance() for draw in range(mixture.n_draws))
    shapes = np.outer(scale, scale) * np.concatenate([own[..., along, :][..., along] for own in covariances])
    shapes *= stats.chi2.ppf(mass, 2) if mixture.df is None else 2 * stats.f.ppf(mass, 2, mixture.df)
    cells = mixture.weights.mean(axis=0)
    weights, part_in_class = cells.sum(axis=0), (cells / cells.sum(axis=1, keepdims=True)).max(axis=0)
    shown = np.flatnonzero((weights >= _LEAST_WEIGHT) | (part_in_class >= 0.1))
    n_faint = min(mixture.n_draws - 1, 10, _FAINT_ELLIPSES // len(shown))

    figure, axes = style.one_panel(ax, 7.0)
    entries = style.scatter_classes(axes, plane.points, plane.numbers, fit.classes)
    shared = cells.max(axis=0) < _OWNED * weights
    for c in shown:
        colour = style.GREY if shared[c] else style.colour(int(cells[:, c].argmax()))
        for draw in evenly_spaced(mixture.n_draws, n_faint):
            outline = _ellipse(centres[draw, c], shapes[draw, c], powers, colour, linewidth=0.5, alpha=0.25)
            axes.add_artist(outline)
        # A draw in which the component is nearly empty says little of where it lies.
        presence = mixture.mass[:, c] + 1e-300
        centre, shape = (np.average(part[:, c], axis=0, weights=presence) for part in (centres, shapes))
        width, dashes = 0.6 + 1.4 * weights[c] / weights.max(), "--" if shared[c] else "-"
        axes.add_patch(_ellipse(centre, shape, powers, colour, linewidth=width, linestyle=dashes, zorder=4))
    axes.autoscale_view()
    if any(powers):  # a bent ellipse can reach far beyond the rows
        axes.set(xlim=plane.ticks(2)[0], ylim=plane.ticks(2)[1])
    if shared[shown].any():
        entries.append((Line2D([], [], color=style.GREY, linestyle="--"), "Shared by classes"))
    style.legend(axes, entries)
    style.name_axes(axes, *plane.names)
    faint = " Faint: single draws." if n_faint else ""
    hurdle = "hurdle" in [schema.coding.forms[j] for j in plane.pair]
    style.subtitle(axes, f"Each holds {100 * mass:g}% of a component{' above the floor' * hurdle}.{faint}")
    return figure


def _numbers(schema: Schema, gaussian: bool) -> list[int]:
    """The features that can be an axis of the plane."""
    unlike = ("table", "grades") if gaussian else ()
    return [
        j
        for j, (column, form) in enumerate(zip(schema.coding.columns, schema.coding.forms, strict=True))
        if column.kind != "categorical" and column.text is None and form not in unlike
    ]


def _best_pair(schema: Schema, rows: Rows, cells: Floats, usable: list[int]) -> list[int]:
    """Floors and grades pile their rows on one another, so they are a last resort."""
    columns, spread = schema.coding.columns, schema.moments[1]
    smooth = smooth_features(schema)

    def best(among: list[int]) -> list[int]:
        x = np.column_stack([columns[j].bend(cells[:, j]) / spread[j] for j in among])
        return [among[at] for at in most_separating_pair(Rows(x, rows.y, rows.weight, rows.n_classes))]

    return best(smooth) if len(smooth) > 1 else [*smooth, *(j for j in best(usable) if j not in smooth)][:2]


def _feature_schema(fit: Fit, X: Any) -> Schema:
    """The columns that a point in the plane must fill. Around a foreign classifier, that is all of them."""
    if fit.spec.takes_scores:
        raise InputError(
            "A calibrator takes scores, not features. Plot a CalibratedClassifier that holds it."
        )
    if isinstance(fit.schema, ScoreSchema):
        return numbers_of(Dataset.read(X, None, classes=fit.classes))
    return fit.schema


def _as_given(grid: Floats, schema: Schema, X: Any) -> Any:
    """Values of the model's features, as a table with all the columns of the training table."""
    table = np.zeros((len(grid), len(schema.columns)))
    table[:, schema.kept] = grid
    return pd.DataFrame(table, columns=schema.columns) if schema.named and as_frame(X) is not None else table


def _draw_regions(axes: Axes, across: Floats, up: Floats, probability: Floats) -> None:
    n_classes, winner = len(probability), probability.argmax(axis=0)
    lead = (probability.max(axis=0) - 1 / n_classes) / (1 - 1 / n_classes)
    # Mixing the colours by a sharpened probability hides the steps of the grid along a boundary.
    sharp = probability**8 / (probability**8).sum(axis=0)
    colours = np.einsum("kij,kc->ijc", sharp, [to_rgb(style.colour(k)) for k in range(n_classes)])
    picture = np.clip(1 - _DEEPEST_TINT * lead[..., None] * (1 - colours), 0, 1)
    half = np.array([across[1] - across[0], up[1] - up[0]]) / 2
    extent = (across[0] - half[0], across[-1] + half[0], up[0] - half[1], up[-1] + half[1])
    axes.imshow(picture, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    logs, winners = np.log(np.maximum(probability, 1e-300)), np.unique(winner)
    for k in winners[:-1]:  # the last region is bounded by the others
        margin = logs[k] - np.delete(logs, k, axis=0).max(axis=0)
        axes.contour(across, up, margin, [0], colors=style.INK, linewidths=0.8)


def _name_regions(axes: Axes, across: Floats, up: Floats, winner: Ints, classes: Labels) -> None:
    """Write each class's name where its region is deepest."""
    for k in np.unique(winner):
        depth = ndimage.distance_transform_edt(np.pad(winner == k, 1))[1:-1, 1:-1]
        row, column = divmod(int(depth.argmax()), len(across))
        text = axes.text(across[column], up[row], style.shorten(classes[k], 12), zorder=5, **style.LITERAL)
        text.set(ha="center", va="center", fontsize="small", in_layout=False)
        text.set_bbox({"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1})


def _ellipse(centre: Floats, shape: Floats, powers: list[Power | None], colour: str, **look: Any) -> Patch:
    """The points at a squared Mahalanobis distance of 1, with each feature's power undone."""
    variances, directions = np.linalg.eigh(shape)
    radii, look = np.sqrt(np.maximum(variances, 0)), look | {"fill": False, "edgecolor": colour}
    if not any(powers):
        angle = float(np.degrees(np.arctan2(directions[1, 0], directions[0, 0])))
        return Ellipse((centre[0], centre[1]), 2 * radii[0], 2 * radii[1], angle=angle, **look)
    turn = np.linspace(0, 2 * np.pi, 120)
    outline = centre[:, None] + directions * radii @ np.array([np.cos(turn), np.sin(turn)])
    sides = [power.inverse(side) if power else side for power, side in zip(powers, outline, strict=True)]
    return Polygon(np.column_stack(sides), **look)
