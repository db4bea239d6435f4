"""How much work a report spends on its inner fits and predictions. No limit depends on the clock."""

import math
from typing import Any, NamedTuple

from sklearn.base import clone

from latentzoo.arguments import is_auto
from latentzoo.evaluation import importance
from latentzoo.inference.diagnostics import ESS_LIMIT, MC_ERROR_LIMIT

_MARGIN = 3
_FEWEST_DRAWS, _LEAST_WARM_UP = 80, 0.25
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
    def of(classifier: Any) -> "Effort":
        """Under probit links a row costs a hundred times more, and choosing sizes is half of a fit."""
        coding = classifier.schema_.coding
        if coding is None or not coding.layout.has_probit:
            return Effort()
        return Effort(8, 100, 30, classifier.schema_.n_rows >= _ROWS_TO_SETTLE)


def briefer(copy: Any, fitted: Any) -> Any:
    """A copy of a fitted classifier with shorter chains, for a fit that gives only its mean probabilities.

    It keeps three times the draws that the main fit needed, and like any fit runs on if they fall short. If
    the main fit's chains were too slow for any affordable run, so are the copy's, and it is given the fewest.
    """
    settings, diagnosis = copy.get_params(deep=False), fitted.diagnose()
    if settings.get("inference") != "gibbs" or not is_auto(settings.get("thin")):
        return copy
    share = float(diagnosis.repeatable)
    if diagnosis.converged:
        share = _MARGIN * max(ESS_LIMIT / diagnosis.ess, (diagnosis.mc_error / MC_ERROR_LIMIT) ** 2)
    share = min(1, max(_FEWEST_DRAWS / settings["draws"], share))
    tune = math.ceil(settings["tune"] * max(share, _LEAST_WARM_UP))
    return clone(copy).set_params(draws=round(settings["draws"] * share), tune=tune)
