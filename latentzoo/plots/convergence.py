"""How the fit went: EM's climb, and the sampler's chains."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from latentzoo.errors import InputError
from latentzoo.fitting.requirement import require_fit
from latentzoo.fitting.run import ModelSpec
from latentzoo.plots import style

_ONE_MODEL = "a classifier that is one model"


def em_history(classifier: Any, *, ax: Axes | None = None) -> Figure:
    """Draw the objective at each iteration of EM's best run. It should rise, and then lie flat.

    Args:
        classifier: A classifier fitted with `inference="em"`.
        ax: Where to draw.
    """
    fit = require_fit(classifier, "em_history", _ONE_MODEL, ModelSpec)
    history = fit.posterior.history
    if not len(history):
        raise InputError(
            f"This fit ran no EM iterations (inference={fit.spec.inference!r}), so it has no history."
        )
    figure, axes = style.one_panel(ax, 6.0, 3.2)
    dots = "o" if len(history) <= 40 else ""
    axes.plot(np.arange(1, len(history) + 1), history, color=style.BLUE, marker=dots, markersize=4)
    axes.set_xlabel("Iteration")
    axes.set_ylabel("Log likelihood" if fit.prior is None else "Log posterior density")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False)
    last = f"The last step gained {history[-1] - history[-2]:.2g}." if len(history) > 1 else ""
    style.subtitle(axes, f"{'Converged' if fit.diagnosis.converged else 'Not converged'}. {last}")
    return figure


def chains(classifier: Any, *, ax: Axes | None = None) -> Figure:
    """Draw the log density of the rows along each chain. Chains that agree overlap in one level band.

    Unlike a parameter, this does not depend on how a chain numbers its components or turns its factors.

    Args:
        classifier: A classifier fitted by Gibbs sampling or NUTS.
        ax: Where to draw.
    """
    fit = require_fit(classifier, "chains", _ONE_MODEL, ModelSpec)
    posterior = fit.posterior
    if "log_density" not in posterior.sample_stats:
        raise InputError("A point estimate has no chains. Use em_history.")
    figure, axes = style.one_panel(ax, 6.4, 2.9)
    traces = np.reshape(posterior.sample_stats["log_density"], (posterior.chains, -1))
    for c, trace in enumerate(traces):
        axes.plot(trace, color=style.colour(c), linewidth=0.6, alpha=0.7)
        beside = (1.04 + 0.03 * c) * len(trace)
        axes.scatter(beside, trace.mean(), color=style.colour(c), marker=style.marker(c))
    axes.set(xlabel="Draw", ylabel="Log density of the rows")
    axes.ticklabel_format(axis="y", useOffset=False)
    style.legend(axes, [(style.class_key(c), f"Chain {c}") for c in range(len(traces))])
    each = fit.diagnosis.runs // posterior.chains
    runs = f"Each chain holds {each} short runs. " if each > 1 else ""
    style.subtitle(axes, f"{runs}Markers on the right are the chains' means.")
    return figure
