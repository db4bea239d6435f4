"""The components with their weights, means, precisions and tables integrated out.

In many dimensions a component fits its own rows so well that none would ever leave it. Judging each row by
the other rows alone frees them.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import inlined, inner
from latentzoo.numerics.linalg import add_matrix, assign, cholesky, gram, invert_lower, log_det
from latentzoo.numerics.mixtures.conjugate import Block, BlockPrior, component_prior, conjugate_update
from latentzoo.numerics.row_pass import Latents, Statistics


class Mixing(NamedTuple):
    """How the classes use the components, and the prior of the tables."""

    concentration: Floats  # (class, component): the Dirichlet prior of the weights
    choices: Ints  # (class, slot): class k may use the components choices[k, :slots[k]]
    slots: Ints
    level_prior: Floats  # (level): the Dirichlet weights of the tables
    starts: Ints  # where each table's levels begin


class Collapsed(NamedTuple):
    """Each component's normal-Wishart posterior, kept current by rank-one updates."""

    weight: Floats  # (class, component): count plus concentration
    confidence: Floats
    mean: Floats
    inverse: Floats  # of the inverse scale, one for each precision matrix
    rows: Ints  # behind each of those
    log_det: Floats  # of each inverse scale
    members: Ints  # of each component
    parent: Ints
    dof: float  # of the prior
    gamma_terms: Floats  # the predictive's gamma functions, by number of rows; NaN until first needed
    work: Floats  # three vectors of scratch space
    level_weight: Floats  # (component, level): count plus concentration
    table_weight: Floats  # (component, table): their sum
    logs: Floats  # (component, 4): two numbers, each followed by its logarithm


