"""What the two-step methods share: each calibrates the binary tasks, and then couples them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentzoo.arguments import check_positive
from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.numerics.calibration.coupling import hastie_tibshirani, wu_lin_weng
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED

COUPLINGS = ("hastie_tibshirani", "wu_lin_weng")
_BLOCK_NUMBERS = 4_000_000


@storable("CouplingPrior")
@dataclass(frozen=True)
class CouplingPrior:
    """The prior of each binary task.

    Attributes:
        slope_sd: For mapping, the standard deviation of the slope about 2, on margins of unit size.
        intercept_sd: For mapping, that of the intercept about 0.
        correctness_count: For assignment values, the right and the wrong rows imagined on each side.
    """

    slope_sd: float = 2.0
    intercept_sd: float = 1.5
    correctness_count: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, value)

    def scaled(self, factor: float) -> "CouplingPrior":
        """A prior that is `factor` times as strong."""
        check_positive("factor", factor)
        root = factor**0.5
        return CouplingPrior(self.slope_sd / root, self.intercept_sd / root, self.correctness_count * factor)


@storable("Coupler")
@dataclass(frozen=True, eq=False)
class Coupler:
    """The tasks, and the rule that joins their probabilities."""

    code: Ints
    tasks: list[str]
    task_weight: Floats
    """The number of calibration rows in each task."""
    rule: str

    def sides(self, y: Ints) -> Ints:
        """(row, task): +1, -1, or 0 where the row is not in the task."""
        return np.where((y == UNLABELLED)[:, None], 0, self.code[y])

    def predictor(self, task_probability: Callable[[Floats], Floats], n_draws: int) -> Predictor:
        """From a function that gives (draw, row, task) for rows of margins."""
        size = max(1, _BLOCK_NUMBERS // (n_draws * (len(self.code) + 1) ** 2))

        def couple(x: Floats) -> Floats:
            if self.rule == "wu_lin_weng":
                return wu_lin_weng(task_probability(x), self.code)
            return hastie_tibshirani(task_probability(x), self.code, self.task_weight)

        def predict(x: Floats) -> Scores:
            blocks = [couple(x[start : start + size]) for start in range(0, len(x), size)]
            return Scores(np.concatenate(blocks, axis=1).transpose(0, 2, 1))

        return predict
