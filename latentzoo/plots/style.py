"""The look that all plots share: colours, markers, figures, and text that stays as the user wrote it."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.tables.rows import UNLABELLED

BLUE, VERMILION, GREEN, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666", "#1A1A1A"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a `$` starts no formula."""
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

# Okabe and Ito's colours, then four of Paul Tol's. No palette of this size suits every eye, so each class
# also has a marker. The two lengths are coprime, which keeps the pairs distinct up to 132 classes.
_COLOURS = (
    *(BLUE, VERMILION, GREEN, "#CC79A7", ORANGE, "#000000", "#56B4E9"),
    *("#882255", "#999933", "#332288", "#117733"),
)
_MARKERS = "os^DvPX<d>p*"
_LEGEND_ROWS = 16
_MOST_VECTOR_POINTS = 2000

type Entries = list[tuple[Artist, Any]]
"""The keys of a legend, each with its name."""

_DETACHED: ContextVar[bool] = ContextVar("detached", default=False)


def colour(number: int) -> str:
    """The colour of a class, or of any other series, by its position."""
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    """The marker that goes with `colour`."""
    return _MARKERS[number % len(_MARKERS)]


def shorten(name: Any, most: int = 24) -> str:
    """A name on one line. The middle goes if it is too long, since names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    tail = (most - 1) // 2
    return text if len(text) <= most else f"{text[: most - 1 - tail]}…{text[-tail:]}"


@contextmanager
def detached() -> Iterator[None]:
    """Make figures that pyplot does not know of, so that no window opens and no notebook shows them."""
    token = _DETACHED.set(True)
    try:
        yield
    finally:
        _DETACHED.reset(token)


class _ShownOnce(Figure):
    """A notebook shows a cell's value, and then pyplot's open figures. This one leaves pyplot once shown."""

    def _repr_html_(self) -> Any:
        from matplotlib import get_backend, pyplot

        if "inline" in get_backend():
            pyplot.close(self)
        return super()._repr_html_()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of this many inches."""
    if _DETACHED.get():
        return Figure(figsize=(width, height), layout="constrained")
    from matplotlib import pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=_ShownOnce)


def one_panel(ax: Axes | None, width: float = 6.4, height: float = 4.6) -> tuple[Figure, Axes]:
    """The caller's axes and their figure, or else new ones."""
    figure, (axes,) = panels(ax, 1, 1, width, height)
    return figure, axes


def panels(
    ax: Axes | None, count: int, per_row: int, width: float, height: float, margins: Sequence[float] = (0, 0)
) -> tuple[Figure, list[Axes]]:
    """The caller's axes, or a new grid of panels of this size, with `margins` more for labels and legend."""
    if ax is not None:
        if count > 1:
            raise InputError(f"ax is one panel, but this plot has {count}. Ask for one, or leave ax out.")
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
        owner = ax.get_figure(root=True)
        assert owner is not None
        return owner, [ax]
    n_rows = -(-count // per_row)
    n_columns = -(-count // n_rows)
    figure = new_figure(width * n_columns + margins[0], height * n_rows + margins[1])
    grid = [figure.add_subplot(n_rows, n_columns, position + 1) for position in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def name_axes(axes: Axes, horizontal: Any, vertical: Any) -> None:
    """Label both axes with the user's own words."""
    axes.set_xlabel(shorten(horizontal, 48), **LITERAL)
    axes.set_ylabel(shorten(vertical, 48), **LITERAL)


def name_rows(axes: Axes, names: Sequence[Any], most: int = 24, **text: Any) -> None:
    """Label the heights 0, 1, 2, ... with the first at the top."""
    axes.set_yticks(range(len(names)), [shorten(name, most) for name in names], **LITERAL, **text)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def subtitle(axes: Axes, text: str) -> None:
    """A line or two above a panel that say how to read it."""
    lines = "\n".join(textwrap.fill(line, 64) for line in text.splitlines())
    axes.set_title(lines, loc="left", fontsize="small", color="0.3", **LITERAL)


def legend(owner: Axes | Figure, entries: Sequence[tuple[Artist, Any]], **options: Any) -> None:
    """A legend that hides no data: beside one panel, or under a whole figure."""
    if isinstance(owner, Axes):
        place: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (1.01, 1),
            "borderaxespad": 0,
            "handletextpad": 0.4,
            "handlelength": 1.4,
            "fontsize": "small",
            "ncols": -(-len(entries) // _LEGEND_ROWS),
        }
    else:
        place = {"loc": "outside lower center", "ncols": min(len(entries), 3)}
    handles, names = [handle for handle, _ in entries], [shorten(name, 26) for _, name in entries]
    for text in owner.legend(handles, names, frameon=False, **place | options).get_texts():
        text.set(**LITERAL)


def named_tables(probabilities: Any, alone: str) -> dict[str, Any]:
    """One table of probabilities, or a dict of them, by the names that a legend gives them."""
    tables = probabilities if isinstance(probabilities, Mapping) else {alone: probabilities}
    if not tables:
        raise InputError("probabilities is an empty dict, so there is nothing to draw.")
    return {str(name): table for name, table in tables.items()}


def class_key(number: int) -> Line2D:
    """A class's entry in a legend."""
    return Line2D([], [], color=colour(number), marker=marker(number), linestyle="")


def scatter_classes(axes: Axes, points: Floats, numbers: Ints, classes: Labels) -> Entries:
    """Draw each class's rows, and the unlabelled ones in grey."""
    size = float(np.clip(450 / np.sqrt(len(points) + 1), 5, 32))
    is_dense = len(points) > _MOST_VECTOR_POINTS
    look: dict[str, Any] = {"s": size, "linewidths": 0.3, "zorder": 3, "rasterized": is_dense}
    unknown = numbers == UNLABELLED
    if unknown.any():
        axes.scatter(points[unknown, 0], points[unknown, 1], color=GREY, marker=".", **look)
    for k in range(len(classes)):
        across, up = points[numbers == k].T
        axes.scatter(across, up, color=colour(k), marker=marker(k), edgecolors="white", alpha=0.85, **look)
    entries: Entries = [(class_key(k), name) for k, name in enumerate(classes.tolist())]
    if unknown.any():
        entries.append((Line2D([], [], color=GREY, marker=".", linestyle=""), "No label"))
    return entries
