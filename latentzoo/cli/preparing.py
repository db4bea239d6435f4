"""`latentzoo prepare`: compiling the kernels ahead of use, by fitting tiny tables.

Numba compiles on one core at a time. So each part goes to a process of its own, and they meet in the cache.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import pandas as pd

from latentzoo.catalogue import make_model
from latentzoo.cli.console import say, show
from latentzoo.compiling import cache_folder, is_cached
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.foreign import spec_of
from latentzoo.numerics.mixtures.allocation import collapsed_sweeps
from latentzoo.numerics.regression.problem import Problem
from latentzoo.numerics.statistics import RowSampler
from latentzoo.parallel import parallel_map
from latentzoo.tables.dataset import Dataset

_Y = np.arange(36) % 3
_X = pd.DataFrame(np.random.default_rng(0).normal(_Y[:, None], size=(len(_Y), 3)), columns=list("abc"))
_WITH_GAPS = _X.mask(np.eye(*_X.shape) > 0)
_BRIEF = {"chains": 1, "draws": 4, "tune": 1, "thin": 1, "n_init": 1, "max_iter": 2, "n_jobs": 1}


def run(jobs: int) -> None:
    """Compile the kernels that fitting and predicting call."""
    if (folder := cache_folder()) is None:
        raise InputError("There is nowhere to keep the kernels. Set LATENTZOO_CACHE to a writable folder.")
    say("Compiling latentzoo's kernels.")

    def compile_apart(part: str) -> None:
        if (done := subprocess.run(_command(part), capture_output=True, text=True)).returncode:
            raise OSError(f"Compiling failed.\n{done.stderr}")

    parallel_map(compile_apart, PARTS, jobs)
    show(f"The kernels are ready in {folder}.")


def prepare_pool(pool: Any) -> None:
    """Before the first fit of a pool, compile its kernels on two cores."""
    if (
        pool.inference != "em"
        and joblib.effective_n_jobs(pool.n_jobs) > 1
        and cache_folder()
        and not is_cached(collapsed_sweeps)
    ):
        with _beside("allocation"), _silently():
            _pool()


def _command(part: str) -> list[str]:
    return [sys.executable, "-P", "-m", "latentzoo.cli.preparing", part]


@contextmanager
def _beside(part: str) -> Iterator[None]:
    """If that process fails, the fit compiles the part itself."""
    process = subprocess.Popen(_command(part), stderr=subprocess.DEVNULL)
    try:
        yield
        process.wait()
    finally:
        process.kill()
        process.wait()


@contextmanager
def _silently() -> Iterator[None]:
    with quietly(), warnings.catch_warnings(action="ignore"):
        yield


def _use(name: str, X: Any = _X, **settings: Any) -> Any:
    model = make_model(name)
    brief = {key: value for key, value in _BRIEF.items() if key in model.get_params()}
    model.set_params(**brief | settings, random_state=0).fit(X, _Y).predict_proba(X)
    return model


def _prepared(name: str, X: Any, **settings: Any) -> Any:
    spec: Any = spec_of(make_model(name).set_params(**settings))
    return spec.prepare(Dataset.read(X, _Y))


def _allocation() -> None:
    """The slowest kernel, with none of those that a fit would call before it."""
    setup, job = _prepared("cc", _X, n_components=2)
    fitter, rows = setup.model.fitter, RowSampler(job.table.data)
    fitter.draw_block(block := fitter.block({}), rows.tally(2, 2), 1, job.rng)
    collapsed_sweeps(block, fitter.block_prior, fitter.mixing({}), rows.latents, 1, 1, job.rng)


def _pool() -> None:
    _use("llda")
    _use("gaussian", df=5.0)


def _others() -> None:
    _pool()
    for name in ("llda", "gaussian", "nb"):
        _use(name, _WITH_GAPS)
    _use("mda", n_components=1, covariance_type="tied", rank=1)
    _use("coupling", code="all_pairs")
    setup, job = _prepared("logistic", np.random.default_rng(0).normal(size=(len(_Y), 2 * len(_Y))))
    density = Problem(setup.model, job.table.data).density
    point, scales = density.start()
    density.redraw_rows(point[None], scales[None], job.rng)


def _latent() -> None:
    _use("lcm", n_factors=1)
    _use("lcm", _X.assign(d=_X["a"] > 0), n_factors=1).transform(_X.assign(d=True))


PARTS: dict[str, Callable[[], None]] = {"latent": _latent, "others": _others, "allocation": _allocation}

if __name__ == "__main__":
    with _silently():
        PARTS[sys.argv[1]]()
