"""Whether a fit can be trusted, judged on quantities that ignore component labels and factor rotation."""

import html
from dataclasses import dataclass

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.mixing import r_hat_and_ess
from latentzoo.storage.registry import storable

R_HAT_LIMIT = 1.05
ESS_LIMIT = 100
MONITORED_ROWS = 400
_SETTLED = 0.999


@storable("Diagnosis")
@dataclass(frozen=True)
class Diagnosis:
    """The verdict on a fit. Figures that do not apply to the engine are NaN.

    Attributes:
        converged: Whether the fit passed every check.
        verdict: The same in plain words, with what to do if it did not.
        r_hat: The worst rank-normalised split R-hat over the rows' class probabilities.
        ess: The smallest bulk effective sample size over the same probabilities.
        median_ess: The median one.
        log_density_r_hat: R-hat of the rows' log density.
        log_density_ess: Its bulk effective sample size.
        chain_gap: The largest difference between two chains' mean probability for one row.
        divergences: The number of divergent NUTS transitions.
    """

    converged: bool
    verdict: str
    r_hat: float = np.nan
    ess: float = np.nan
    median_ess: float = np.nan
    log_density_r_hat: float = np.nan
    log_density_ess: float = np.nan
    chain_gap: float = np.nan
    divergences: int = 0

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        figures = {
            "Worst R-hat of a class probability": f"{self.r_hat:.3f}",
            "Smallest effective sample size": f"{self.ess:.0f}",
            "Median effective sample size": f"{self.median_ess:.0f}",
            "R-hat of the log density": f"{self.log_density_r_hat:.3f}",
            "Largest gap between chains": f"{self.chain_gap:.3f}",
        }
        rows = "".join(f"<tr><th>{k}</th><td>{v}</td></tr>" for k, v in figures.items() if v != "nan")
        colour = "#0072B2" if self.converged else "#D55E00"
        return (
            f'<div style="border-left: 4px solid {colour}; padding-left: 0.8em">'
            f"<p>{html.escape(self.verdict)}</p><table>{rows}</table></div>"
        )


def diagnose_em(history: Floats, stopped_early: bool) -> Diagnosis:
    """The verdict on a point estimate."""
    if not len(history):
        return Diagnosis(True, "Nothing was iterated. A point estimate gives no intervals.")
    if stopped_early:
        return Diagnosis(
            False, f"Not converged: EM was still improving after {len(history)} iterations. Raise max_iter."
        )
    return Diagnosis(
        True, f"Converged: EM settled in {len(history)} iterations. A point estimate gives no intervals."
    )


def diagnose_draws(probability: Floats, log_density: Floats, chains: int, divergences: int = 0) -> Diagnosis:
    """The verdict on a sampler, from `probability` (draw, class, row) and `log_density` (draw)."""
    per_chain = len(probability) // chains
    if per_chain < 8:
        return Diagnosis(False, f"Not checked: {per_chain} draws a chain are too few to judge. Raise draws.")
    leading = probability.mean(axis=0).argmax(axis=0)
    traces = probability[:, leading, np.arange(len(leading))].T.reshape(-1, chains, per_chain)
    chain_means = traces.mean(axis=2)
    # Ranks would magnify differences between 0.9999 and 0.99999, on which no decision rests.
    doubtful = traces[chain_means.min(axis=1) < _SETTLED]
    r_hats, sizes = r_hat_and_ess(np.concatenate([doubtful, log_density.reshape(1, chains, per_chain)]))
    watched = slice(-1) if len(doubtful) else slice(None)
    r_hat, ess, gap = r_hats[watched].max(), sizes[watched].min(), np.ptp(chain_means, axis=1).max()

    figures = f"R-hat is at most {r_hat:.3f} and the effective sample size at least {ess:.0f}"
    if r_hat > R_HAT_LIMIT:
        problem = (
            f"the chains disagree. R-hat reaches {r_hat:.2f} on the class probabilities, and two chains "
            f"differ by up to {gap:.2f} for one row. Predictions pool all chains, so treat the intervals as "
            "rough. Raise draws and tune, or use a smaller model."
        )
    elif r_hats[-1] > R_HAT_LIMIT:
        problem = (
            f"the chains agree on the class probabilities ({figures}), but not on the log density, whose "
            f"R-hat is {r_hats[-1]:.2f}. Raise draws and tune, or use a smaller model."
        )
    elif ess < ESS_LIMIT:
        problem = f"the effective sample size is only {ess:.0f} for some row. Raise draws."
    elif divergences > 0.01 * len(probability):
        problem = f"{divergences} NUTS transitions diverged. Raise tune, or use Gibbs if the prior allows."
    else:
        problem = ""
    return Diagnosis(
        converged=not problem,
        verdict=f"Not converged: {problem}"
        if problem
        else f"Converged: on the class probabilities, {figures}.",
        r_hat=float(r_hat),
        ess=float(ess),
        median_ess=float(np.median(sizes[watched])),
        log_density_r_hat=float(r_hats[-1]),
        log_density_ess=float(sizes[-1]),
        chain_gap=float(gap),
        divergences=divergences,
    )
