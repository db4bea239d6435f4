"""Whether a fit can be trusted, judged on quantities that ignore component labels and factor rotation."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.display import card
from latentzoo.inference.advice import Advice, rounded_up
from latentzoo.inference.mixing import by_run, mc_error, mixing
from latentzoo.inference.pace import FEWEST_RUNS
from latentzoo.storage.registry import storable

R_HAT_LIMIT = 1.05
NEAR_R_HAT = 1.25  # beyond it, a few chains say too little about the modes that they missed
ESS_LIMIT = 100
MC_ERROR_LIMIT = 0.025  # so that two seeds differ by under 0.05, with a margin
MONITORED_ROWS = 400
_FEWEST_DRAWS = 8
_BATCHES_A_CHAIN = 5
_SETTLED = 0.999

SCOPE = "This judges the sampler, and not whether the model suits the data."


def lengthening(r_hat: float, aim: float) -> float:
    """How many times longer chains must be for R-hat to reach `aim`: its square, less one, falls in step."""
    return (r_hat**2 - 1) / (aim**2 - 1)


@storable("Diagnosis")
@dataclass(frozen=True)
class Diagnosis:
    """The verdict on a fit. Figures that do not apply to the engine are NaN.

    Attributes:
        converged: Whether the fit passed every check.
        verdict: The same in plain words, with what to do if it did not.
        r_hat: The worst rank-normalised split R-hat over the rows' class probabilities.
        ess: The smallest bulk effective sample size over the same probabilities.
        median_ess: The median one, among a few evenly spaced rows.
        log_density_r_hat: R-hat of the rows' log density.
        log_density_ess: Its bulk effective sample size.
        chain_gap: The largest difference between two runs' mean probability for one row.
        divergences: The number of divergent NUTS transitions.
        repeatable: Whether another seed should give the same probabilities. A converged fit is repeatable,
            and so may be an average over modes.
        mc_error: The Monte Carlo error in a class probability that 95% of rows stay within.
        tail_ess: The smallest effective sample size for an end of a row's 90% interval.
        runs: The number of independent runs: the chains, or the short runs that they hold.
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
    _: KW_ONLY
    repeatable: bool = False
    mc_error: float = np.nan
    tail_ess: float = np.nan
    runs: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "repeatable", self.repeatable or self.converged)

    @property
    def outcome(self) -> str:
        """One of "converged", "repeatable" and "neither"."""
        return "converged" if self.converged else "repeatable" if self.repeatable else "neither"

    @property
    def status(self) -> str:
        """The outcome as a display marks it."""
        return {"converged": "good", "repeatable": "neutral", "neither": "caution"}[self.outcome]

    def shortfall(self) -> float:
        """How many times longer the chains must be to converge, if they mix at all; infinite if unknown."""
        needs = [
            lengthening(np.fmax(self.r_hat, self.log_density_r_hat), R_HAT_LIMIT),
            ESS_LIMIT / np.fmin(self.ess, self.tail_ess),
        ]
        if needs[0] <= 1:  # the error among chains that disagree is too rough to go by
            needs.append((self.mc_error / MC_ERROR_LIMIT) ** 2)
        return np.inf if np.isnan(self.r_hat) else float(np.nanmax([*needs, 1.0]))

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        figures = {
            "Worst R-hat of a class probability": f"{self.r_hat:.3f}",
            "Smallest effective sample size": f"{self.ess:.0f}",
            "Smallest in the tails": f"{self.tail_ess:.0f}",
            "Median effective sample size": f"{self.median_ess:.0f}",
            "R-hat of the log density": f"{self.log_density_r_hat:.3f}",
            "Largest gap between runs": f"{self.chain_gap:.3f}",
            "Monte Carlo error of a probability": f"{self.mc_error:.3f}",
        }
        return card(
            self.status, self.verdict, {name: text for name, text in figures.items() if text != "nan"}
        )


def diagnose_em(n_passes: int, stopped_early: bool) -> Diagnosis:
    """The verdict on a point estimate."""
    if not n_passes:
        return Diagnosis(True, "Nothing was iterated. A point estimate gives no intervals.")
    if stopped_early:
        verdict = f"Not converged: EM was still improving after {n_passes} iterations. Raise max_iter."
    else:
        verdict = (
            f"Converged: EM settled in {n_passes} iterations. A point estimate gives no intervals. "
            + SCOPE.replace("sampler", "optimiser")
        )
    return Diagnosis(not stopped_early, verdict)


def too_short(per_chain: int) -> Diagnosis | None:
    """The verdict on chains of so many draws, if they cannot be judged."""
    verdict = f"Not checked: {per_chain} draws a chain are too few to judge. Raise draws."
    return Diagnosis(False, verdict) if per_chain < _FEWEST_DRAWS else None


