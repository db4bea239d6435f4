"""Building a model's PyMC graph for a table. PyMC is imported on first use."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, is_whole
from latentzoo.errors import InputError
from latentzoo.inference.protocol import Classifying, Coords, Model
from latentzoo.tables.rows import UNLABELLED, Data, Rows

type OwnPriors = Mapping[str, Callable[[str, tuple[str, ...]], Any]]
"""For a variable's name, a function of that name and its dims that makes the variable."""

_PYTENSOR = threading.RLock()


@contextmanager
def graph_settings() -> Iterator[None]:
    """One thread at a time, since PyTensor's settings are global.

    A rewrite that fails, as one does on batched Wisharts, is skipped without logging its traceback.
    """
    with _PYTENSOR:
        import pytensor

        with pytensor.config.change_flags(on_opt_error="ignore"):
            yield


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


def is_replaced(*names: str) -> bool:
    """Whether the user has a prior of their own for any of these variables, which are yet to be added."""
    import pymc as pm

    return not pm.modelcontext(None).waiting_priors.keys().isdisjoint(names)


def weigh(name: str, observed: Any, weight: Floats) -> None:
    """Make each row of an observed variable count `weight` times, by a potential of this name."""
    import pymc as pm

    if (weight != 1).any():
        values = pm.modelcontext(None).rvs_to_values[observed]
        pm.Potential(name, ((weight - 1) * pm.logp(observed, values).T).sum())


def build_graph(
    model: Model, table: Table, priors: OwnPriors | None = None
) -> tuple[Any, Classifying | None]:
    """The PyMC model, with `priors` in place of its own; and what can classify in it."""
    from latentzoo.inference.open_model import OpenModel

    with graph_settings(), OpenModel(table.coords, priors or {}) as graph:
        if table.latents:
            _ = table.rows  # a latent variable may ask for the dim obs before anything is observed
        classifying = model.graph(table)
    graph.refuse_unused_priors()
    return graph, classifying


def calling_numpy(function: Callable[..., Floats], *inputs: Any) -> Any:
    """A tensor (row, class) that `function` works out from the values of some tensors."""
    import pytensor
    import pytensor.tensor as pt

    return pytensor.wrap_py([each.type for each in inputs], [pt.dmatrix])(function)(*inputs)
