"""Which empty cell of a row is most worth measuring. See `GenerativeClassifier.next_measurement`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Bools, Floats, Ints, evenly_spaced, shares, summarise
from latentzoo.errors import quietly
from latentzoo.fitting.fit import BLOCK_NUMBERS, by_block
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

_MOST_DRAWS, _MOST_POOL_DRAWS = 100, 32
_ASKED = evenly_spaced(N_INTERVALS, 7)  # the intervals of a number at which a pool predicts


def next_measurement(
    fit: ModelFit | PoolFit, X: Any, loss: Any, ci_prob: float, class_prior: Any
) -> Estimate:
    """The worth of each empty cell, draw by draw."""
    levels, schema = interval_levels(ci_prob), fit.schema
    costs = None if loss is None else read_loss(loss, fit.classes)
    prior = fit.spec.shares_among(fit.classes, class_prior)
    rows, index = fit.encode(X)
    with quietly():  # encoding has given the notices
        given = schema.select(X)
    # A level that training lacked is unknown to the model, but measuring it again would show the same.
    empty = np.isnan(given.values) & (True if given.unseen is None else ~given.unseen)

    pool = fit.thin(_MOST_POOL_DRAWS) if isinstance(fit, PoolFit) else None
    model = fit if pool is None else pool.generative
    assert isinstance(model, ModelFit)
    mixture = model.mixture(min(_MOST_DRAWS, affordable_draws(model.schema)))
    if pool is None:
        mixture = mixture if prior is None else mixture.with_class_prior(prior)

        def find(at: Ints) -> Iterator[Outcomes]:
            return outcomes(mixture, schema.coding, given.values[at], empty[at])
    else:
        predict = pool.predictor(prior)

        def probabilities(table: Rows) -> Floats:
            blocks = by_block(table, lambda block: predict(block).probability, pool.n_draws, 1)
            return np.concatenate(blocks, axis=2).transpose(2, 0, 1)

        def find(at: Ints) -> Iterator[Outcomes]:
            return _pooled(schema, probabilities, model.schema, mixture, rows.take(at), empty[at])

    # A cell that is there is worth nothing more. A pool's model of the features may lack some columns.
    result = np.where(empty, np.nan, np.zeros((3, 1, 1)))
    result[1:] += 0 if fit.n_draws > 1 else np.nan

    def fill(at: Ints) -> Floats:
        block = result[:, at]
        for found in find(at):
            checkpoint()
            block[:, found.rows, found.column] = summarise(worth(found.joint, costs).T, levels)
        return block

    width = max(N_INTERVALS, len(model.schema.axes), *(len(c.values) for c in model.schema.coding.columns))
    size = max(1, BLOCK_NUMBERS // (mixture.n_draws * max(mixture.split.shape[1:]) * width))
    lacking = np.flatnonzero(empty.any(axis=1))
    blocks = [lacking[start : start + size] for start in range(0, len(lacking), size)]
    for at, block in zip(blocks, parallel_map(fill, blocks, fit.spec.n_jobs), strict=True):
        result[:, at] = block
    return Estimate(*(pd.DataFrame(part, index, schema.features) for part in result))


def _pooled(
    schema: Schema,
    probabilities: Callable[[Rows], Floats],
    member: Schema,
    mixture: Mixture,
    rows: Rows,
    empty: Bools,
) -> Iterator[Outcomes]:
    """A pool's outcomes. The member says what each class would show, and the pool all that is of the class."""
    now = probabilities(rows)[..., pd.Index(schema.classes).get_indexer(pd.Index(member.classes))]
    paired = np.arange(now.shape[1]) * mixture.n_draws // now.shape[1]
    columns = pd.Index(schema.features).get_indexer(pd.Index(member.features))
    with quietly():
        cells = member.translate(rows.x, schema.features, _texts(schema))
    for own, at, values, joint in outcomes(mixture, member.coding, cells, empty[:, columns]):
        j, column = int(columns[own]), member.coding.columns[own]
        chances = shares(now[at, :, None] @ shares(joint[:, paired]))
        asked = np.arange(values.shape[1])
        asked = asked if column.has_levels else np.r_[_ASKED, asked[N_INTERVALS:]]
        variants = rows.take(at.repeat(len(asked)))
        alone = np.full(variants.x.shape, np.nan)
        alone[:, j] = values[:, asked].ravel()
        with quietly():  # the member may number the levels in its own way
            variants.x[:, j] = schema.translate(alone, schema.features, _texts(member))[:, j]
        after = probabilities(variants).reshape(len(at), len(asked), now.shape[1], -1)
        if not column.has_levels:
            between = _interpolated(after[:, : len(_ASKED)], column.bend(values[:, :N_INTERVALS]))
            after = np.concatenate([between, after[:, len(_ASKED) :]], axis=1)
        yield Outcomes(j, at, values, chances * after.transpose(0, 2, 3, 1))


def _interpolated(probability: Floats, x: Floats) -> Floats:
    """Probabilities (row, point, draw, class) at all of `x`, from those at `_ASKED`: linear in their logs."""
    left = np.searchsorted(_ASKED[1:-1], np.arange(N_INTERVALS), side="right")
    start, stop = x[:, _ASKED[left]], x[:, _ASKED[left + 1]]
    along = ((x - start) / np.where(stop > start, stop - start, 1))[..., None, None]
    return shares(probability[:, left] ** (1 - along) * probability[:, left + 1] ** along)


def _texts(schema: Schema) -> dict[str, Any]:
    return {name: column.text for name, column in schema.described.items() if column.text}
