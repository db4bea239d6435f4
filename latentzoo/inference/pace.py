"""What a Gibbs fit can afford. The limits count work, not time, so a seed gives one result on any machine."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from latentzoo.inference.protocol import KnowsCost
from latentzoo.tables.rows import Data

# For each draw, in the units of `sweep_work`.
_USUAL_WORK, _MOST_WORK, _WORK_OF_RUNS = 400, 6000, 3000
_SECONDS_PER_WORK = 2e-6  # on one core of an ordinary machine

FEWEST_RUNS = 16
_DRAWS_A_RUN, _FEWEST_DRAWS_A_RUN = 8, 4
_SHORTEST_RUN, _LONGEST_RUN = 20, 160  # in sweeps
_KEPT_SHARE = 0.4


class ShortRuns(NamedTuple):
    """The shape of each short run, in sweeps, and the limits on their number."""

    warm_up: int
    window: int
    usual: int  # for a fit that is already repeatable
    most: int


@dataclass(frozen=True)
class Pace:
    """The cost of one model's sampler on one table.

    Attributes:
        work: That of one sweep.
        has_modes: Whether runs from different starts may settle in different places.
    """

    work: float
    has_modes: bool

    @staticmethod
    def of(model: object, data: Data) -> "Pace | None":
        """None for a model that does not know its cost."""
        return Pace(model.sweep_work(data), model.has_modes) if isinstance(model, KnowsCost) else None

    @property
    def usual_thin(self) -> int:
        """More where sweeps are cheap."""
        return int(min(max(_USUAL_WORK // self.work, 1), 6))

    @property
    def most_thin(self) -> int:
        """The limit on the sum of the thinnings of all the stages of a fit."""
        return max(int(_MOST_WORK // self.work), 1)

    def short_runs(self, n_draws: int) -> ShortRuns | None:
        """For a fit of so many draws in all. None if it has one mode, or too few draws to share out."""
        if not self.has_modes or n_draws < FEWEST_RUNS * _DRAWS_A_RUN:
            return None
        for_each_draw = max(_WORK_OF_RUNS / self.work, _SHORTEST_RUN / _DRAWS_A_RUN)
        length = min(int(for_each_draw * _DRAWS_A_RUN), _LONGEST_RUN)
        most = n_draws // _FEWEST_DRAWS_A_RUN
        usual = min(math.ceil(n_draws * for_each_draw / length), most)
        window = round(_KEPT_SHARE * length)
        return ShortRuns(length - window, window, usual, most)

    def seconds(self, sweeps: float) -> float:
        """About how long so many sweeps take on one core."""
        return sweeps * self.work * _SECONDS_PER_WORK
