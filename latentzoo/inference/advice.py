"""What would help a sampler that has not converged: which setting, and about how long it would take."""

import math
from typing import NamedTuple

from latentzoo.arguments import is_auto
from latentzoo.inference.pace import Pace
from latentzoo.inference.settings import Settings

_MARGIN = 1.5  # the need is only an estimate


class Advice(NamedTuple):
    """Knows what a Gibbs fit was given, and what its sweeps cost."""

    settings: Settings
    pace: Pace
    thin: int

    def for_chains(self, shortfall: float) -> str:
        """For chains that need to be `shortfall` times as long, if they mix at all."""
        settings, thin = self.settings, rounded_up(_MARGIN * shortfall * self.thin)
        sweeps = settings.chains * (settings.tune + settings.draws) * thin
        words = f"Try thin={thin}, which would take {self._time(sweeps)}."
        if is_auto(settings.thin) or not self.pace.short_runs(settings.chains * settings.draws):
            return words
        return (
            f'{words} If the chains sit in different modes, thin="auto" averages over many short runs, in '
            f"{self._time(self._sweeps_of_runs(settings.draws))}."
        )

    def for_runs(self, shortfall: float) -> str:
        """For short runs of which `shortfall` times as many are needed."""
        draws = rounded_up(_MARGIN * shortfall * self.settings.draws)
        return f"Try draws={draws} for more runs, which would take {self._time(self._sweeps_of_runs(draws))}."

    def _sweeps_of_runs(self, draws: int) -> float:
        settings = self.settings
        plan = self.pace.short_runs(settings.chains * draws)
        return settings.chains * settings.tune + (plan.most * (plan.warm_up + plan.window) if plan else 0)

    def _time(self, sweeps: float) -> str:
        seconds = max(self.pace.seconds(sweeps), 2)
        for unit, size, most in (("seconds", 1, 90), ("minutes", 60, 90)):
            if seconds <= size * most:
                return f"about {rounded_up(seconds / size)} {unit} on one core"
        return f"about {rounded_up(seconds / 3600):,} hours on one core"


def rounded_up(value: float) -> int:
    """To one significant figure, or to two if the first is 1."""
    step = 10 ** max(math.floor(math.log10(value / 2)), 0)
    return int(step * math.ceil(value / step))
