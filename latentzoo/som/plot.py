"""The picture of an elimination path."""

import pandas as pd
from matplotlib.figure import Figure

_BLUE, _ORANGE, _GREEN, _VERMILION, _GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#666666"
_MAX_LABELS = 40
_MAX_NAME_LENGTH = 24


def plot_path(path: pd.DataFrame, n_selected: int) -> Figure:
    """Silhouettes above and map errors below, from all the variables on the left to one on the right."""
    figure = Figure(figsize=(min(max(7, 0.35 * len(path)), 14), 6.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(path["silhouette"], "o-", color=_BLUE, label="groups on the map")
    top.plot(path["chance_silhouette"], ".--", color=_GREY, label="pure noise")
    top.axvline(n_selected, color="black", linestyle=":", label=f"selected: {n_selected}")
    top.set_ylabel("Silhouette")
    bottom.plot(path["distortion"], "s-", color=_ORANGE, label="distortion")
    bottom.plot(path["quantization_error"], "^-", color=_GREEN, label="quantisation")
    bottom.plot(path["topographic_error"], "v-", color=_VERMILION, label="topographic")
    bottom.axvline(n_selected, color="black", linestyle=":")
    bottom.set_ylabel("Map error")
    for axes in (top, bottom):
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
        axes.spines[["top", "right"]].set_visible(False)

    shown = path["weakest"].iloc[:: -(-len(path) // _MAX_LABELS)]
    labels = [f"{_shorten(name)} ({n_features})" for n_features, name in shown.items()]
    bottom.set_xticks(shown.index, labels, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    bottom.set_xlim(len(path) + 0.5, 0.5)
    bottom.set_xlabel("Weakest variable, dropped next (number of variables in the map)")
    return figure


def _shorten(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"