@inlined
def _distance(
    mean: Floats, inverse: Floats, c: int, b: int, x: Floats, i: int, work: Floats, slot: int
) -> float:
    """Leaves the gap from the mean in work[0], and the inverse times that gap in work[slot]."""
    n_features = x.shape[1]
    for j in range(n_features):
        work[0, j] = x[i, j] - mean[c, j]
    total = 0.0
    for pair in range((n_features + 1) // 2):  # two rows at a time, which halves the loops' overhead
        first, second = 2 * pair, min(2 * pair + 1, n_features - 1)
        first_pull = second_pull = 0.0
        for k in range(n_features):
            first_pull += inverse[b, first, k] * work[0, k]
            second_pull += inverse[b, second, k] * work[0, k]
        work[slot, first], work[slot, second] = first_pull, second_pull
    for j in range(n_features):
        total += work[slot, j] * work[0, j]
    return total


@inlined
def weigh(
    state: Collapsed, latents: Latents, i: int, own: int, candidates: Ints, n: int, out: Floats
) -> None:
    """Row i's log predictive weight under the first n candidates. `own` holds the row, unless it is -1."""
    x, label, work = latents.x, latents.label[i], state.work
    n_features, tied, scale = x.shape[1], len(state.inverse) == 1, latents.scale[i]
    removal, left, log_left = 0.0, 1.0, 0.0  # left: the determinant without the row, over that with it
    if own >= 0:
        removal = scale * state.confidence[own] / (state.confidence[own] - scale)
        distance = _distance(state.mean, state.inverse, own, 0 if tied else own, x, i, work, 2)
        left = max(1 - removal * distance, 1e-14)
        log_left = math.log(left)
    for a in range(n):
        c = candidates[a]
        b, without = 0 if tied else c, own >= 0 and (tied or c == own)
        others, n_rows = state.confidence[c] - scale * (c == own), state.rows[b] - without
        reach, half = scale * others / (others + scale), (state.dof + n_rows + 1) / 2
        growth = -log_left
        if c != own:
            distance = _distance(state.mean, state.inverse, c, b, x, i, work, 1)
            if without:
                overlap = 0.0
                for j in range(n_features):
                    overlap += work[0, j] * work[2, j]
                distance += removal * overlap**2 / left
            growth = math.log(1 + reach * distance)
        if math.isnan(state.gamma_terms[n_rows]):
            state.gamma_terms[n_rows] = math.lgamma(half) - math.lgamma(half - n_features / 2)
        out[a] = (
            _log(state.weight[label, c] - (c == own), state.logs, c, 0)
            + state.gamma_terms[n_rows]
            + (n_features * _log(reach, state.logs, c, 2) - state.log_det[b] - without * log_left) / 2
            - half * growth
        )
    if latents.positions.shape[1]:
        for a in range(n):
            c = candidates[a]
            out[a] += _log_levels(state.level_weight, state.table_weight, latents.positions, i, c, c == own)


@inlined
def _log(value: float, logs: Floats, c: int, slot: int) -> float:
    """From one row to the next, most components ask for the same logarithms."""
    if value != logs[c, slot]:
        logs[c, slot], logs[c, slot + 1] = value, math.log(value)
    return float(logs[c, slot + 1])


@inlined
def _log_levels(
    level_weight: Floats, table_weight: Floats, positions: Ints, i: int, c: int, held: bool
) -> float:
    """The log predictive probability of row i's levels in component c, judged by its other rows."""
    total, above, below = 0.0, 1.0, 1.0
    for j in range(positions.shape[1]):
        if positions[i, j] >= 0:
            above *= max(level_weight[c, positions[i, j]] - held, 1e-14)
            below *= max(table_weight[c, j] - held, 1e-14)
            if not 1e-200 < above < 1e200 or not 1e-200 < below < 1e200:  # logarithms are dear
                total, above, below = total + math.log(above) - math.log(below), 1.0, 1.0
    return total + math.log(max(above / below, 1e-300))


@inlined
def change(state: Collapsed, latents: Latents, i: int, c: int, sign: int) -> None:
    """Add row i to component c, or with a sign of -1 take it out."""
    weight, confidence, mean, inverse, rows, log_dets, members, _, _, _, work, levels, tables, _ = state
    n_features, scale, b = mean.shape[1], sign * latents.scale[i], 0 if len(inverse) == 1 else c
    reach = scale * confidence[c] / (confidence[c] + scale)
    growth = max(1 + reach * _distance(mean, inverse, c, b, latents.x, i, work, 1), 1e-14)
    weight[latents.label[i], c] += sign
    confidence[c] += scale
    step, shrink = scale / confidence[c], reach / growth
    for j in range(n_features):
        mean[c, j] += step * work[0, j]
        factor = shrink * work[1, j]
        for k in range(n_features):
            inverse[b, j, k] -= factor * work[1, k]
    rows[b] += sign
    members[c] += sign
    log_dets[b] += math.log(growth)
    for j in range(latents.positions.shape[1]):
        if latents.positions[i, j] >= 0:
            levels[c, latents.positions[i, j]] += sign
            tables[c, j] += sign


@inner
def collapse(
    block: Block, stats: Statistics, prior: BlockPrior, mixing: Mixing, latents: Latents
) -> Collapsed:
    """The state for this allocation, which `stats` sums up."""
    n_features, n_scales, starts = block.mean.shape[1], len(block.precision), mixing.starts
    update = conjugate_update(stats, block.centre, prior.parent, block.shrinkage[0])
    dof, scatter = component_prior(block, prior)
    weight, members = mixing.concentration.copy(), np.zeros(len(block.mean), np.int64)
    rows, log_dets = np.zeros(n_scales, np.int64), np.empty(n_scales)
    for i in range(len(latents.label)):
        c = latents.component[i]
        weight[latents.label[i], c] += 1
        members[c] += 1
        rows[c % n_scales] += 1
    inverse, spare = update.scatter, -1
    for b in range(n_scales):
        if rows[b] == 0 and spare >= 0:
            assign(inverse[b], inverse[spare])
            log_dets[b] = log_dets[spare]
            continue
        spare = b if rows[b] == 0 else spare
        add_matrix(inverse[b], 1.0, scatter)
        factor = cholesky(inverse[b])
        log_dets[b] = log_det(factor)
        assign(inverse[b], gram(invert_lower(factor)))
    level_weight, table_weight = stats.levels.copy(), np.zeros((len(members), len(starts) - 1))
    for c in range(len(members)):
        for j in range(len(starts) - 1):
            for level in range(starts[j], starts[j + 1]):
                level_weight[c, level] += mixing.level_prior[level]
                table_weight[c, j] += level_weight[c, level]
    gamma_terms, work = np.full(len(latents.label) + 1, np.nan), np.empty((3, n_features))
    return Collapsed(
        weight, update.confidence, update.mean, inverse, rows, log_dets, members, prior.parent, dof,
        gamma_terms, work, level_weight, table_weight, np.full((len(members), 4), np.nan),
    )  # fmt: skip
