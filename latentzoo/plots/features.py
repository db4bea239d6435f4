"""What each feature does: `effects`, `effect_curves`, `importance` and `next_measurement`, drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from latentzoo.arguments import check_count
from latentzoo.errors import InputError
from latentzoo.plots import style
from latentzoo.queries.estimate import Estimate
from latentzoo.words import quoted

EXTRAPOLATED_ABOVE = 0.25
"""The share of unfamiliar rows from which an effect is marked."""

_MOST_CLASSES = 5
_MOST_PANELS = 24
_CONTRAST = ["feature", "reference", "value"]
_WORTH = {"information": "Information about the class (nats)", "cost_saved": "Fall in expected cost"}
_MEASURES = {"difference": "Change in", "ratio": "Ratio of", "odds_ratio": "Odds ratio of"}


def effects(table: pd.DataFrame, *, label: Any = None, max_rows: int = 25, ax: Axes | None = None) -> Figure:
    """Draw the table from a classifier's `effects`. A hollow point is mostly an extrapolation.

    Subgroups stand side by side, with a panel for each class. Ratios are on a log axis.

    Args:
        table: That table.
        label: The class to show. By default the second of two, or the five that move most.
        max_rows: Of more contrasts than this, show the largest.
        ax: Where to draw, if there is one panel.
    """
    check_count("max_rows", max_rows)
    _require(table, "effects", "effect")
    scale = table.attrs.get("scale", "difference")
    by = next(iter(table.loc[:, "value":"label"].columns[1:-1]), None)
    if table.duplicated([*_CONTRAST, "label", *[by] * (by is not None)]).any():
        raise InputError("The table repeats a contrast. Draw one result of effects, with all its columns.")
    is_ratio, table = scale != "difference", table.reset_index(drop=True)
    size = pd.Series(np.abs(np.log(table["effect"]) if is_ratio else table["effect"]))
    labels = _labels(table, label, size.groupby(table["label"], sort=False).max())
    contrasts = table.groupby(_CONTRAST, sort=False).ngroup()[table["label"].isin(labels.values())]
    shown = size.groupby(contrasts).max().nlargest(max_rows).index.sort_values()

    # A panel's points are its classes, or else one class's subgroups.
    column, series = ("label", labels) if by is None else (by, dict(enumerate(table[by].unique())))
    panels = [labels] if by is None else [{number: own} for number, own in labels.items()]
    height = 1.1 + max(len(shown) * (0.14 + 0.1 * len(series)), 0.9)
    width, margin = (4.0, 2.0 + (len(series) > 1)) if len(panels) == 1 else (2.9, 2.0)
    below = 0.25 * -(-len(series) // 3) * (len(panels) > 1)
    figure, grid = style.panels(ax, len(panels), _MOST_CLASSES, width, height, (margin, below))
    firsts = table.loc[contrasts[contrasts.isin(shown)].drop_duplicates().sort_values().index, _CONTRAST]
    names = [
        f"{style.shorten(name, 22)}: {_cell(a)} \N{RIGHTWARDS ARROW} {_cell(b)}"
        for name, a, b in firsts.itertuples(index=False)
    ]
    for axes, classes in zip(grid, panels, strict=True):
        for at, (number, value) in enumerate(series.items()):
            own = table[table["label"].isin(classes.values()) & (table[column] == value)]
            own = own.set_axis(contrasts[own.index]).reindex(shown)
            shift, look = 0.7 * ((at + 0.5) / len(series) - 0.5), number if len(series) > 1 else 0
            _forest(axes, own, "effect", shift, look, (own["unfamiliar"] > EXTRAPOLATED_ABOVE).to_numpy())
        _name(axes, names, is_ratio)
        axes.tick_params(labelleft=axes is grid[0])
        interval = _interval(table).replace(", ", ",\n" if len(panels) > 1 else ", ")
        axes.set_xlabel(f"{_MEASURES[scale]} {_probability_of(classes)}{interval}", **style.LITERAL)
    if len(series) > 1 or by is not None:
        keys = [(style.class_key(number if len(series) > 1 else 0), own) for number, own in series.items()]
        style.legend(
            grid[0] if len(panels) == 1 else figure, keys, title=None if by is None else style.shorten(by)
        )
    return figure


def effect_curves(table: pd.DataFrame, *, label: Any = None, ax: Axes | None = None) -> Figure:
    """Draw the table from a classifier's `effect_curves`, with a panel for each feature.

    Args:
        table: That table.
        label: The class to show. By default the second of two, or the five that move most.
        ax: Where to draw, if there is one feature.
    """
    _require(table, "effect_curves", "probability")
    by_curve = table.groupby(["label", "feature"], sort=False)["probability"]
    labels = _labels(table, label, (by_curve.max() - by_curve.min()).groupby("label", sort=False).max())
    features = table["feature"].unique().tolist()
    if len(features) > _MOST_PANELS:
        raise InputError(f"{len(features)} features are too many for a panel each. Ask for fewer curves.")
    margins = (0.4, 0.3 + 0.5 * (len(labels) > 1))
    figure, grid = style.panels(ax, len(features), 3, 2.7, 2.3, margins)
    top = np.nanmax(table.loc[table["label"].isin(labels.values()), ["probability", "upper"]].to_numpy())
    for axes, name in zip(grid, features, strict=True):
        has_levels = name in table.attrs.get("with_levels", ())
        for at, (number, own) in enumerate(labels.items()):
            curve = table[(table["feature"] == name) & (table["label"] == own)]
            shift = 0.5 * ((at + 0.5) / len(labels) - 0.5) if has_levels else None
            _curve(axes, curve, number if len(labels) > 1 else 0, shift)
        axes.set_xlabel(style.shorten(name, 30), **style.LITERAL)
        axes.set_ylim(-0.02 * top, 1.05 * top)
    name_side = figure.supylabel if ax is None else ax.set_ylabel
    name_side(f"Mean {_probability_of(labels)}", fontsize="medium", **style.LITERAL)
    if len(labels) > 1:
        style.legend(ax or figure, [(style.class_key(number), own) for number, own in labels.items()])
    return figure


def importance(table: pd.DataFrame, *, max_rows: int = 25, ax: Axes | None = None) -> Figure:
    """Draw the first `max_rows` of a classifier's `importance`. Squares are features left out together."""
    check_count("max_rows", max_rows)
    _require(table, "importance", "importance")
    shown = table.head(max_rows)
    figure, axes = style.one_panel(ax, 6.0, 0.9 + max(0.24 * len(shown), 0.9))
    for look, own in enumerate([shown["n_features"] == 1, shown["n_features"] > 1]):
        _forest(axes, shown.where(own), "importance", 0, look, np.zeros(len(shown), bool))
    _name(axes, [_brief(str(name), count) for name, count in shown["n_features"].items()])
    axes.set_xlabel(f"Rise in held-out log loss{_interval(table)}")
    return figure


