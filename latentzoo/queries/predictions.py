"""From draws of class probabilities to tables, decisions and class shares. `Classifier` describes each."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from latentzoo.arguments import check_choice, check_positive, interval_levels, read_seed
from latentzoo.arrays import Floats, Seed, evenly_spaced, row_quantiles, summarise
from latentzoo.errors import InputError
from latentzoo.fitting.fit import BLOCK_NUMBERS, Fit
from latentzoo.inference.protocol import Scores
from latentzoo.inference.results import row_names
from latentzoo.memory import require_memory
from latentzoo.predictive import decisions, tabulation
from latentzoo.predictive.typicality import NOVEL_BELOW
from latentzoo.queries.estimate import Estimate

AVERAGES = ("probability", "density")


def probabilities(fit: Fit, X: Any, class_prior: Any, average: str) -> tuple[Floats, pd.Index]:
    """(row, class), and the rows' names."""
    check_choice("average", average, AVERAGES)
    rows, index = fit.encode(X)
    return np.concatenate(
        fit.map_scores(rows, lambda scores: _average(scores, average).T, class_prior)
    ), index


def utility(fit: Fit, probability: Floats, loss: Any) -> Floats:
    """What the best class has most of."""
    return probability if loss is None else -probability @ decisions.read_loss(loss, fit.classes)


def draws(fit: Fit, X: Any, class_prior: Any = None) -> xr.DataArray:
    """With dims (chain, draw, obs, label)."""
    (rows, index), (n_chains, n_draws) = fit.encode(X), fit.shape
    require_memory(
        16.0 * fit.n_draws * len(rows) * len(fit.classes),
        f"predict_draws on {len(rows):,} rows",
        "Pass fewer rows, or use predict_table, which works in blocks.",
    )
    blocks = fit.map_scores(rows, lambda scores: scores.probability.transpose(0, 2, 1), class_prior)
    names = row_names(index)
    coords = {"chain": np.arange(n_chains), "draw": np.arange(n_draws), "obs": names, "label": fit.classes}
    values = np.concatenate(blocks, axis=1).reshape(n_chains, n_draws, len(rows), -1)
    return xr.DataArray(values, coords, list(coords), name="probability")


def table(
    fit: Fit,
    X: Any,
    ci_prob: float = 0.9,
    *,
    class_prior: Any = None,
    loss: Any = None,
    average: str = "probability",
    novel_below: float = NOVEL_BELOW,
    intervals: str = "label",
) -> pd.DataFrame:
    """One row of results for each row of `X`."""
    levels, names = interval_levels(ci_prob), tabulation.class_columns(fit.classes, intervals)

    def summarise(scores: Scores) -> Floats:
        mean = _average(scores, average).T
        ranking = np.argsort(-utility(fit, mean, loss), axis=1, kind="stable")
        spread = np.full((len(mean), 3), np.nan)
        ends = np.full((len(mean), 2 * len(fit.classes) * (intervals == "all")), np.nan)
        if len(scores.probability) > 1:
            if ends.size:
                ends = row_quantiles(scores.probability.T, levels).reshape(ends.shape)
            label = slice(None), ranking[:, 0], np.arange(len(mean))
            chosen, worth = scores.probability[label], utility(fit, scores.probability.mT, loss).mT
            spread[:, :2] = row_quantiles(chosen.T, levels)
            spread[:, 2] = ((chosen if loss is None else worth[label]) == worth.max(axis=1)).mean(axis=0)
        return np.hstack([ranking[:, :2], spread, mean, ends])

    rows, index = fit.encode(X)
    summary = np.concatenate(fit.map_scores(rows, summarise, class_prior))
    label, runner_up = summary[:, :2].T.astype(int)
    typicality = fit.typicality_of(X, rows)
    columns = {
        "label": fit.classes[label],
        "probability": summary[np.arange(len(rows)), 5 + label],
        "lower": summary[:, 2],
        "upper": summary[:, 3],
        "agreement": summary[:, 4],
        "runner_up": fit.classes[runner_up],
        "typicality": typicality,
        "novel": typicality < novel_below,
    }
    table = pd.DataFrame(columns | dict(zip(names, summary[:, 5:].T, strict=True)), index=index)
    if intervals == "all":
        tabulation.notice_skew(table, fit.classes)
    return table


def decide(
    fit: Fit, X: Any, loss: Any, abstain_cost: float | None, class_prior: Any, average: str
) -> pd.DataFrame:
    """The Bayes decision for each row."""
    if abstain_cost is not None:
        check_positive("abstain_cost", abstain_cost, zero=True)
    probability, index = probabilities(fit, X, class_prior, average)
    risk = probability @ decisions.read_loss(loss, fit.classes)
    label, expected = fit.classes[risk.argmin(axis=1)], risk.min(axis=1)
    abstain = expected > (np.inf if abstain_cost is None else abstain_cost)
    decision = pd.Series(np.where(abstain, None, label.astype(object)), index, dtype=object)  # type: ignore[call-overload]
    return decision.to_frame("decision").assign(abstain=abstain, label=label, expected_loss=expected)


def class_shares(fit: Fit, X: Any, ci_prob: float, random_state: Seed) -> pd.DataFrame:
    """Those of the population that the rows came from."""
    levels, rng, rows = interval_levels(ci_prob), read_seed(random_state), fit.encode(X)[0]
    n_draws = int(np.clip(BLOCK_NUMBERS // (4 * len(rows) * len(fit.classes)), 8, 200))
    require_memory(
        40.0 * n_draws * len(rows) * len(fit.classes),
        f"estimate_class_shares on {len(rows):,} rows",
        "Pass a random sample of the rows.",
    )
    chosen = evenly_spaced(fit.n_draws, n_draws)
    likelihood = np.concatenate(fit.map_scores(rows, lambda s: s.probability[chosen], "uniform"), axis=2)
    likelihood = np.repeat(likelihood, max(1, min(n_draws, 20) // len(chosen)), axis=0)
    shares = decisions.sample_class_shares(likelihood, rng)
    lower, upper = np.quantile(shares, levels, axis=0)
    index = pd.Index(fit.classes, name="label")
    return pd.DataFrame({"share": shares.mean(axis=0), "lower": lower, "upper": upper}, index)


def _average(scores: Scores, average: str) -> Floats:
    """(class, row)."""
    if average == "probability":
        return np.asarray(scores.probability.mean(axis=0))
    if scores.log_density is None:
        raise InputError('This model has no density for the features to average. Use average="probability".')
    return np.asarray(np.einsum("sn,skn->kn", softmax(scores.log_density, axis=0), scores.probability))


def at_least(fit: Fit, X: Any, ci_prob: float) -> Estimate:
    """See `OrdinalClassifier.predict_at_least`."""
    levels, (rows, index) = interval_levels(ci_prob), fit.encode(X)
    blocks = fit.map_scores(
        rows, lambda s: summarise(s.probability[:, :0:-1].cumsum(axis=1)[:, ::-1], levels)
    )
    return Estimate(
        *(pd.DataFrame(part.T, index, fit.classes[1:]) for part in np.concatenate(blocks, axis=2))
    )
