"""Undoing label switching: matching each draw's components or factors to a common reference."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Parameters, Variable

_ROUNDS = 4


def match(signature: Floats, *, signed: bool = False, reference: Floats | None = None) -> tuple[Ints, Floats]:
    """The order, and if `signed` the signs, that bring each draw's items nearest to their average.

    `signature` is (draw, item, trait). Both results are (draw, item), and the signs apply after the order.
    The first `reference` is by default the last draw.
    """
    reference = signature[-1] if reference is None else reference
    for _ in range(_ROUNDS):
        similarity = reference @ signature.transpose(0, 2, 1)
        gains = np.abs(similarity) if signed else similarity
        order = np.array([linear_sum_assignment(gain, maximize=True)[1] for gain in gains])
        matched = np.take_along_axis(similarity, order[..., None], axis=2)[..., 0]
        sign = np.where(signed & (matched < 0), -1.0, 1.0)
        reference = (np.take_along_axis(signature, order[..., None], axis=1) * sign[..., None]).mean(axis=0)
    return order, sign


def reorder(draws: Parameters, variables: dict[str, Variable], dim: str, order: Ints) -> Parameters:
    """Every variable that has `dim`, with each draw put in its own `order` along it."""
    result = dict(draws)
    for name, variable in variables.items():
        if dim in variable.dims:
            shape = [len(order), *(-1 if other == dim else 1 for other in variable.dims)]
            result[name] = np.take_along_axis(draws[name], order.reshape(shape), 1 + variable.dims.index(dim))
    return result