def next_measurement(
    worth: Estimate, row: Any = None, *, max_rows: int = 25, ax: Axes | None = None
) -> Figure:
    """Draw what one case's empty cells are worth, the most first.

    Args:
        worth: The result of a classifier's `next_measurement`.
        row: The case's name in the index, if there are several.
        max_rows: Of more empty cells than this, show the best.
        ax: Where to draw.
    """
    check_count("max_rows", max_rows)
    if not (isinstance(worth, Estimate) and "measure" in worth.mean.attrs):
        raise InputError("This plot takes the Estimate that a classifier's next_measurement returns.")
    names = worth.mean.index.tolist()
    at = [i for i, name in enumerate(names) if row is None or name == row]
    if len(at) != 1:
        raise InputError(f"This plot shows one case, so row must name just one of {quoted(names)}.")
    table = pd.DataFrame({end: part.iloc[at[0]] for end, part in worth._asdict().items()})
    table.attrs = worth.mean.attrs
    useful = table[table["mean"] > 0].sort_values("mean", ascending=False, kind="stable")
    shown = useful.head(max_rows)
    figure, axes = style.one_panel(ax, 6.0, 1.1 + max(0.24 * len(shown), 0.9))
    if len(shown):
        _forest(axes, shown, "mean", 0, 0, np.zeros(len(shown), bool))
        _name(axes, [style.shorten(name, 40) for name in shown.index])
    else:
        axes.text(0.5, 0.5, "No measurement would help", ha="center", va="center", color=style.GREY)
        axes.set(xticks=[], yticks=[])
    axes.set_xlabel(f"{_WORTH[table.attrs['measure']]}{_interval(table)}")
    best = f": the best {len(shown)} of {len(useful):,}" * (len(shown) < len(useful))
    style.subtitle(axes, f"What to measure next in row {style.shorten(names[at[0]])}{best}")
    return figure


