"""Settings for the whole suite."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot as plt

# The same examples on every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Read by the workers as they start: each has one core, and idle BLAS threads would spin on another's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through PyMC, Numba and the rest


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
