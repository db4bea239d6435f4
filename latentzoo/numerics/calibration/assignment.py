"""Two-step calibration without a regression: by assignment values, or not at all.

Each task's margin is squashed into a proportion. Beta scaling then moves the proportions on each side of
one half so that their mean is that side's correctness:

    right rows on a side ~ Binomial(rows on that side, correctness)        correctness ~ Beta(c, c)

The posterior is a Beta, so it is drawn exactly. The Beta fitted to the proportions is held fixed.
A task of n rows has its probabilities kept c / (n + 2 c) away from 0 and 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters, Predictor, Variable
from latentzoo.numerics.calibration.beta_scaling import BetaScaling
from latentzoo.numerics.calibration.codes import squash
from latentzoo.numerics.calibration.two_step import Coupler, CouplingPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("AssignmentModel")
@dataclass(frozen=True, eq=False)
class AssignmentModel:
    """The scaling of each task. With `scalings=None` the proportions are coupled as they are."""

    coupler: Coupler
    reach: Floats | None
    """Each task's largest margin, or None if the scores came as probabilities and need no squashing."""
    scalings: list[BetaScaling] | None = None
    prior: CouplingPrior | None = None

    def scaled_to(self, rows: Rows, prior: CouplingPrior | None) -> "AssignmentModel":
        """The same model with beta scaling learnt on these rows."""
        scalings = []
        for proportion, side in zip(self._proportions(rows.x).T, self.coupler.sides(rows.y).T, strict=True):
            used = side != 0
            scalings.append(
                BetaScaling.fit(_both_sides(proportion[used]), (side[used] + 1) // 2, rows.weight[used])
            )
        return AssignmentModel(self.coupler, self.reach, scalings, prior)

    @property
    def variables(self) -> dict[str, Variable]:
        return {"correctness": Variable(("task", "side"))}

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return {"task": self.coupler.tasks, "side": ["negative", "positive"]}

    def estimate(self) -> Parameters:
        """The posterior mean, or the observed shares under a flat prior. NaN without scaling."""
        if self.scalings is None:
            return {"correctness": np.full((len(self.coupler.tasks), 2), np.nan)}
        if self.prior is None:
            return {"correctness": np.array([scaling.correctness for scaling in self.scalings])}
        right, wrong = self._posterior()
        return {"correctness": right / (right + wrong)}

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        right, wrong = self._posterior()
        return {"correctness": rng.beta(right, wrong, (n_draws, *right.shape))}

    def predictor(self, draws: Parameters) -> Predictor:
        correctness = draws["correctness"]

        def task_probability(x: Floats) -> Floats:
            proportions = self._proportions(x)
            if self.scalings is None:
                return proportions[None]
            scaled = [
                scaling.apply(_both_sides(proportions[:, b]), correctness[:, b])[..., 1]
                for b, scaling in enumerate(self.scalings)
            ]
            # Beta scaling can claim certainty, which no number of rows can vouch for.
            doubt = np.array([self._imagined / (s.count.sum() + 2 * self._imagined) for s in self.scalings])
            return np.asarray(doubt + (1 - 2 * doubt) * np.stack(scaled, axis=-1))

        return self.coupler.predictor(task_probability, len(correctness))

    def align(self, draws: Parameters) -> Parameters:
        return draws

    @property
    def _imagined(self) -> float:
        return 0.0 if self.prior is None else self.prior.correctness_count

    def _proportions(self, margins: Floats) -> Floats:
        return np.clip((margins + 1) / 2, 0, 1) if self.reach is None else squash(margins, self.reach)

    def _posterior(self) -> tuple[Floats, Floats]:
        count = np.array([scaling.count for scaling in self.scalings or []])
        hits = np.array([scaling.hits for scaling in self.scalings or []])
        return hits + self._imagined, count - hits + self._imagined


def _both_sides(proportion: Floats) -> Floats:
    return np.column_stack([1 - proportion, proportion])
