"""Choosing a model's sizes by cross-validation of quick fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr, logsumexp

from latentzoo.arrays import Floats, Ints, evenly_spaced, shares
from latentzoo.errors import SingularFitError
from latentzoo.inference.em import fit_em, passes_for
from latentzoo.inference.gibbs import sample_gibbs
from latentzoo.inference.protocol import Posterior
from latentzoo.inference.settings import Settings
from latentzoo.metrics.intervals import Units
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.numerics.form import Mixture
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.rows import Data, Rows, spread_over_classes

type Sizes = dict[str, Any]
type QuickFit = Callable[[GenerativeModel, Rows, np.random.Generator], Posterior]
"""Gives a few draws, or a point estimate."""

# Sizes that score alike may still predict a row differently, so the choice must not move with random_state.
_SEED = 0
_MOST_ROWS = 6000
# So that one hopeless row cannot choose the size. A point estimate has such rows by accident, but where a
# sampler has them, the model is too simple.
_FLOOR_OF_POINTS, _FLOOR_OF_DRAWS = 1e-3, 1e-6
_ENTROPY_DRAWS = 6
_SHORT_TABLE = 1000
_COLUMNS = ["log_loss", "standard_error", "accuracy", "log_density", "entropy"]
_PROGRESS = np.array([1e-3, 0.02])

# These are in nats per row. A gap under the first never matters, and one over the second always does.
_LEAST_LOSS, _MOST_LOSS = 0.005, 0.02
LEAST_DENSITY = 0.05
# Real clusters bring most of the gain over the smallest size. The rest is from bending their shapes.
_SHARE_OF_GAIN = 0.3


def short_chain(model: GenerativeModel, rows: Rows, rng: np.random.Generator) -> Posterior:
    """A few draws, to judge a size by."""
    start, chains = partial(model.initial, rows), _starts(model, rows)
    return sample_gibbs(model, rows, rng, start, chains=chains, draws=12, tune=6, thin=2)


def short_em(settings: Settings, max_iter: int) -> QuickFit:
    """A rough point estimate, likewise."""

    def fit(model: GenerativeModel, rows: Rows, rng: np.random.Generator) -> Posterior:
        most, tol = passes_for(model, min(settings.max_iter, max_iter)), max(settings.tol, 1e-3)
        return fit_em(model, rows, rng, n_init=_starts(model, rows), max_iter=most, tol=tol)

    return fit


class _Trial(NamedTuple):
    """One size, with each held-out row's cost of classifying and its negative log density."""

    sizes: Sizes
    record: dict[str, float]
    scores: Floats | None = None


