"""Bundled data sets, and generators whose true class probabilities are known."""

from latentzoo.datasets.bundled import describe, load, names
from latentzoo.datasets.design import local_processes_design
from latentzoo.datasets.local_processes import make_local_processes
from latentzoo.datasets.waveform import make_waveform

__all__ = ["describe", "load", "local_processes_design", "make_local_processes", "make_waveform", "names"]
