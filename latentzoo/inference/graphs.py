"""Building a model's PyMC graph for a table. PyMC is imported on first use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Classifying, Model, OwnPriors, Table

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
