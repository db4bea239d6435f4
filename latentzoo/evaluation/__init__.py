"""Judging classifiers on rows that they were not fitted to."""

from latentzoo.evaluation.comparison import compare
from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.fit_check import FitCheck, check_fit
from latentzoo.evaluation.leave_one_out import loo
from latentzoo.fitting.results import HeldOut

__all__ = ["FitCheck", "HeldOut", "check_fit", "compare", "held_out", "loo"]
