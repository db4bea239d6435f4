"""What the engines hand to a model and ask of it, and what they give back.

A model must provide `Model`, which is enough for NUTS. Each of the other protocols adds one ability.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from latentzoo.arrays import Floats, Ints, evenly_spaced, is_whole
from latentzoo.errors import InputError
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED, Data, Rows

type Parameters = dict[str, Floats]
"""Arrays under the names of the PyMC model. As draws, they have one more axis in front."""

type Start = Callable[[np.random.Generator], Parameters]
"""Finds a starting point."""

type Coords = dict[str, list[Any]]

type OwnPriors = Mapping[str, Callable[[str, tuple[str, ...]], Any]]
"""For a variable's name, a function of that name and its dims that makes the variable."""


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

    def shape(self, coords: Coords) -> tuple[int, ...]:
        return tuple(len(coords[dim]) for dim in self.dims)


class Scores(NamedTuple):
    """What the draws say of a block of rows."""

    probability: Floats
    """(draw, class, row)."""
    log_density: Floats | None = None
    """(draw, row): log p(x), from the models that have one."""


type Predictor = Callable[[Rows], Scores]


@dataclass(frozen=True, eq=False)
class Table:
    """The rows as a graph sees them, and which of a model's equivalent graphs is wanted.

    Attributes:
        data: The standardised rows.
        coords: The labels along the model's dims.
        location: With `scale`, the units to write the graph in: a cell is `location + scale * standardised`.
        scale: See `location`.
        latents: Whether the textbook form is wanted, with latent variables for each row.
        fast: Whether only the density matters, so that sufficient statistics may replace the rows.
        coded: Whether `x` differs from the table's cells, so that no container can stand for both.
    """

    data: Data
    coords: Coords
    location: Floats
    scale: Floats
    latents: bool = False
    fast: bool = False
    coded: bool = False

    @staticmethod
    def standardised(data: Data, coords: Coords, **form: bool) -> "Table":
        """On the scale where the engines work."""
        return Table(data, coords, np.zeros(data.n_features), np.ones(data.n_features), **form)

    @cached_property
    def rows(self) -> Rows:
        """The rows, once they are the current model's dim `obs`.

        In the textbook form a row of weight 2 is two rows, each with latent variables of its own.
        """
        import pymc as pm

        rows = self.data.in_memory()
        if self.latents:
            if not is_whole(rows.weight):
                raise InputError("latents=True needs whole numbers in sample_weight. Use latents=False.")
            rows = rows.repeated()
        pm.modelcontext(None).add_coord("obs", range(len(rows)))
        return rows

    @property
    def values(self) -> Floats:
        """The cells in the table's units, with NaN where one is missing."""
        return np.asarray(self.location + self.scale * self.rows.x)

    @cached_property
    def x(self) -> Any:
        """The container `x_data`, or if they are coded the values themselves."""
        if self.coded:
            return np.ma.masked_invalid(self.values) if np.isnan(self.values).any() else self.values
        return self._container("x_data", np.ma.masked_invalid(self.values), ("obs", "feature"))

    @cached_property
    def y(self) -> Any:
        """The container `y_data` of class numbers."""
        return self._container("y_data", np.ma.masked_equal(self.rows.y, UNLABELLED), ("obs",))

    def labelled_obs(self) -> tuple[Any, str]:
        """Which rows have a label, and their dim: `obs` if all do, and otherwise `labelled_obs`."""
        import pymc as pm

        if (self.rows.y != UNLABELLED).all():
            return slice(None), "obs"
        labelled = np.flatnonzero(self.rows.y != UNLABELLED)
        pm.modelcontext(None).add_coord("labelled_obs", labelled)
        return labelled, "labelled_obs"

    def labelled(self) -> "Table":
        """Without the unlabelled rows, which say nothing to a model of the class alone."""
        return replace(self, data=self.data.in_memory().labelled())

    def _container(self, name: str, values: Any, dims: tuple[str, ...]) -> Any:
        """In the textbook form, values with gaps come as a masked array instead, which PyMC imputes."""
        import pymc as pm

        if not (self.latents or (self.rows.is_complete and (self.rows.weight == 1).all())):
            raise InputError("This model takes no missing cells, unlabelled rows or sample_weight.")
        return values if np.ma.is_masked(values) else pm.Data(name, values.data, dims=dims)


