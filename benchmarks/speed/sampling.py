"""Effective samples per second: the Gibbs samplers beside nutpie on the same PyMC models.

Both sides run their chains on all cores and are timed with their warm-up, but without compiling. Our time
also includes each chain's search for a start. The quantity is each row's probability of its likeliest class.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from sklearn.base import clone

import latentzoo as lz
from benchmarks.speed.common import record
from latentzoo.fitting.foreign import spec_of
from latentzoo.inference import nuts
from latentzoo.inference.graphs import build_graph
from latentzoo.inference.protocol import Posterior, Table
from latentzoo.parallel import on_one_thread
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Rows

MIXTURES = {
    "Common components": lambda n_classes: lz.CommonComponentsClassifier(2 * n_classes, kinds=None),
    "Hierarchical mixture": lambda n_classes: lz.HierarchicalMixtureClassifier(2, kinds=None),
    "MDA": lambda n_classes: lz.MixtureDiscriminantClassifier(2, kinds=None),
}


def _ess(model: Any, posterior: Posterior, rows: Rows) -> np.ndarray:
    probability = model.predictor(posterior.draws)(rows).probability
    traces = probability[:, probability.mean(axis=0).argmax(axis=0), np.arange(len(rows))].T
    traces = traces[np.ptp(traces, axis=1) > 1e-9]  # a probability stuck at 1 has no sample size
    return array_stats.ess(traces.reshape(len(traces), posterior.chains, -1), chain_axis=1, draw_axis=2)


class Contest:
    """One model of one table, ready for either sampler."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        spec = spec_of(clone(estimator).set_params(random_state=0, progressbar=False))
        _, self.job = spec.prepare(Dataset.read(X, y))
        self.run = spec.engines["gibbs"].run
        self.model, self.rows, self.rng = self.job.model, self.job.table.data, self.job.rng

    def gibbs(self) -> np.ndarray:
        self.run(replace(self.job, settings=replace(self.job.settings, draws=2, tune=0)))  # loads the kernels
        start = time.perf_counter()
        posterior = self.run(self.job)
        seconds = time.perf_counter() - start
        return _ess(self.model, posterior, self.rows) / seconds

    def nutpie(self, chains: int, draws: int, tune: int, *, latents: bool = False) -> np.ndarray:
        """On the fastest graph that the package has, or on the textbook one."""
        table = Table.standardised(self.rows, self.job.table.coords, latents=latents, fast=not latents)
        graph, _ = build_graph(self.model, table)
        compiled = nuts.compile_graph(graph, self.model.initial(self.rows, self.rng))
        start = time.perf_counter()
        posterior = nuts.sample_nuts(
            compiled, self.model.variables, self.rng, chains=chains, draws=draws, tune=tune, n_jobs=-1
        )
        seconds = time.perf_counter() - start
        return _ess(self.model, posterior, self.rows) / seconds


def latent() -> Iterator[dict[str, Any]]:
    """The linear latent model on crabs, with 4 factors."""
    contest = Contest(lz.LatentClassifier(4, kinds=None), *lz.datasets.load("crabs"))
    work, ours = "Linear latent model on crabs, worst row", contest.gibbs().min()
    yield record(work, "nutpie, collapsed", ours, contest.nutpie(4, 500, 400).min(), "ESS/s", 60)
    yield record(
        work, "nutpie, textbook", ours, contest.nutpie(4, 500, 400, latents=True).min(), "ESS/s", 1000
    )


def logistic(X: Any, y: Any) -> Iterator[dict[str, Any]]:
    """Logistic regression on credit_g, whose `fit` holds BLAS to one thread."""
    contest = Contest(lz.LogisticClassifier(kinds="auto"), X, y)
    ours, theirs = on_one_thread(contest.gibbs), contest.nutpie(4, 1000, 400)
    for row, pick in (("worst", np.min), ("median", np.median)):
        yield record(f"Logistic on credit_g, {row} row", "nutpie", pick(ours), pick(theirs), "ESS/s", 20)


def mixtures(name: str, X: Any, y: Any, draws: int, tune: int) -> Iterator[dict[str, Any]]:
    """Each mixture with two components a class. `draws` and `tune` are for nutpie's two chains."""
    for title, make in MIXTURES.items():
        contest = Contest(make(y.nunique()), X, y)
        ours, theirs = np.median(contest.gibbs()), np.median(contest.nutpie(2, draws, tune))
        yield record(
            f"{title} on {name}, median row", "nutpie", ours, theirs, "ESS/s", 40 if title == "MDA" else 30
        )
