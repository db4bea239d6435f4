"""Moving rows between components with the weights, means, precisions and tables integrated out.

In many dimensions a component fits its own rows so well that none would ever leave it. Judging each row by
the other rows alone frees them, and reallocating whole components can split one or merge two.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inlined, inner
from latentzoo.numerics.linalg import (
    accept,
    add_matrix,
    assign,
    choose,
    gram,
    invert_lower,
    log_det,
    normalise,
)
from latentzoo.numerics.mixtures.conjugate import (
    Block,
    BlockPrior,
    component_prior,
    conjugate_update,
    draw_block,
    posterior_factors,
)
from latentzoo.numerics.row_pass import Latents, Statistics, tally


class _Collapsed(NamedTuple):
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
def _weigh(state: _Collapsed, latents: Latents, i: int, own: int, candidates: Ints, out: Floats) -> None:
    """The log predictive weight of row i under each candidate. `own` still holds the row, unless it is -1."""
    weight, confidence, mean, inverse, rows, log_dets, members, parent, prior_dof, gamma_terms, work = state[
        :11
    ]
    x, scale, label = latents.x, latents.scale[i], latents.label[i]
    n_features, tied = x.shape[1], len(inverse) == 1
    removal, left, log_left = 0.0, 1.0, 0.0  # left: the determinant without the row, over that with it
    if own >= 0:
        removal = scale * confidence[own] / (confidence[own] - scale)
        left = max(1 - removal * _distance(mean, inverse, own, 0 if tied else own, x, i, work, 2), 1e-14)
        log_left = math.log(left)
    spare = -1  # empty components with one parent are alike, so the first is weighed for all
    for a in range(len(candidates)):
        c = candidates[a]
        if members[c] == 0:
            if spare >= 0 and parent[c] == parent[candidates[spare]]:
                out[a] = out[spare]
                continue
            spare = a
        b, without = 0 if tied else c, own >= 0 and (tied or c == own)
        others, n_rows = confidence[c] - scale * (c == own), rows[b] - without
        reach, half = scale * others / (others + scale), (prior_dof + n_rows + 1) / 2
        growth = -log_left
        if c != own:
            distance = _distance(mean, inverse, c, b, x, i, work, 1)
            if without:
                overlap = 0.0
                for j in range(n_features):
                    overlap += work[0, j] * work[2, j]
                distance += removal * overlap**2 / left
            growth = math.log(1 + reach * distance)
        if math.isnan(gamma_terms[n_rows]):
            gamma_terms[n_rows] = math.lgamma(half) - math.lgamma(half - n_features / 2)
        out[a] = (
            math.log(weight[label, c] - (c == own))
            + gamma_terms[n_rows]
            + (n_features * math.log(reach) - log_dets[b] - without * log_left) / 2
            - half * growth
        )
    if latents.positions.shape[1]:
        for a in range(len(candidates)):
            c = candidates[a]
            out[a] += _log_levels(state.level_weight, state.table_weight, latents.positions, i, c, c == own)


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
def _change(state: _Collapsed, latents: Latents, i: int, c: int, sign: int) -> None:
    """Add row i to component c, or with a sign of -1 take it out."""
    weight, confidence, mean, inverse, rows, log_dets, members, _, _, _, work, levels, tables = state
    n_features, scale, b = mean.shape[1], sign * latents.scale[i], c % len(inverse)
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


@compiled
def collapsed_sweeps(
    block: Block,
    prior: BlockPrior,
    concentration: Floats,
    choices: Ints,
    slots: Ints,
    latents: Latents,
    level_prior: Floats,
    starts: Ints,
    n_regroupings: int,
    n_sweeps: int,
    rng: Generator,
) -> Statistics:
    """Reallocate the rows and redraw the block, in turn. Gives the statistics of the last allocation.

    `level_prior` has the Dirichlet weights of the tables, which begin at `starts`.
    """
    weight, n_components, n_scales = np.ones(len(latents.label)), len(block.mean), len(block.precision)
    stats = tally(latents, weight, len(slots), n_components, n_scales, len(level_prior))
    for _ in range(n_sweeps):
        _reallocate(
            block,
            stats,
            prior,
            concentration,
            choices,
            slots,
            latents,
            level_prior,
            starts,
            n_regroupings,
            rng,
        )
        stats = tally(latents, weight, len(slots), n_components, n_scales, len(level_prior))
        draw_block(block, stats, prior, np.int64(1), rng)  # type: ignore[arg-type]
    return stats


@inner
def _reallocate(
    block: Block,
    stats: Statistics,
    prior: BlockPrior,
    concentration: Floats,
    choices: Ints,
    slots: Ints,
    latents: Latents,
    level_prior: Floats,
    starts: Ints,
    n_regroupings: int,
    rng: Generator,
) -> None:
    """One collapsed Gibbs scan over the rows, then some attempts to regroup whole components.

    Class k may use the components `choices[k, :slots[k]]`.
    """
    n_features, n_scales = block.mean.shape[1], len(block.precision)
    update = conjugate_update(stats, block.centre, prior.parent, block.shrinkage[0])
    dof, scatter = component_prior(block, prior)
    inverse, weight = posterior_factors(scatter, update), stats.counts.copy()
    rows, log_dets = np.empty(n_scales, np.int64), np.empty(n_scales)
    for b in range(n_scales):
        rows[b], log_dets[b] = round(update.rows[b]), log_det(inverse[b])
        assign(inverse[b], gram(invert_lower(inverse[b])))
    add_matrix(weight, 1.0, concentration)
    gamma_terms, work = np.full(len(latents.label) + 1, np.nan), np.empty((3, n_features))
    members = np.zeros(len(block.mean), np.int64)
    for c in latents.component:
        members[c] += 1
    level_weight, table_weight = stats.levels.copy(), np.zeros((len(members), len(starts) - 1))
    for c in range(len(members)):
        for j in range(len(starts) - 1):
            for level in range(starts[j], starts[j + 1]):
                level_weight[c, level] += level_prior[level]
                table_weight[c, j] += level_weight[c, level]
    state = _Collapsed(
        weight, update.confidence, update.mean, inverse, rows, log_dets, members, prior.parent, dof,
        gamma_terms, work, level_weight, table_weight,
    )  # fmt: skip

    scratch = np.empty(choices.shape[1])
    for i in range(len(latents.label)):
        label, own = latents.label[i], latents.component[i]
        candidates, chances = choices[label][: slots[label]], scratch[: slots[label]]
        _weigh(state, latents, i, own, candidates, chances)
        normalise(chances)
        chosen = latents.component[i] = candidates[choose(chances, rng)]
        if chosen != own:
            _change(state, latents, i, chosen, 1)
            _change(state, latents, i, own, -1)
    for _ in range(n_regroupings):
        label = int(rng.random() * len(slots))
        candidates = choices[label][: slots[label]].copy()
        _shuffle(candidates, rng)
        state = _regroup(state, latents, candidates[: 2 if rng.random() < 0.7 else 3], rng)


@inner
def _shuffle(items: Ints, rng: Generator) -> None:
    for i in range(len(items) - 1, 0, -1):
        j = int(rng.random() * (i + 1))
        items[i], items[j] = items[j], items[i]


@inner
def _regroup(old: _Collapsed, latents: Latents, candidates: Ints, rng: Generator) -> _Collapsed:
    """Empty a few components, and deal their rows out again one by one, each by its predictive weights.

    The Metropolis ratio is that of the products of the weights' sums along the new path and the old one.
    """
    members, count = np.empty(len(latents.label), np.int64), 0
    for i in range(len(latents.label)):
        for c in candidates:
            if latents.component[i] == c:
                members[count] = i
                count += 1
    if count == 0:
        return old
    _shuffle(members[:count], rng)
    new = _Collapsed(
        old.weight.copy(), old.confidence.copy(), old.mean.copy(), old.inverse.copy(), old.rows.copy(),
        old.log_det.copy(), old.members.copy(), old.parent, old.dof, old.gamma_terms, old.work,
        old.level_weight.copy(), old.table_weight.copy(),
    )  # fmt: skip
    chances, proposal, log_ratio = np.empty(len(candidates)), np.empty(count, np.int64), 0.0
    for n in range(count - 1, -1, -1):
        own = latents.component[members[n]]
        _weigh(new, latents, members[n], own, candidates, chances)
        log_ratio -= normalise(chances)
        _change(new, latents, members[n], own, -1)
    for n in range(count):
        _weigh(new, latents, members[n], np.int64(-1), candidates, chances)  # type: ignore[arg-type]
        log_ratio += normalise(chances)
        proposal[n] = candidates[choose(chances, rng)]
        _change(new, latents, members[n], proposal[n], 1)
    if not accept(log_ratio, rng):
        return old
    for n in range(count):
        latents.component[members[n]] = proposal[n]
    return new
