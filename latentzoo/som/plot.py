"""The picture of an elimination path."""

import pandas as pd
from matplotlib.figure import Figure

from latentzoo.plots import style

_MAX_LABELS = 40


def plot_path(path: pd.DataFrame, n_selected: int) -> Figure:
    """Silhouettes above and map errors below, from all the variables on the left to one on the right."""
    figure = style.new_figure(min(max(7, 0.35 * len(path)), 14), 6.5)
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(path["silhouette"], "o-", color=style.BLUE, label="groups on the map")
    top.plot(path["chance_silhouette"], ".--", color=style.GREY, label="pure noise")
    top.axvline(n_selected, color="black", linestyle=":", label=f"selected: {n_selected}")
    top.set_ylabel("Silhouette")
    bottom.plot(path["distortion"], "s-", color=style.ORANGE, label="distortion")
    bottom.plot(path["quantization_error"], "^-", color=style.GREEN, label="quantisation")
    bottom.plot(path["topographic_error"], "v-", color=style.VERMILION, label="topographic")
    bottom.axvline(n_selected, color="black", linestyle=":")
    bottom.set_ylabel("Map error")
    for axes in (top, bottom):
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
        axes.spines[["top", "right"]].set_visible(False)

    shown = path["weakest"].iloc[:: -(-len(path) // _MAX_LABELS)]
    labels = [f"{style.shorten(name)} ({n_features})" for n_features, name in shown.items()]
    bottom.set_xticks(shown.index, labels, rotation=45, ha="right", rotation_mode="anchor", **style.LITERAL)
    bottom.set_xlim(len(path) + 0.5, 0.5)
    bottom.set_xlabel("Weakest variable, dropped next (number of variables in the map)")
    return figure
