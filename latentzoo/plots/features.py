"""What each feature does: the tables of `effects`, `effect_curves` and `importance`, drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from latentzoo.arguments import check_count
from latentzoo.errors import InputError
from latentzoo.plots import style
from latentzoo.words import quoted

EXTRAPOLATED_ABOVE = 0.25
"""The share of unfamiliar rows from which an effect is marked."""

_MOST_CLASSES = 5
_MOST_PANELS = 24


def effects(table: pd.DataFrame, *, label: Any = None, max_rows: int = 25, ax: Axes | None = None) -> Figure:
    """Draw the table from a classifier's `effects`. A hollow point is mostly an extrapolation.

    Args:
        table: That table.
        label: The class to show. By default the second of two, or the five that move most.
        max_rows: Of more contrasts than this, show the largest.
        ax: Where to draw.
    """
    check_count("max_rows", max_rows)
    _require(table, "effects", "effect")
    labels = _labels(table, label, table["effect"].abs().groupby(table["label"], sort=False).max())
    parts = [table[table["label"] == own] for own in labels.values()]
    size = np.max([part["effect"].abs() for part in parts], axis=0)
    shown = np.sort(np.argsort(-size, kind="stable")[:max_rows])
    height = 1.1 + max(len(shown) * (0.14 + 0.1 * len(labels)), 0.9)
    figure, axes = style.one_panel(ax, 6.0 + (len(labels) > 1), height)
    for at, (number, part) in enumerate(zip(labels, parts, strict=True)):
        own, shift = part.iloc[shown], 0.7 * ((at + 0.5) / len(labels) - 0.5)
        look = number if len(labels) > 1 else 0
        _forest(axes, own, "effect", shift, look, (own["unfamiliar"] > EXTRAPOLATED_ABOVE).to_numpy())
    contrasts = parts[0].iloc[shown][["feature", "reference", "value"]].itertuples(index=False)
    names = [
        f"{style.shorten(name, 22)}: {_cell(a)} \N{RIGHTWARDS ARROW} {_cell(b)}" for name, a, b in contrasts
    ]
    _name(axes, names)
    axes.set_xlabel(f"Change in {_probability_of(labels)}{_interval(table)}", **style.LITERAL)
    if len(labels) > 1:
        style.legend(axes, [(style.class_key(number), own) for number, own in labels.items()])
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


def _name(axes: Axes, names: Sequence[str]) -> None:
    style.name_rows(axes, names, most=60, fontsize="small")
    axes.axvline(0, color="0.6", linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    for height in range(0, len(names), 2):
        axes.axhspan(height - 0.5, height + 0.5, color="0.96", linewidth=0, zorder=0)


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
