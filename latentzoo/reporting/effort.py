"""How much work a report spends on its inner fits and predictions. No limit depends on the clock."""

from typing import NamedTuple

from latentzoo.evaluation import importance
from latentzoo.fitting.fit import Fit

_ROWS_TO_SETTLE = 500


class Effort(NamedTuple):
    """The limits for one classifier.

    Attributes:
        importance_draws: The draws kept from each fold's fit.
        draws: Those behind the effects, and behind the comparison of priors.
        rows: The rows that an effect is averaged over.
        settles: Whether the folds take the sizes that were chosen on all rows, and do not choose again.
    """

    importance_draws: int = importance.DRAWS
    draws: int = 400
    rows: int = 120
    settles: bool = False

    @staticmethod
    def of(fit: Fit) -> "Effort":
        """Under probit links a row costs a hundred times more, and choosing sizes is half of a fit."""
        if not fit.schema.coding.layout.has_probit:
            return Effort()
        return Effort(8, 100, 30, fit.schema.n_rows >= _ROWS_TO_SETTLE)
