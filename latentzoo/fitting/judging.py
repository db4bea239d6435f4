"""The verdict on a model's draws. Judging them changes nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.fitting.fit import by_block
from latentzoo.fitting.setup import Setup
from latentzoo.inference import diagnostics
from latentzoo.inference.advice import Advice
from latentzoo.inference.protocol import Posterior
from latentzoo.tables.rows import Rows, spread_over_classes

_KEPT_LOG_LIKELIHOODS = 2_000_000
_WATCHED_CLASSES = 8
_UNSEEN_ROWS = 240


class Judged(NamedTuple):
    """The draws with their log density, the verdict, and a small table's log likelihoods (draw, row)."""

    posterior: Posterior
    diagnosis: diagnostics.Diagnosis
    pointwise: Floats | None = None


def judge(setup: Setup, posterior: Posterior, rows: Rows, advice: Advice | None = None) -> Judged:
    """By the class probabilities of some of the training rows, and by their log density."""
    if posterior.size == 1:
        n_passes = len(posterior.history) and posterior.learning_passes + len(posterior.history)
        return Judged(posterior, diagnostics.diagnose_em(n_passes, posterior.stopped_early))
    if setup.schema.is_part and (unchecked := diagnostics.too_short(posterior.size // posterior.chains)):
        return Judged(posterior, unchecked)
    watched = spread_over_classes(rows.y, diagnostics.MONITORED_ROWS)
    whole = len(rows) == setup.schema.n_rows and posterior.size * len(rows) <= _KEPT_LOG_LIKELIHOODS
    if rows.layout.has_probit:  # each row costs many times more
        watched, whole = spread_over_classes(rows.y, diagnostics.MONITORED_ROWS // 6), False
    if not whole:
        rows, watched = rows.take(watched), np.arange(len(watched))
    predictor, blocks = setup.predictor_from(posterior.draws), (posterior.size, setup.spec.n_jobs)

    def watch(block: Rows) -> tuple[Floats, Floats]:
        scores = predictor(block)
        joint = setup.log_likelihoods(posterior.draws, scores, block)[0]
        return joint, _likeliest(scores.probability[..., block.weight > 0])

    marked = replace(rows, weight=np.isin(np.arange(len(rows)), watched).astype(float))
    parts = zip(*by_block(marked, watch, *blocks), strict=True)
    joint, probability = (np.concatenate(each, axis=-1) for each in parts)
    unseen = None
    if setup.models_features and setup.model.has_modes:
        # Each run has fitted the training rows closely, but knows nothing of rows simulated by another.
        mixture = setup.model.mixture(posterior.thinned(_UNSEEN_ROWS // 4))
        makers = np.arange(min(2 * len(watched), _UNSEEN_ROWS)) % mixture.n_draws
        new = mixture.simulate(makers, np.random.default_rng(0))
        unseen = np.dstack(by_block(new, lambda block: _likeliest(predictor(block).probability), *blocks))
    log_density, divergences = joint @ rows.weight, int(np.sum(posterior.sample_stats.get("diverging", 0)))
    diagnosis = diagnostics.diagnose_draws(
        probability, log_density, posterior.chains, divergences, runs=posterior.runs, unseen=unseen,
        advice=advice,
    )  # fmt: skip
    posterior = replace(posterior, sample_stats=posterior.sample_stats | {"log_density": log_density})
    # ArviZ would count each row of a weighted table once.
    return Judged(posterior, diagnosis, joint if whole and not setup.schema.is_weighted else None)


def _likeliest(probability: Floats) -> Floats:
    """(draw, class, row), with only each row's likeliest classes if there are many."""
    if probability.shape[1] <= _WATCHED_CLASSES:
        return probability
    best = np.argsort(-probability.mean(axis=0), axis=0)[:_WATCHED_CLASSES]
    return probability[:, best, np.arange(best.shape[1])]
