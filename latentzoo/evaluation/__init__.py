"""Judging classifiers on rows that they were not fitted to."""

from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.results import HeldOut

__all__ = ["HeldOut", "held_out"]