def _brief(name: str, n_features: int) -> str:
    first, joined, _ = name.partition(" + ")
    if len(name) > 40 and joined and n_features > 1:
        return f"{style.shorten(first, 26)} + {n_features - 1} related"
    return style.shorten(name, 40)


def _require(table: Any, method: str, column: str) -> None:
    if not (isinstance(table, pd.DataFrame) and {column, "lower", "upper"} <= set(table) and len(table)):
        raise InputError(f"This plot takes the table that a classifier's {method} returns.")


def _labels(table: pd.DataFrame, label: Any, movement: pd.Series) -> dict[int, Any]:
    """The classes to draw, by their number."""
    labels = table["label"].unique().tolist()
    if label is not None and label not in labels:
        raise InputError(f"label={label!r} is not among the table's classes: {quoted(labels)}.")
    usual = labels[1:] if len(labels) == 2 else movement.nlargest(_MOST_CLASSES).index
    shown = usual if label is None else [label]
    return {number: own for number, own in enumerate(labels) if own in shown}


def _forest(axes: Axes, rows: pd.DataFrame, column: str, shift: float, look: int, hollow: Any) -> None:
    heights, colour = np.arange(len(rows)) + shift, style.colour(look)
    axes.hlines(heights, rows["lower"], rows["upper"], color=colour, linewidth=1.5)
    faces = np.where(hollow, "white", colour)
    axes.scatter(rows[column], heights, s=22, c=faces, edgecolors=colour, marker=style.marker(look), zorder=3)


def _name(axes: Axes, names: Sequence[str], is_ratio: bool = False) -> None:
    style.name_rows(axes, names, most=60, fontsize="small")
    axes.axvline(int(is_ratio), color="0.6", linewidth=0.8)
    if is_ratio:
        _log_axis(axes)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    for height in range(0, len(names), 2):
        axes.axhspan(height - 0.5, height + 0.5, color="0.96", linewidth=0, zorder=0)


def _log_axis(axes: Axes) -> None:
    """With plain numbers at the ticks, of which a narrow range has enough too."""
    axes.set_xscale("log")
    decades = np.ptp(np.log10(axes.get_xlim()))
    steps = (1, 2, 5) if decades < 2 else (1,)
    axes.xaxis.set_major_locator(
        MaxNLocator(6, steps=[1, 2, 5, 10]) if decades < 0.8 else LogLocator(subs=steps, numticks=6)
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _curve(axes: Axes, curve: pd.DataFrame, look: int, shift: float | None) -> None:
    """A line with its band, or with a `shift`, a point for each level."""
    colour, marker = style.colour(look), style.marker(look)
    if shift is None:
        values = curve["value"].to_numpy(dtype=float)
        axes.fill_between(values, curve["lower"], curve["upper"], color=colour, alpha=0.15, linewidth=0)
        axes.plot(values, curve["probability"], color=colour, marker=marker, markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=not (values % 1).any()))
        return
    places = np.arange(len(curve))
    axes.vlines(places + shift, curve["lower"], curve["upper"], color=colour, linewidth=1.5)
    axes.scatter(places + shift, curve["probability"], s=22, color=colour, marker=marker, zorder=3)
    slant = style.SLANTED if len(curve) > 2 else {}
    axes.set_xticks(places, map(_cell, curve["value"]), fontsize="small", **style.LITERAL, **slant)
    axes.set_xlim(-0.5, len(curve) - 0.5)


def _cell(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else style.shorten(value, 14)


def _probability_of(labels: dict[int, Any]) -> str:
    return "probability" if len(labels) > 1 else f"P({style.shorten(*labels.values())})"


def _interval(table: pd.DataFrame) -> str:
    known = "ci_prob" in table.attrs and table["lower"].notna().any()
    return f", {100 * table.attrs['ci_prob']:g}% interval" if known else ""
