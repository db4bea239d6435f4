"""Which components of different classes share a centre, in the hierarchical mixture.

A centre sits among the components that it has, and so holds them. With the centres integrated out, two
components of a class can trade groups in one step.
"""

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import inner
from latentzoo.numerics.linalg import accept, assign, cholesky, dot, gaussian, log_det, solve_lower
from latentzoo.numerics.mixtures.collapsed import Mixing
from latentzoo.numerics.mixtures.conjugate import Block, BlockPrior, centre_conditional
from latentzoo.numerics.row_pass import Latents, Statistics


@inner
def trade_groups(
    block: Block,
    stats: Statistics,
    prior: BlockPrior,
    mixing: Mixing,
    latents: Latents,
    attempts: int,
    rng: Generator,
) -> None:
    """Renumber the rows' components, and redraw the centres. The means and precisions are left stale."""
    number, parent = np.arange(len(prior.parent)), prior.parent.copy()
    evidence = np.full(len(block.centre), np.nan)
    for _ in range(attempts):
        i = int(rng.random() * len(latents.label))
        c, label = latents.component[i], latents.label[i]
        d = mixing.choices[label, int(rng.random() * mixing.slots[label])]
        g, h = parent[c], parent[d]
        if g == h:
            continue
        for group in (g, h):
            if np.isnan(evidence[group]):
                evidence[group] = _log_evidence(block, stats, prior, parent, group)
        parent[c], parent[d] = h, g
        first, second = (
            _log_evidence(block, stats, prior, parent, g),
            _log_evidence(block, stats, prior, parent, h),
        )
        if accept(first + second - evidence[g] - evidence[h], rng):
            number[c], number[d], evidence[g], evidence[h] = number[d], number[c], first, second
        else:
            parent[c], parent[d] = g, h
    for g in range(len(block.centre)):
        precision, linear = centre_conditional(block, stats, prior, parent, g)
        assign(block.centre[g], gaussian(precision, linear, rng, np.bool_(True)))  # type: ignore[arg-type]
    for i in range(len(latents.label)):
        latents.component[i] = number[latents.component[i]]


@inner
def _log_evidence(block: Block, stats: Statistics, prior: BlockPrior, parent: Ints, group: int) -> float:
    """The part of the rows' log density, given the precisions, that depends on who shares this centre."""
    precision, linear = centre_conditional(block, stats, prior, parent, group)
    factor: Floats = cholesky(precision)
    solve_lower(factor, linear)
    return (dot(linear, linear) - log_det(factor)) / 2