class Classifying(Protocol):
    """The part of a PyMC graph that can classify other rows."""

    def probability(self, x: Any, class_prior: Floats | None) -> Any:
        """p(class | features) as a tensor (row, class), for a tensor of rows in the table's units."""


class Model(Protocol):
    """A model whose sizes and prior are settled."""

    @property
    def variables(self) -> dict[str, Variable]: ...

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        """Labels along every dim that `variables` names."""

    def graph(self, table: Table) -> Classifying | None:
        """Add the priors and the observed rows to the current PyMC model, in the table's units.

        If it gives None, `predictive=True` calls `predictor` from the graph.
        """

    def predictor(self, draws: Parameters) -> Predictor:
        """For draws and rows on the standardised scale."""


type EMStep = Callable[[Parameters, bool], tuple[float, Parameters]]
"""Takes parameters, and whether to update the hyperparameters too.

Gives the objective at those parameters, and the next parameters.
"""


@runtime_checkable
class HasEM(Model, Protocol):
    """Can climb to its posterior mode."""

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        """A starting point. Each call may give another."""

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """One EM iteration on this data. Work that all iterations share is done here, once."""


class Chain(Protocol):
    """One running Markov chain."""

    def advance(self, sweeps: int) -> None: ...

    def parameters(self) -> Parameters:
        """The current state. The arrays may change at the next `advance`."""


@runtime_checkable
class HasGibbs(HasEM, Protocol):
    """Has a sampler of its own, whose chains start from short EM runs."""

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain: ...


@runtime_checkable
class KnowsCost(HasGibbs, Protocol):
    """Lets `thin="auto"` decide how long to sample."""

    @property
    def has_modes(self) -> bool:
        """Whether runs from different starts may settle in different places."""

    def sweep_work(self, data: Data) -> float:
        """The cost of one sweep, in about microseconds of a fast core."""


class Distribution(Protocol):
    """One variable's prior, given the variables above it."""

    def log_density(self, value: Floats) -> float: ...

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats: ...


@runtime_checkable
class HasPrior(Model, Protocol):
    """Repeats its graph's prior in NumPy, so that neither EM nor a prior check waits for PyMC."""

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        """Each variable's prior, parents first. `values` holds a variable once its term has been given."""


@runtime_checkable
class Aligns(Model, Protocol):
    """Has labels, signs or scales that the data cannot settle."""

    @property
    def arbitrary_dims(self) -> tuple[str, ...]:
        """The dims along which `align` moves things."""

    def align(self, draws: Parameters) -> Parameters:
        """The same distributions, with all that is arbitrary made to agree."""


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
    _: KW_ONLY
    learning_passes: int = 0
    """EM's passes before the history starts, in which it set the hyperparameters."""
    thin: int | None = None
    """The Gibbs sweeps between draws."""
    added: xr.Dataset | None = None
    """Draws of the variables that a user added to the graph, as they were sampled."""
    replaced: list[str] = field(default_factory=list)
    """The variables whose priors were the user's own."""
    stated_priors: dict[str, str] = field(default_factory=dict)
    """In words, each prior that only the graph knows."""
    prior_is_known: bool = True
    """False for draws that came from some other graph."""

    @property
    def size(self) -> int:
        return len(next(iter(self.draws.values())))

    @property
    def runs(self) -> Ints:
        """The independent run that each draw came from. That is its chain, unless a chain holds several."""
        return np.asarray(self.sample_stats.get("run", np.arange(self.size) * self.chains // self.size))

    def at(self, draw: int) -> Parameters:
        return {name: values[draw] for name, values in self.draws.items()}

    def thinned(self, most: int) -> Parameters:
        """At most `most` draws, evenly spread over all chains."""
        chosen = evenly_spaced(self.size, most)
        return {name: values[chosen] for name, values in self.draws.items()}


def as_draws(parameters: Parameters) -> Parameters:
    """A point as a posterior with one draw."""
    return {name: np.asarray(value)[None] for name, value in parameters.items()}
