"""A model's prior in NumPy: its density, and draws from it."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Coords, HasPrior, Parameters


def log_prior(model: HasPrior, parameters: Parameters) -> dict[str, float]:
    """Each variable's log prior density on the standardised scale, without any change of variables."""
    terms = model.prior_terms(parameters)
    return {name: term.log_density(parameters[name]) for name, term in terms if not isinstance(term, Derived)}


def penalty(model: Any, parameters: Parameters) -> float:
    """What EM adds to the log likelihood: the log prior, with weights in softmax coordinates.

    In their own coordinates, sparse Dirichlet weights have a density without a maximum.
    """
    if model.prior == "flat":
        return 0.0
    simplexes = (parameters[name] for name, variable in model.variables.items() if variable.is_simplex)
    return sum(log_prior(model, parameters).values()) + sum(float(np.log(each).sum()) for each in simplexes)


def draw_prior(model: HasPrior, coords: Coords, size: int, rng: np.random.Generator) -> Parameters:
    """Independent draws on the standardised scale."""
    shapes = {name: variable.shape(coords) for name, variable in model.variables.items()}
    draws = {name: np.empty((size, *shape)) for name, shape in shapes.items()}
    for draw in range(size):
        values: Parameters = {}
        for name, term in model.prior_terms(values):
            values[name] = draws[name][draw] = term.draw(shapes[name], rng)
    return draws


class Derived:
    """A variable that follows from the others, as a `pm.Deterministic` does."""

    def __init__(self, value: Floats) -> None:
        self.value = value

    def log_density(self, value: Floats) -> float:
        return 0.0

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self.value
