"""The risk of one class: how well it ranks rows, whether it is calibrated, and what acting on it gains."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentzoo import metrics
from latentzoo.arguments import check_count, check_fraction, interval_levels
from latentzoo.arrays import evenly_spaced
from latentzoo.errors import InputError
from latentzoo.metrics.events import Event, read_event
from latentzoo.metrics.risk import calibration_curve
from latentzoo.plots import style
from latentzoo.tables.weights import Settled

_MOST_POINTS = 400
_ROWS_PER_BIN = 20
_GUIDE: dict[str, Any] = {"color": style.GREY, "linestyle": "--", "linewidth": 1}
_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), "-.")


def roc(
    y: Any, probabilities: Any, *, threshold: float | None = None, ax: Axes | None = None, **event: Any
) -> Figure:
    """Draw the ROC curve. With several, only the first has its band.

    Args:
        y: The true labels.
        probabilities: A (row, class) table, read as in `latentzoo.metrics`, or a dict of them by name.
        threshold: A risk to mark on the first curve.
        ax: Where to draw.
        **event: `positive`, `classes`, `groups`, `sample_weight` and `ci_prob`, as in `latentzoo.metrics`.
    """
    plot = _Plot(y, probabilities, ax, **event)
    plot.curves(metrics.roc_curve, lambda curve: (1 - curve["specificity"], curve["sensitivity"]))
    plot.guide([0, 1], [0, 1], "Chance")
    plot.mark(threshold, lambda at: (1 - at["specificity"], at["sensitivity"]))
    plot.axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return plot.finish("1 \N{MINUS SIGN} specificity", "Sensitivity")


def precision_recall(
    y: Any, probabilities: Any, *, threshold: float | None = None, ax: Axes | None = None, **event: Any
) -> Figure:
    """Draw precision against recall. The arguments are those of `roc`."""
    plot = _Plot(y, probabilities, ax, **event)
    plot.curves(metrics.precision_recall_curve, lambda curve: (curve["recall"], curve["precision"]))
    plot.guide([0, 1], [plot.first.units.mean(plot.first.happened)] * 2, "Chance")
    plot.mark(threshold, lambda at: (at["sensitivity"], at["ppv"]))
    plot.axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return plot.finish("Recall (sensitivity)", "Precision (positive predictive value)")


def decision_curve(
    y: Any, probabilities: Any, *, threshold: float | None = None, ax: Axes | None = None, **event: Any
) -> Figure:
    """Draw the net benefit at each threshold, beside flagging all rows and none. The rest is as in `roc`."""
    plot = _Plot(y, probabilities, ax, **event)
    if threshold is not None:
        check_fraction("threshold", threshold)
    units = plot.first.units
    share = units.mean(plot.first.happened)
    # Beyond the highest risks, nothing is flagged.
    end = min(max(float(units.quantile(plot.first.risk, 0.97)), 2 * share, 1.25 * (threshold or 0)), 0.95)
    grid = np.linspace(0, max(end, threshold or 0), 61)[1:]
    curve = plot.curves(
        partial(metrics.net_benefit, thresholds=grid),
        lambda curve: (curve["threshold"], curve["net_benefit"]),
    )
    plot.guide(grid, curve["flag_all"], "Flag all")
    plot.guide([0, grid[-1]], [0, 0], "Flag none", linestyle="-")
    plot.mark(threshold, lambda at: (threshold, at["net_benefit"]))
    plot.axes.set(xlim=(0, grid[-1]), ylim=(-0.25 * share, 1.08 * share))
    return plot.finish("Threshold", "Net benefit")


def risk_calibration(
    y: Any, probabilities: Any, *, n_bins: int = 10, ax: Axes | None = None, **event: Any
) -> Figure:
    """Draw the event's share against its risk: as a smooth curve, and in groups of equal size by risk.

    Only the first table's curve has its band, and a curve needs 10 rows of each outcome. A small table gets
    fewer than `n_bins` groups, so that each has about 20 rows. Grey bars show how the first table's risks are
    spread. The other arguments are those of `roc`.
    """
    check_count("n_bins", n_bins)
    plot, top = _Plot(y, probabilities, ax, **event), 0.0
    for number, (name, own) in enumerate(plot.events.items()):
        count = int(np.clip(own.units.size // _ROWS_PER_BIN, min(2, n_bins), n_bins))
        bins = np.searchsorted(own.units.quantile(own.risk, np.arange(1, count) / count), own.risk)
        members = [bins == b for b in np.unique(bins)]
        risk = [own.units.among(among).mean(own.risk[among]) for among in members]
        share, lower, upper = np.transpose([own.share(own.happened, among, plot.levels) for among in members])
        look: dict[str, Any] = {
            "color": style.colour(number),
            "marker": style.marker(number),
            "linestyle": "",
        }
        plot.axes.vlines(risk, lower, upper, color=look["color"], alpha=0.4, linewidth=0.8)
        plot.entries.append((plot.axes.plot(risk, share, markersize=4.5, **look)[0], name))
        across, smooth, *band = calibration_curve(own, plot.levels)
        plot.axes.plot(across, smooth, color=look["color"], linewidth=1.1 if number else 1.8)
        if not number:
            plot.axes.fill_between(across, *band, alpha=0.15, fc=look["color"])
        top = max(top, *risk, *upper, float(own.units.quantile(own.risk, 0.99)))
    top = min(1.05 * top, 1)
    risks = np.minimum(plot.first.risk, top)
    counts, edges = np.histogram(risks, 40, (0, top), weights=plot.first.units.weight)
    plot.axes.stairs(0.14 * top * counts / counts.max(), edges, fill=True, color="0.85", zorder=0)
    plot.guide([0, top], [0, top], "Perfect calibration")
    plot.axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    return plot.finish("Predicted risk", "Observed share")


class _Plot:
    """One panel, with each named table's risks of one event."""

    def __init__(
        self,
        y: Any,
        probabilities: Any,
        ax: Axes | None,
        *,
        positive: Any = None,
        classes: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        ci_prob: float = 0.9,
    ) -> None:
        self.ci_prob, self.levels = ci_prob, interval_levels(ci_prob)
        self.events = {
            name: read_event(y, table, positive, classes, groups, sample_weight).require_both_outcomes()
            for name, table in style.named_tables(probabilities, "Classifier").items()
        }
        self.first = next(iter(self.events.values()))
        if any(own.label != self.first.label for own in self.events.values()):
            raise InputError("The tables are the risks of different classes. Name one in positive.")
        self.figure, self.axes = style.one_panel(ax, 4.6, 4.8)
        self.is_alone = len(self.figure.axes) == 1
        self.entries: list[tuple[Any, Any]] = []

    def curves(
        self, measure: Callable[..., pd.DataFrame], points: Callable[[pd.DataFrame], tuple[Any, Any]]
    ) -> pd.DataFrame:
        """Draw each table's curve. Gives the first."""
        found = [self._measure(measure, own) for own in self.events.values()]
        for number, (name, whole) in enumerate(zip(self.events, found, strict=True)):
            curve = whole.iloc[evenly_spaced(len(whole), _MOST_POINTS)]
            across, up = points(curve)
            look: dict[str, Any] = {"color": style.colour(number), "linewidth": 1.1 if number else 1.8}
            (line,) = self.axes.plot(across, up, linestyle=_DASHES[number % len(_DASHES)], **look)
            self.entries.append((line, name))
            if not number:
                self.axes.fill_between(across, curve["lower"], curve["upper"], alpha=0.15, fc=look["color"])
        return found[0]

    def guide(self, across: Any, up: Any, name: str, **look: Any) -> None:
        self.entries.append((self.axes.plot(across, up, zorder=1, **_GUIDE | look)[0], name))

    def mark(self, threshold: float | None, point: Callable[[Mapping[str, float]], tuple[Any, Any]]) -> None:
        if threshold is not None:
            figures = self._measure(metrics.at_threshold, self.first, threshold)
            across, up = point(figures["estimate"].to_dict())
            (dot,) = self.axes.plot(across, up, "o", color=style.INK, markersize=6, mec="white", zorder=4)
            self.entries.append((dot, f"Threshold {threshold:.3g}"))

    def finish(self, horizontal: str, vertical: str) -> Figure:
        style.name_axes(self.axes, horizontal, vertical)
        label = style.shorten(self.first.label)
        style.subtitle(self.axes, f"Event: {label}. With {100 * self.ci_prob:g}% intervals")
        if self.is_alone:
            style.legend(self.figure, self.entries, ncols=2, fontsize="small")
        else:
            style.legend(self.axes, self.entries)
        return self.figure

    def _measure(self, measure: Callable[..., pd.DataFrame], own: Event, *more: Any) -> Any:
        rows = {"groups": own.units.groups, "sample_weight": own.units.weight.view(Settled)}
        return measure(own.happened, own.risk, *more, ci_prob=self.ci_prob, **rows)
