"""Which empty cell of a row is most worth measuring. See `GenerativeClassifier.next_measurement`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator
from scipy.special import softmax

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Bools, Floats, Ints, shares, summarise
from latentzoo.errors import quietly
from latentzoo.fitting.fit import BLOCK_NUMBERS
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.numerics.form import Mixture
from latentzoo.parallel import checkpoint, parallel_map
from latentzoo.predictive.decisions import read_loss
from latentzoo.predictive.imputation import affordable_draws
from latentzoo.predictive.measurement import N_INTERVALS, Outcomes, outcomes, worth
from latentzoo.queries.estimate import Estimate
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_POOL_DRAWS = 24
_FEWEST_POINTS = 5
_NEVER = 1e-12  # a floor under probabilities, lest a spline through their logs swing widely


def next_measurement(
    fit: ModelFit | PoolFit, X: Any, loss: Any, ci_prob: float, class_prior: Any
) -> Estimate:
    """The worth of each empty cell, summarised over the draws."""
    levels, schema = interval_levels(ci_prob), fit.schema
    costs = None if loss is None else read_loss(loss, fit.classes)
    prior = fit.spec.shares_among(fit.classes, class_prior)
    rows, index = fit.encode(X)
    with quietly():  # encoding has given the notices
        given = schema.select(X)
    # A level that training lacked is unknown to the model, but measuring it again would show the same.
    empty = np.isnan(given.values) & (True if given.unseen is None else ~given.unseen)
    # A cell that is there is worth nothing more. NaN stays where a pool has no model of the column.
    result = np.where(empty, np.nan, np.zeros((3, 1, 1)))
    result[1:] += 0 if fit.n_draws > 1 else np.nan

    if isinstance(fit, PoolFit):
        fit = fit.thin(_POOL_DRAWS)
    model = fit.generative if isinstance(fit, PoolFit) else fit
    mixture = model.mixture(affordable_draws(model.schema))
    if prior is not None and model is fit:
        mixture = mixture.with_class_prior(prior)

    def fill(at: Ints) -> Floats:
        block = result[:, at]
        if isinstance(fit, PoolFit):
            found = _pooled(fit, class_prior, mixture, rows.take(at), empty[at])
        else:
            mean, sd = schema.moments  # held as `rows_of` holds them, lest their squares overflow
            cells = given.values[at].clip(mean - schema.farthest * sd, mean + schema.farthest * sd)
            found = outcomes(mixture, schema.coding, cells, empty[at])
        for each in found:
            checkpoint()
            block[:, each.rows, each.column] = summarise(worth(each.joint, costs).T, levels)
        return block

    widths = [len(column.values) or N_INTERVALS for column in model.schema.coding.columns]
    per_row = mixture.n_draws * max(mixture.split.shape[1:]) * max(*widths, len(model.schema.axes))
    per_row = per_row if model is fit else max(per_row, sum(widths) * max(_POOL_DRAWS, rows.n_features))
    size = max(1, BLOCK_NUMBERS // per_row)
    # Rows with few cells are often alike, and then one stands for all.
    keys = np.c_[np.nan_to_num(given.values, nan=np.inf), empty]
    _, first, copy_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    lacking = first[empty[first].any(axis=1)]
    blocks = [lacking[start : start + size] for start in range(0, len(lacking), size)]
    for at, block in zip(blocks, parallel_map(fill, blocks, fit.spec.n_jobs), strict=True):
        result[:, at] = block
    estimate = Estimate(*(pd.DataFrame(part, index, schema.features) for part in result[:, first[copy_of]]))
    estimate.mean.attrs = {"measure": "information" if loss is None else "cost_saved", "ci_prob": ci_prob}
    return estimate


def _pooled(pool: PoolFit, prior: Any, mixture: Mixture, rows: Rows, empty: Bools) -> Iterator[Outcomes]:
    """A pool's outcomes. Its generative member says only what each class would show.

    A pool is slow to predict, so a number is tried at a few points, with a spline through the log odds.
    """

    def predict(table: Rows) -> Floats:
        return np.concatenate(pool.map_scores(table, lambda s: s.probability.transpose(2, 0, 1), prior))

    schema, member = pool.schema, pool.generative.schema
    now = predict(rows)[..., pd.Index(pool.classes).get_indexer(pd.Index(member.classes))]
    paired = np.arange(pool.n_draws) * mixture.n_draws // pool.n_draws
    columns = pd.Index(schema.features).get_indexer(pd.Index(member.features))
    # One column may set every class apart, and then each needs about two points.
    n_points = np.clip(2 * len(pool.classes) - 3, _FEWEST_POINTS, N_INTERVALS - 4)
    points = np.linspace(2, N_INTERVALS - 3, n_points).round().astype(int)
    cells, asked, found = _translated(rows.x, schema.features, schema, member), [], []
    for own, at, values, joint in outcomes(mixture, member.coding, cells, empty[:, columns]):
        kind = member.coding.columns[own]
        tried = values if kind.has_levels else np.c_[values[:, points], values[:, N_INTERVALS:]]
        asked.append((at.repeat(tried.shape[1]), np.full(tried.size, columns[own]), tried.ravel()))
        chances = shares(now[at, :, None] @ shares(joint[:, paired]))
        found.append((int(columns[own]), at, values, chances, kind))
    if not found:
        return

    # All the columns go at once, since each call has a fixed cost.
    row, column, value = map(np.concatenate, zip(*asked, strict=True))
    is_tried, variants = column[:, None] == np.arange(rows.n_features), rows.take(row)
    alone = np.where(is_tried, value[:, None], np.nan)
    variants.x[is_tried] = _translated(alone, schema.features, member, schema)[is_tried]
    predicted = predict(variants)
    for j, at, values, chances, kind in found:
        after = predicted[column == j].reshape(len(at), -1, *predicted.shape[1:]).transpose(0, 2, 3, 1)
        if not kind.has_levels:
            each = zip(kind.bend(values[:, :N_INTERVALS]), after[..., :n_points], strict=True)
            between = np.array([_interpolated(x, points, known) for x, known in each])
            after = np.concatenate([between, after[..., n_points:]], axis=3)
        yield Outcomes(j, at, values, after * chances)


def _interpolated(x: Floats, points: Ints, known: Floats) -> Floats:
    """Probabilities (draw, class, x), from those at some of the points, which may coincide."""
    knots, first = np.unique(x[points], return_index=True)
    if len(knots) == 1:
        return known[..., :1].repeat(len(x), axis=2)
    logs = np.log(np.maximum(known[..., first], _NEVER))
    spline = PchipInterpolator(knots, logs - logs.mean(axis=1, keepdims=True), axis=2)
    return np.asarray(softmax(spline(x.clip(knots[0], knots[-1])), axis=1))


def _translated(cells: Floats, names: list[str], old: Schema, new: Schema) -> Floats:
    """Cells of the columns `names`, as another schema numbers their levels."""
    with quietly():
        return new.translate(cells, names, {name: c.text for name, c in old.described.items() if c.text})
