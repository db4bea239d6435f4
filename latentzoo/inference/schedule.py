"""How long the Gibbs sampler runs: long chains where they can converge, and many short runs elsewhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.inference.diagnostics import MC_ERROR_LIMIT, NEAR_R_HAT, Diagnosis, lengthening
from latentzoo.inference.gibbs import deal_runs, sample_gibbs
from latentzoo.inference.pace import FEWEST_RUNS, Pace, ShortRuns
from latentzoo.inference.protocol import HasGibbs, Posterior, Start
from latentzoo.inference.settings import Settings
from latentzoo.parallel import progress
from latentzoo.tables.rows import Data

type Judge = Callable[[Posterior], Diagnosis]

_OPTIMISM = 1.5  # how far beyond its means a fit will try, since the need is only an estimate
_TRIAL_CHAINS = 4
_TRIALS = ((60, 60), (40, 160))  # warm-up and draws; the second is for a need that is still in doubt
_PLAINLY_WITHIN, _PLAINLY_BEYOND = 0.3, 1.5
_NEARER = 1.15  # the last trial should bring the R-hat of chains that are only slow to 1.09
_MOST_DRAWS_A_RUN = 24
_AIM = 0.8 * MC_ERROR_LIMIT  # the ends of an interval are about twice as noisy as its middle


@dataclass(frozen=True, eq=False)
class Schedule:
    """The stages of one fit.

    Attributes:
        model: What is sampled.
        data: Its rows.
        settings: The estimator's.
        rng: The fit's one stream.
        searched_start: Where a long chain begins: near a good mode.
        plain_start: Where a short run begins: anywhere reasonable, and cheap to find.
        judge: Gives the verdict on some draws. Without it there is one stage.
    """

    model: HasGibbs
    data: Data
    settings: Settings
    rng: np.random.Generator
    searched_start: Start
    plain_start: Start
    judge: Judge | None

    def run(self) -> Posterior:
        """The draws of the last stage."""
        settings, pace, judge = self.settings, Pace.of(self.model, self.data), self.judge
        if not (is_auto(settings.thin) and pace and judge):
            thin = int(settings.thin) if not is_auto(settings.thin) else pace.usual_thin if pace else 1
            start, chains = self.searched_start, settings.chains
            return self._sample("Sampling", start, chains, settings.tune, settings.draws, thin)
        runs = pace.short_runs(settings.chains * settings.draws)
        if not runs:
            return self._long_chains(pace, judge)[0]
        # Chains and short runs can give different answers, so random_state must not decide between them.
        if replace(self, rng=np.random.default_rng(0))._chains_are_in_reach(pace, judge):
            posterior, diagnosis = self._long_chains(pace, judge)
            # A near miss is kept, since another seed's chains may converge. Stuck ones show the trial wrong.
            if diagnosis.repeatable or diagnosis.r_hat <= _NEARER:
                return posterior
        return self._short_runs(runs, judge)

    def _chains_are_in_reach(self, pace: Pace, judge: Judge) -> bool:
        """Whether trial chains look likely to converge with the work that a fit can afford."""
        settings, thin = self.settings, pace.usual_thin
        start: Start | Posterior = self.plain_start
        for tune, draws in _TRIALS:
            start = self._sample("Trial chains", start, _TRIAL_CHAINS, tune, draws, thin)
            diagnosis, share = judge(start), _TRIAL_CHAINS * draws / (settings.chains * settings.draws)
            need = thin * share * diagnosis.shortfall() / (_OPTIMISM * pace.most_thin)
            if not _PLAINLY_WITHIN < need < _PLAINLY_BEYOND:
                break
        is_near = max(diagnosis.r_hat, diagnosis.log_density_r_hat) <= NEAR_R_HAT
        return need <= 1 and (is_near or self._chains_come_near(pace, judge))

    def _chains_come_near(self, pace: Pace, judge: Judge) -> bool:
        """Tell slow chains from stuck ones, which only a longer trial from good starts can."""
        thin, (tune, draws) = pace.usual_thin, _TRIALS[-1]
        chains = self._sample("Trial chains", self.searched_start, _TRIAL_CHAINS, tune, draws, thin)
        excess = lengthening(judge(chains).r_hat, NEAR_R_HAT)
        if not 1 < excess < pace.most_thin / thin:
            return excess <= 1
        thin = min(int(3 * excess * thin), pace.most_thin)
        return judge(self._sample("Trial chains", chains, _TRIAL_CHAINS, 0, draws, thin)).r_hat <= _NEARER

    def _long_chains(self, pace: Pace, judge: Judge) -> tuple[Posterior, Diagnosis]:
        """Run on with more sweeps between draws, until the chains converge or the work is spent."""
        settings, thin, allowed = self.settings, pace.usual_thin, pace.most_thin
        start: Start | Posterior = self.searched_start
        title, tune = "Sampling", settings.tune
        while True:
            start = self._sample(title, start, settings.chains, tune, settings.draws, thin)
            diagnosis, allowed = judge(start), allowed - thin
            wanted = thin * diagnosis.shortfall()
            if diagnosis.converged or not wanted <= 2 * _OPTIMISM * allowed or allowed < 2 * thin:
                return start, diagnosis
            # Each stage is the warm-up of the next. One that would leave too little for another takes it all.
            thin = int(max(3 * thin, 2 * wanted))
            title, tune, thin = "Sampling longer", 0, allowed if 3 * thin > allowed else thin

    def _short_runs(self, plan: ShortRuns, judge: Judge) -> Posterior:
        """Add runs, and keep fewer draws of each, until their average is steady or the work is spent."""
        chains, n_draws = self.settings.chains, self.settings.chains * self.settings.draws
        posterior: Posterior | None = None
        done, wanted = 0, min(max(n_draws / min(plan.window, _MOST_DRAWS_A_RUN), FEWEST_RUNS), plan.usual)
        while (n_runs := chains * min(math.ceil(wanted / chains), max(plan.most // chains, 1))) > done:
            draws = math.ceil(n_draws / n_runs)
            thin = max(plan.window // draws, 1)
            tune = math.ceil(plan.warm_up / thin)
            new = self._sample("Short runs", self.plain_start, n_runs - done, tune, draws, thin)
            posterior, done = deal_runs(posterior, new, chains, self.settings.draws), n_runs
            error = judge(posterior).mc_error
            if error > _AIM and done < plan.usual:
                wanted = min(done * max(1.5, 1.2 * (error / _AIM) ** 2), plan.usual)
            elif error > MC_ERROR_LIMIT:
                wanted = done * 1.2 * (error / MC_ERROR_LIMIT) ** 2
        assert posterior is not None
        return posterior

    def _sample(
        self, title: str, start: Start | Posterior, chains: int, tune: int, draws: int, thin: int
    ) -> Posterior:
        with progress(title, chains * (tune + draws), self.settings.progressbar) as bar:
            return sample_gibbs(
                self.model, self.data, self.rng, start, chains=chains, draws=draws, tune=tune, thin=thin,
                n_jobs=self.settings.n_jobs, bar=bar,
            )  # fmt: skip
