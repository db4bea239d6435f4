"""Moving rows between collapsed components: one at a time, and by splitting and merging whole components."""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Ints
from latentzoo.compiling import compiled, inner, lean
from latentzoo.numerics.linalg import accept, assign, choose, normalise
from latentzoo.numerics.mixtures.collapsed import Collapsed, Mixing, change, collapse, weigh
from latentzoo.numerics.mixtures.conjugate import Block, BlockPrior, draw_block
from latentzoo.numerics.mixtures.pairing import trade_groups
from latentzoo.numerics.row_pass import Latents, Statistics, tally


@compiled
def collapsed_sweeps(
    block: Block,
    prior: BlockPrior,
    mixing: Mixing,
    latents: Latents,
    n_regroupings: int,
    n_sweeps: int,
    rng: Generator,
) -> Statistics:
    """Reallocate the rows and redraw the block, in turn. Gives the statistics of the last allocation."""
    weight, n_classes, n_levels = np.ones(len(latents.label)), len(mixing.slots), len(mixing.level_prior)
    stats = tally(latents, weight, n_classes, len(block.mean), len(block.precision), n_levels)
    for sweep in range(n_sweeps):
        if prior.parent[mixing.choices[0, 0]] != prior.parent[mixing.choices[0, -1]]:
            trade_groups(block, stats, prior, mixing, latents, 2 * n_regroupings, rng)
            stats = tally(latents, weight, n_classes, len(block.mean), len(block.precision), n_levels)
        state = collapse(block, stats, prior, mixing, latents)
        _scan(state, mixing, latents, rng)
        backup = _copy(state)
        for _ in range(n_regroupings):
            _regroup(state, backup, mixing, latents, rng)
        stats = tally(latents, weight, n_classes, len(block.mean), len(block.precision), n_levels)
        draw_block(block, stats, prior, np.int64(1), sweep == n_sweeps - 1, rng)  # type: ignore[arg-type]
    return stats


@inner
def _scan(state: Collapsed, mixing: Mixing, latents: Latents, rng: Generator) -> None:
    """Draw each row's component given all the other rows."""
    candidates, chances = np.empty(mixing.choices.shape[1], np.int64), np.empty(mixing.choices.shape[1])
    label, n, log_spares = -1, 0, 0.0
    for i in range(len(latents.label)):
        if latents.label[i] != label:
            label = latents.label[i]
            n, log_spares = _list_candidates(
                state, mixing.choices[label][: mixing.slots[label]], candidates, rng
            )
        own = latents.component[i]
        weigh(state, latents, i, own, candidates, n, chances)
        chances[n - 1] += log_spares
        normalise(chances[:n])
        chosen = latents.component[i] = candidates[choose(chances[:n], rng)]
        if chosen != own:
            change(state, latents, i, chosen, 1)
            change(state, latents, i, own, -1)
            if state.members[own] == 0 or state.members[chosen] == 1:
                label = -1


@lean
def _list_candidates(state: Collapsed, choices: Ints, out: Ints, rng: Generator) -> tuple[int, float]:
    """List the components to weigh. Gives their number, and the log of how many the last one stands for.

    Empty components with one parent are alike, so one of them, taken at random, is weighed for all.
    """
    n, spare, n_spares = 0, -1, 0
    for c in choices:
        if state.members[c] > 0 or (n_spares and state.parent[c] != state.parent[spare]):
            out[n] = c
            n += 1
        else:
            n_spares += 1
            spare = c if rng.random() * n_spares < 1 else spare
    if n_spares:
        out[n] = spare
    return n + (n_spares > 0), math.log(max(n_spares, 1))


@inner
def _regroup(state: Collapsed, backup: Collapsed, mixing: Mixing, latents: Latents, rng: Generator) -> None:
    """Split a component, merge two, or deal two afresh: a Metropolis step (Dahl and Newcomb 2022).

    Two rows taken at random anchor the move. The others are dealt in random order, each given those before
    it. A dealing's posterior, over its chance of being proposed, is then the product of the rows' total
    weights.
    """
    n_rows, component = len(latents.label), latents.component
    i = int(rng.random() * n_rows)
    label, j = latents.label[i], int(rng.random() * n_rows)
    shares = mixing.choices[0, 0] == mixing.choices[-1, 0]
    if not shares or rng.random() < 0.5:
        while latents.label[j] != label:
            j = int(rng.random() * n_rows)
    if i == j:
        return
    n_empty, pair = 0, np.array([component[i], component[j]])
    before = 1 if pair[0] == pair[1] else 2
    for c in mixing.choices[label][: mixing.slots[label]]:
        if state.members[c] == 0:
            n_empty += 1
            if before == 1 and rng.random() * n_empty < 1:
                pair[1] = c
    if before == 1 and n_empty == 0:
        return
    after = 2 if before == 1 or rng.random() < 0.5 else 1
    log_ratio = 0.0
    if before != after:  # a split picks among the empty components, and a merge is proposed half of the time
        log_ratio = math.log(n_empty / 2) if before == 1 else -math.log((n_empty + 1) / 2)
    members, size = np.empty(n_rows, np.int64), 2
    members[0], members[1] = i, j
    for row in range(n_rows):
        if (component[row] == pair[0] or component[row] == pair[1]) and row != i and row != j:
            slot = 2 + int(rng.random() * (size - 1))
            members[size] = members[slot]
            members[slot] = row
            size += 1
    for c in pair:
        _copy_component(state, backup, c)
    chances, proposal = np.empty(2), np.empty(size, np.int64)
    for n in range(size - 1, -1, -1):  # undo the present dealing, to weigh it
        candidates, own = _open_to(n, pair, before), component[members[n]]
        weigh(state, latents, members[n], own, candidates, len(candidates), chances)
        log_ratio -= normalise(chances[: len(candidates)])
        change(state, latents, members[n], own, -1)
    for n in range(size):
        candidates = _open_to(n, pair, after)
        weigh(state, latents, members[n], np.int64(-1), candidates, len(candidates), chances)  # type: ignore[arg-type]
        log_ratio += normalise(chances[: len(candidates)])
        proposal[n] = candidates[choose(chances[: len(candidates)], rng)]
        change(state, latents, members[n], proposal[n], 1)
    if accept(log_ratio, rng):
        for n in range(size):
            component[members[n]] = proposal[n]
    else:
        for c in pair:
            _copy_component(backup, state, c)


@inner
def _open_to(n: int, pair: Ints, parts: int) -> Ints:
    """Where the n-th row may go. Of two parts, the first two rows each hold one."""
    return pair[n : n + 1] if n < parts else pair[:parts]


@inner
def _copy(old: Collapsed) -> Collapsed:
    return Collapsed(
        old.weight.copy(), old.confidence.copy(), old.mean.copy(), old.inverse.copy(), old.rows.copy(),
        old.log_det.copy(), old.members.copy(), old.parent, old.dof, old.gamma_terms, old.work,
        old.level_weight.copy(), old.table_weight.copy(), old.logs,
    )  # fmt: skip


@inner
def _copy_component(source: Collapsed, target: Collapsed, c: int) -> None:
    b = c % len(source.inverse)
    for k in range(len(source.weight)):
        target.weight[k, c] = source.weight[k, c]
    target.confidence[c], target.members[c] = source.confidence[c], source.members[c]
    target.rows[b], target.log_det[b] = source.rows[b], source.log_det[b]
    assign(target.mean[c], source.mean[c])
    assign(target.inverse[b], source.inverse[b])
    assign(target.level_weight[c], source.level_weight[c])
    assign(target.table_weight[c], source.table_weight[c])
