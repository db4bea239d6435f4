"""Bayes' rule for a tile of draws and rows, in one pass while the tile is in the processor's cache."""

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.numerics.linalg import exp_below_zero

_LEAST = -600.0  # far below this, products leave the normal floating-point range and run many times slower


@compiled
def bayes_rule(
    distance: Floats,
    log_weight: Floats,
    split: Floats,
    pairs: Ints,
    first_draw: int,
    first_row: int,
    probability: Floats,
    top: Floats,
    total: Floats,
) -> None:
    """Fill one tile of `probability` (draw, class, row), and of the log density, `top + log(total)`.

    A component's log density is `log_weight - distance / 2`, each (draw, component, row or 1).
    `pairs` lists the (class, component) cells where `split` is not zero. `distance` is overwritten.
    """
    n_draws, n_components, n_rows = distance.shape
    rows = slice(first_row, first_row + n_rows)
    for s in range(n_draws):
        draw = first_draw + s
        largest, whole = top[draw][rows], total[draw][rows]
        for i in range(n_rows):
            largest[i], whole[i] = -np.inf, 0.0
        for c in range(n_components):
            own, weight = distance[s, c], log_weight[s, c]
            if len(weight) == 1:
                for i in range(n_rows):
                    own[i] = weight[0] - own[i] / 2
            else:
                for i in range(n_rows):
                    own[i] = weight[i] - own[i] / 2
            for i in range(n_rows):
                largest[i] = own[i] if own[i] > largest[i] else largest[i]
        for c in range(n_components):
            own = distance[s, c]
            for i in range(n_rows):
                own[i] = exp_below_zero(own[i] - largest[i], _LEAST)
        for k in range(probability.shape[1]):
            joint = probability[draw, k][rows]
            for i in range(n_rows):
                joint[i] = 0.0
        for pair in range(len(pairs)):
            k, c = pairs[pair, 0], pairs[pair, 1]
            share, own, joint = split[draw % len(split), k, c], distance[s, c], probability[draw, k][rows]
            for i in range(n_rows):
                joint[i] += share * own[i]
        for k in range(probability.shape[1]):
            joint = probability[draw, k][rows]
            for i in range(n_rows):
                whole[i] += joint[i]
        for k in range(probability.shape[1]):
            joint = probability[draw, k][rows]
            for i in range(n_rows):
                joint[i] /= whole[i]