def diagnose_draws(
    probability: Floats,
    log_density: Floats,
    chains: int,
    divergences: int = 0,
    *,
    runs: Ints | None = None,
    unseen: Floats | None = None,
    advice: Advice | None = None,
) -> Diagnosis:
    """The verdict on a sampler.

    Args:
        probability: (draw, class, row), for training rows.
        log_density: That of the rows under each draw.
        chains: How many lie end to end.
        divergences: NUTS's count.
        runs: The run of each draw, if a chain holds several. They are judged as chains in their own right.
        unseen: The same as `probability` for rows that the fit has not seen, on which runs differ more.
        advice: For a Gibbs fit whose cost is known.
    """
    per_chain = len(probability) // chains
    if unchecked := too_short(per_chain):
        return unchecked
    runs = np.repeat(np.arange(chains), per_chain) if runs is None else runs
    at = by_run(runs)
    leading = probability.mean(axis=0).argmax(axis=0)
    traces = probability[:, leading, np.arange(len(leading))].T[:, at]
    run_means = traces.mean(axis=2)
    # Ranks would magnify differences between 0.9999 and 0.99999, on which no decision rests.
    doubtful = traces[run_means.min(axis=1) < _SETTLED]
    density = mixing(log_density[at][None])
    rows = mixing(doubtful) if len(doubtful) else density

    batches = runs
    # If they mix, their parts are independent too.
    if max(rows.r_hat, density.r_hat) <= R_HAT_LIMIT and len(at) == chains:
        batches = np.arange(len(runs)) * (chains * _BATCHES_A_CHAIN) // len(runs)
    found = Diagnosis(
        converged=False,
        verdict="",
        **rows._asdict(),
        log_density_r_hat=density.r_hat,
        log_density_ess=density.ess,
        chain_gap=float(np.ptp(run_means, axis=1).max()),
        divergences=divergences,
        mc_error=max(mc_error(each, batches) for each in (probability, unseen) if each is not None),
        runs=len(at),
    )
    return _with_verdict(found, chains, len(runs), advice)


def _with_verdict(found: Diagnosis, chains: int, n_draws: int, advice: Advice | None) -> Diagnosis:
    figures = f"R-hat is at most {found.r_hat:.3f} and the effective sample size at least {found.ess:.0f}"
    error = f"the Monte Carlo error of a probability is within {found.mc_error:.3f} for 95% of rows"
    are_runs, diverged = found.runs > chains, found.divergences > 0.01 * n_draws
    what = f"{found.runs} short runs" if are_runs else "chains"
    if found.r_hat > R_HAT_LIMIT:
        problem = (
            f"the {what} disagree. R-hat reaches {found.r_hat:.3f} on the class probabilities, and two "
            f"of them differ by up to {found.chain_gap:.2f} for one row"
        )
    elif found.log_density_r_hat > R_HAT_LIMIT:
        problem = (
            f"the {what} agree on the class probabilities ({figures}), but not on the log density, whose "
            f"R-hat is {found.log_density_r_hat:.3f}"
        )
    elif found.ess < ESS_LIMIT:
        problem = f"the effective sample size is only {found.ess:.0f} for some row"
    elif found.tail_ess < ESS_LIMIT:
        problem = f"the effective sample size is only {found.tail_ess:.0f} for the end of some row's interval"
    elif found.mc_error > MC_ERROR_LIMIT:
        problem = "the draws are too few for steady probabilities"
    elif n_draws < _FEWEST_DRAWS * found.runs:
        problem = f"the {what} are too short to judge"
    elif diverged:
        problem = f"{found.divergences} NUTS transitions diverged"
        remedy = "Raise tune, or use Gibbs if the prior allows."
        return replace(found, verdict=f"Not converged: {problem}. {remedy}")
    else:
        verdict = f"Converged: on the class probabilities, {figures}. {SCOPE}"
        return replace(found, converged=True, verdict=verdict)

    enough_runs = found.runs >= FEWEST_RUNS or found.r_hat <= NEAR_R_HAT
    if advice and advice.pace.has_modes and enough_runs and found.mc_error <= MC_ERROR_LIMIT:
        verdict = (
            f"Repeatable, but an average over modes: another seed should give the same answers, as {error}. "
            f"It is not the exact posterior, since {problem}. A mode counts by how often it was found. "
            f"{SCOPE}"
        )
        return replace(found, repeatable=True, verdict=verdict)
    if advice is None:
        factor = rounded_up(2 * found.shortfall())
        remedy = (
            f"Raise draws and tune: {factor} times as many may be enough, and take {factor} times as long."
        )
    elif are_runs:
        remedy = advice.for_runs((found.mc_error / MC_ERROR_LIMIT) ** 2)
    else:
        remedy = advice.for_chains(found.shortfall())
    if found.mc_error > MC_ERROR_LIMIT:
        problem += f". Another seed may give other answers, with a Monte Carlo error of {found.mc_error:.3f}"
    return replace(found, verdict=f"Not converged: {problem}. {remedy}")
