"""Choosing a model's sizes by cross-validation of quick fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import SingularFitError
from latentzoo.inference.em import fit_em, passes_for
from latentzoo.inference.gibbs import sample_gibbs
from latentzoo.inference.protocol import HasGibbs, Parameters
from latentzoo.inference.settings import Settings
from latentzoo.metrics.intervals import Units
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.rows import Data, Rows, spread_over_classes

type Sizes = dict[str, int]
type QuickFit = Callable[[HasGibbs, Rows, np.random.Generator], Parameters]
"""Gives a few draws, or point estimates, to average over."""

# Sizes that score alike may still predict a row differently, so the choice must not move with random_state.
_SEED = 0
_MOST_ROWS = 6000
# So that one hopeless row cannot choose the size. A point estimate has such rows by accident, but where a
# sampler has them, the model is too simple.
_FLOOR_OF_POINTS, _FLOOR_OF_DRAWS = 1e-3, 1e-6


def short_chain(model: HasGibbs, rows: Rows, rng: np.random.Generator) -> Parameters:
    """A few draws, to judge a size by."""
    start = partial(model.initial, rows)
    return sample_gibbs(model, rows, rng, start, chains=1, draws=12, tune=6, thin=2).draws


def short_em(settings: Settings, restarts: int, max_iter: int) -> QuickFit:
    """Averaging restarts steadies a size's score, and is nearer to what a posterior would predict."""

    def fit(model: HasGibbs, rows: Rows, rng: np.random.Generator) -> Parameters:
        most, tol = passes_for(model, min(settings.max_iter, max_iter)), max(settings.tol, 1e-3)
        fits = [fit_em(model, rows, rng, n_init=1, max_iter=most, tol=tol).draws for _ in range(restarts)]
        return {name: np.concatenate([each[name] for each in fits]) for name in fits[0]}

    return fit


class SizeSearch:
    """Scores sizes on fixed folds, and keeps the table of all that it tried."""

    def __init__(
        self,
        build: Callable[[Rows, Sizes], HasGibbs],
        fit: QuickFit,
        data: Data,
        *,
        select_by: str,
        n_jobs: int | None,
        bar: Progress,
    ) -> None:
        self.build, self.fit, self.select_by, self.n_jobs, self.bar = build, fit, select_by, n_jobs, bar
        self.rows = data.sample.take(spread_over_classes(data.sample.y, _MOST_ROWS))
        self.folds = tuning_folds(self.rows, random_state=_SEED).enough()
        self.parts = [fold.parts(self.rows) for fold in self.folds.each]  # kept, with their cached statistics
        self.units = Units(self.rows.weight, self.folds.groups).among(self.folds.tested)
        self.records: list[dict[str, float]] = []
        self.tried: list[Sizes] = []
        self.costs: dict[int, Floats] = {}

    def climb(self, ladder: Iterable[Sizes], patience: int = 2) -> float:
        """Try sizes in order until `patience` in a row fail to improve. Gives the best score among them."""
        best, failures = np.inf, 0
        for sizes in ladder:
            score = self._score(sizes)
            failures = 0 if score < best - 1e-3 else failures + 1
            best = min(best, score)
            if failures >= patience:
                break
        return best

    def choose(self, margin: float, slack: float) -> tuple[Sizes, pd.DataFrame]:
        """The first sizes tried within `margin` standard errors of the best, or `slack`; and the table.

        The standard error is that of the difference between the two, paired by row or by group.
        """
        scores = np.array([record["score"] for record in self.records])
        if not np.isfinite(scores).any():
            raise SingularFitError
        best = int(np.round(scores, 4).argmin())
        for earlier in range(best):
            if earlier in self.costs:
                gap = self.costs[earlier] - self.costs[best]
                if scores[earlier] - scores[best] < max(margin * self.units.standard_error(gap), slack):
                    best = earlier
                    break
        table = pd.DataFrame([sizes | record for sizes, record in zip(self.tried, self.records, strict=True)])
        return self.tried[best], table.drop(columns="score").assign(chosen=table.index == best)

    def _score(self, sizes: Sizes) -> float:
        record = {"log_loss": np.nan, "standard_error": np.nan, "accuracy": np.nan, "score": 0.0}
        try:
            if self.folds:
                results = parallel_map(partial(self._held_out, sizes), range(len(self.parts)), self.n_jobs)
                loss, hit = self.folds.gather(results).T
                cost = self.costs[len(self.tried)] = 1 - hit if self.select_by == "accuracy" else loss
                record["log_loss"], record["accuracy"], record["score"] = map(
                    self.units.mean, (loss, hit, cost)
                )
                record["standard_error"] = self.units.standard_error(loss)
        except SingularFitError:
            record["score"] = np.inf
        self.tried.append(sizes)
        self.records.append(record)
        self.bar.advance()
        return record["score"]

    def _held_out(self, sizes: Sizes, fold: int) -> Floats:
        train, test = self.parts[fold]
        model, rng = self.build(train, sizes), np.random.default_rng([_SEED, fold])
        probability = model.predictor(self.fit(model, train, rng))(test).probability.mean(axis=0)
        truth = probability[test.y, np.arange(len(test))]
        floor = _FLOOR_OF_DRAWS if self.fit is short_chain else _FLOOR_OF_POINTS
        return np.column_stack([-np.log(np.maximum(truth, floor)), probability.argmax(axis=0) == test.y])


def ladder(start: int, stop: int) -> Iterator[int]:
    """Sizes from `start` to at most `stop`: every one while they are small, then in growing steps."""
    size = start
    while size <= max(start, stop):
        yield size
        size = max(size + 1, round(size * 1.4)) if size >= 6 else size + 1
