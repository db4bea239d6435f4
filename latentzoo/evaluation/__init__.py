"""Judging classifiers on rows that they were not fitted to."""

from latentzoo.evaluation.comparison import compare
from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.importance import loo
from latentzoo.evaluation.results import HeldOut

__all__ = ["HeldOut", "compare", "held_out", "loo"]
