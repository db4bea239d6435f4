"""What the two-step methods share: each calibrates the binary tasks, and then couples them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED, Rows

COUPLINGS = ("hastie_tibshirani", "wu_lin_weng")
_BLOCK_NUMBERS = 4_000_000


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
        from latentzoo.numerics.calibration.coupling import hastie_tibshirani, wu_lin_weng  # loads Numba

        size = max(1, _BLOCK_NUMBERS // (n_draws * (len(self.code) + 1) ** 2))

        def couple(x: Floats) -> Floats:
            if self.rule == "wu_lin_weng":
                return wu_lin_weng(task_probability(x), self.code)
            return hastie_tibshirani(task_probability(x), self.code, self.task_weight)

        def predict(rows: Rows) -> Scores:
            blocks = [couple(rows.x[start : start + size]) for start in range(0, len(rows), size)]
            return Scores(np.concatenate(blocks, axis=1).transpose(0, 2, 1))

        return predict
