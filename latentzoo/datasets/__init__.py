"""Bundled data sets, and generators whose true class probabilities are known."""

from latentzoo.datasets.bundled import describe, load, names
from latentzoo.datasets.waveform import make_waveform

__all__ = ["describe", "load", "make_waveform", "names"]
