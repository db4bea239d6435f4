"""What the engines ask of a model, and what they give back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data

type Parameters = dict[str, Floats]
"""Arrays under the names of the PyMC model. As draws, they have one more axis in front."""


@dataclass(frozen=True)
class Variable:
    """One named parameter of a model."""

    dims: tuple[str, ...]
    power: int = 0
    """The power of a feature's unit that it carries along each feature axis: 2 for a variance."""
    is_location: bool = False
    """Whether it moves when a feature is shifted."""
    is_simplex: bool = False
    is_hyperparameter: bool = False
    """EM sets it by marginal likelihood, and finds the mode of the rest with it held fixed."""


class Scores(NamedTuple):
    """What the draws say of a block of rows."""

    probability: Floats
    """(draw, class, row)."""
    log_density: Floats | None = None
    """(draw, row): log p(x), from the models that have one."""


type Predictor = Callable[[Floats], Scores]


class Chain(Protocol):
    """One running Markov chain."""

    def advance(self, sweeps: int) -> None: ...

    def parameters(self) -> Parameters:
        """The current state. The arrays may change at the next `advance`."""


class Model(Protocol):
    """A model whose sizes and prior are settled."""

    @property
    def variables(self) -> dict[str, Variable]: ...

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        """Labels along every dim that `variables` names."""

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        """A starting point. Each call may give another."""

    def em_step(self, data: Data, n_jobs: int | None) -> "EMStep":
        """One EM iteration on this data. Work that all iterations share is done here, once."""

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain: ...

    def sweeps_per_draw(self, data: Data) -> int:
        """The thinning that `thin="auto"` stands for."""

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: "View") -> Any: ...

    def log_prior(self, parameters: Parameters) -> float:
        """The prior density of the PyMC model, without any change of variables."""

    def predictor(self, draws: Parameters) -> Predictor: ...

    def align(self, draws: Parameters) -> Parameters:
        """The same distributions, with every arbitrary label, sign and scale made to agree."""


type EMStep = Callable[[Parameters, bool], tuple[float, Parameters]]
"""Takes parameters, and whether to update the hyperparameters too.

Gives the objective at those parameters, and the next parameters.
"""


@dataclass(frozen=True)
class View:
    """Which of a model's equivalent PyMC graphs is wanted, and in which units."""

    location: Floats
    scale: Floats
    latents: bool = False
    """The textbook form, with a latent variable for each row."""
    fast: bool = False
    """Only the density matters, so the rows may be replaced by sufficient statistics."""


@storable("Posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """An engine's result, on the standardised scale. A point estimate has one chain of one draw."""

    draws: Parameters
    """Chains end to end along the first axis."""
    chains: int
    sample_stats: dict[str, Any] = field(default_factory=dict)
    history: Floats = field(default_factory=lambda: np.empty(0))
    """EM's objective at each iteration."""
    stopped_early: bool = False
    """EM ran out of iterations."""

    @property
    def size(self) -> int:
        return len(next(iter(self.draws.values())))

    def at(self, draw: int) -> Parameters:
        return {name: values[draw] for name, values in self.draws.items()}

    def thinned(self, most: int) -> Parameters:
        """At most `most` draws, evenly spread over all chains."""
        chosen = np.linspace(0, self.size - 1, min(most, self.size)).astype(int)
        return {name: values[chosen] for name, values in self.draws.items()}


def as_draws(parameters: Parameters) -> Parameters:
    """A point as a posterior with one draw."""
    return {name: np.asarray(value)[None] for name, value in parameters.items()}