class SizeSearch:
    """Scores sizes on fixed folds, and keeps the table of all that it tried."""

    def __init__(
        self,
        build: Callable[[Rows, Sizes], GenerativeModel],
        fit: QuickFit,
        data: Data,
        *,
        select_by: str,
        n_jobs: int | None,
        bar: Progress,
    ) -> None:
        self.build, self.fit, self.select_by, self.n_jobs, self.bar = build, fit, select_by, n_jobs, bar
        self.folds = tuning_folds(rows := _sample(data), random_state=_SEED).enough()
        self.units = Units(rows.weight, self.folds.groups).among(self.folds.tested)
        self.trials: list[_Trial] = []
        self.use(data)

    def use(self, data: Data) -> None:
        """Score what follows on this coding of the rows."""
        rows = _sample(data)
        self.parts = [fold.parts(rows) for fold in self.folds.each]  # kept, with their cached statistics

    def climb(self, ladder: Iterable[Sizes], patience: int = 3) -> Floats:
        """Try sizes in order until `patience` in a row improve neither score. Gives the best of each."""
        return best_until_stalled(map(self._record, ladder), patience)

    def choose(self, most_density: float | None) -> tuple[Sizes, pd.DataFrame]:
        """The first size that classifies as well as any, and among those has as high a density as any.

        "As well" allows for the noise in the scores only where that buys a clearly higher density.

        Args:
            most_density: The most log density per row that a smaller size may give up. None where the
                densities cannot be compared.

        Returns:
            That size, and the table of all.
        """
        scored = [trial for trial in self.trials if trial.scores is not None]
        if self.folds and not scored:
            raise SingularFitError
        chosen = scored[self._best(scored, most_density)] if scored else self.trials[0]
        table = [trial.sizes | trial.record | {"chosen": trial is chosen} for trial in self.trials]
        return chosen.sizes, pd.DataFrame(table).drop(columns=_COLUMNS[-2:] * (most_density is None))

    def _best(self, trials: list[_Trial], most_density: float | None) -> int:
        costs, misfits = np.array([trial.scores for trial in trials]).swapaxes(0, 1)
        if self.select_by == "accuracy":  # as the latent model's authors chose
            return int(self._near_best(costs, 0.0, 0.0)[0])
        equal = self._near_best(costs, _LEAST_LOSS, _MOST_LOSS)
        if most_density is None:  # these are not sizes, and the first is the safest
            return int(equal[0])
        # Where no row is wrong, what loss is left is the prior's caution, which is no reason to grow.
        near = self._near_best(costs, _MOST_LOSS, _MOST_LOSS)
        flawless = near[[trials[at].record["accuracy"] > 1 - 1e-9 for at in near]]
        equal = np.union1d(equal, flawless)
        gains = np.array([self.units.mean(misfits[0] - misfit) for misfit in misfits])
        least = min(max(LEAST_DENSITY, _SHARE_OF_GAIN * gains[equal].max()), most_density)
        densest = equal[self._near_best(misfits[equal], least, most_density)[0]]
        if gains[densest] > LEAST_DENSITY:
            return int(densest)
        # With no clusters or factors to show, a size only shapes the boundary, and too small a one leaves
        # its bias out of the intervals.
        return int(np.union1d(self._near_best(costs, _LEAST_LOSS, _LEAST_LOSS), flawless)[0])

    def _record(self, sizes: Sizes) -> Floats:
        self.trials.append(trial := self._try(sizes))
        self.bar.advance()
        return np.full(2, np.inf) if trial.scores is None else np.array([*map(self.units.mean, trial.scores)])

    def _near_best(self, scores: Floats, least: float, most: float) -> Ints:
        """Which of (size, row) are within two paired standard errors of the lowest, held to these limits."""
        gaps = scores - min(scores, key=self.units.mean)
        errors = np.nan_to_num([self.units.standard_error(gap) for gap in gaps])
        return np.flatnonzero([*map(self.units.mean, gaps)] <= np.clip(2 * errors, least, most) + 1e-9)

    def _try(self, sizes: Sizes) -> _Trial:
        unscored = _Trial(sizes, dict.fromkeys(_COLUMNS, np.nan))
        try:
            results = parallel_map(partial(self._held_out, sizes), range(len(self.parts)), self.n_jobs)
        except SingularFitError:
            return unscored
        if not results:
            return unscored
        loss, hit, density, entropy = self.folds.gather(results).T
        mean = self.units.mean
        figures = mean(loss), self.units.standard_error(loss), mean(hit), mean(density), mean(entropy)
        cost = 1 - hit if self.select_by == "accuracy" else loss
        # As in the ICL criterion, components that overlap pay for the doubt about which made a row.
        return _Trial(sizes, dict(zip(_COLUMNS, figures, strict=True)), np.array([cost, entropy - density]))

    def _held_out(self, sizes: Sizes, fold: int) -> Floats:
        train, test = self.parts[fold]
        model, rng = self.build(train, sizes), np.random.default_rng([_SEED, fold])
        posterior = self.fit(model, train, rng)
        scores = (mixture := model.mixture(posterior.draws)).score(test)
        truth = scores.probability[:, test.y, np.arange(len(test))]
        floor = _FLOOR_OF_DRAWS if posterior.size > 1 else _FLOOR_OF_POINTS
        loss = -np.log(np.maximum(truth.mean(axis=0), floor))
        hit = scores.probability.mean(axis=0).argmax(axis=0) == test.y
        # Each chain counts by itself. Their average would gain from chains that find different clusters.
        joint = (scores.log_density + np.log(np.maximum(truth, 1e-300))).reshape(
            posterior.chains, -1, len(test)
        )
        density = logsumexp(joint, axis=1, b=1 / joint.shape[1]).mean(axis=0)
        entropy = _entropy(mixture, test) if model.has_modes else np.zeros(len(test))
        return np.column_stack([loss, hit, density, entropy])


def _entropy(mixture: Mixture, rows: Rows) -> Floats:
    """That of each row's component, given its features and its class."""
    few = mixture.take(evenly_spaced(mixture.n_draws, _ENTROPY_DRAWS))
    chances = few.memberships(rows)[0] * few.split[:, rows.y].swapaxes(1, 2)
    return np.asarray(entr(shares(chances + 1e-300, axis=1)).sum(axis=1).mean(axis=0))


def best_until_stalled(trials: Iterable[Floats], patience: int) -> Floats:
    """The lowest of each score. It stops once `patience` trials in a row lower neither enough to matter."""
    best, failures = np.full(2, np.inf), 0
    for scores in trials:
        best, failures = np.minimum(best, scores), 0 if (scores < best - _PROGRESS).any() else failures + 1
        if failures == patience:
            break
    return best


def _starts(model: GenerativeModel, rows: Rows) -> int:
    """One start may find a poor mode, and a short table can afford more."""
    return 3 if model.has_modes and rows.total_weight <= _SHORT_TABLE else 1


def _sample(data: Data) -> Rows:
    return data.sample.take(spread_over_classes(data.sample.y, _MOST_ROWS))


def ladder(start: int, stop: int) -> Iterator[int]:
    """Sizes from `start` to at most `stop`: every one while they are small, then in growing steps."""
    size = start
    while size <= max(start, stop):
        yield size
        size = max(size + 1, round(size * 1.4)) if size >= 6 else size + 1
