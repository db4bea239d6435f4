"""The `pm.Model` that every graph is built in. This module imports PyMC, so it is loaded on first use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.inference.graphs import OwnPriors
from latentzoo.inference.protocol import Coords
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.rows import UNLABELLED

_SHAPES_ONLY = Mode("py", "fast_run")  # rewrites the draw away, and compiles nothing


class OpenModel(pm.Model):
    """A PyMC model whose priors can be replaced by name, and whose rows can be replaced by a table with gaps.

    Every `pm.Normal(name, ...)` passes through `register_rv`, so a model's file needs no word about this.
    """

    def __init__(self, coords: Coords, priors: OwnPriors) -> None:
        super().__init__(coords=coords)
        self.waiting_priors = dict(priors)
        self.own_variables: list[str] = []
        """The names of all that the functions in `priors` made."""

    def register_rv(self, rv_var: Any, name: str, **options: Any) -> Any:
        if name not in self.waiting_priors or options.get("observed") is not None:
            return super().register_rv(rv_var, name, **options)
        dims, earlier = tuple(options.get("dims") or ()), set(self.named_vars)
        variable = self.waiting_priors.pop(name)(name, dims)
        if not isinstance(variable, pt.TensorVariable) or variable is not self.named_vars.get(name):
            raise InputError(
                f"The function for {name!r} in priors must return a PyMC variable of that name, such as "
                "pm.Normal(name, 0, 1, dims=dims) or pm.Deterministic(name, ..., dims=dims)."
            )
        shape = tuple(variable.shape.eval(mode=_SHAPES_ONLY).tolist())
        wanted = tuple(len(self.coords[dim]) for dim in dims)
        if shape != wanted:
            raise InputError(
                f"The function for {name!r} in priors gives the shape {shape}, but the model needs {wanted}, "
                f"along {dims}. Pass dims=dims, and give values in that order."
            )
        self.own_variables += [made for made in self.named_vars if made not in earlier]
        return variable

    def refuse_unused_priors(self) -> None:
        """Once the graph is built, any function that is left names none of its priors."""
        if self.waiting_priors:
            known = [rv.name for rv in self.free_RVs if "obs" not in self.named_vars_to_dims.get(rv.name, ())]
            raise InputError(
                f"priors names {next(iter(self.waiting_priors))!r}, but this model's priors are {known}."
            )

    def new_rows(self, values: Floats) -> Any:
        """The container `x_data`, made now from these cells if the likelihood reads none."""
        if "x_data" not in self.named_vars:
            if "obs" in self.coords:  # the observed rows stay as they are when the container is refilled
                self.add_coord("fitted_obs", self.coords["obs"])
                for name, dims in self.named_vars_to_dims.items():
                    self.named_vars_to_dims[name] = tuple("fitted_obs" if d == "obs" else d for d in dims)
                self.dim_lengths.pop("obs")
                self.coords.pop("obs")
            self.add_coord("obs", range(len(values)))
            pm.Data("x_data", np.zeros_like(values), dims=("obs", "feature"), model=self).set_value(values)
        return self["x_data"]

    def set_data(self, name: str, values: Any, coords: dict[str, Sequence[Any]] | None = None) -> None:
        """As in PyMC. But `x_data` takes NaN, picks a frame's columns by name, and numbers its rows."""
        if name != "x_data":
            super().set_data(name, values, coords)
            return
        frame, features = as_frame(values), list(self.coords["feature"])
        if frame is not None and all(isinstance(column, str) for column in frame.columns):
            if set(features) <= set(column_names(frame)):
                values = frame[features]
            elif not set(features).isdisjoint(frame.columns):
                raise InputError(f"x_data needs the columns {features}.")
        cells = pd.DataFrame(values).to_numpy(np.float64, copy=True, na_value=np.nan)
        index = range(len(cells)) if frame is None else frame.index.to_flat_index()
        gaps = np.isnan(cells)
        if gaps.any() and "probability" not in self.named_vars:
            raise InputError("This graph takes no gaps. Build one for these rows, or use predictive=True.")
        super().set_data(name, np.where(gaps, 0.0, cells), {"obs": list(index)} | (coords or {}))
        self[name].set_value(cells)
        if "y_data" in self.named_vars and len(self["y_data"].get_value()) != len(cells):
            super().set_data("y_data", np.full(len(cells), UNLABELLED))

    def in_words(self, name: str) -> str:
        """Such as "centre ~ Normal([0, 5], spread)". PyMC's own printing leaves out the numbers of arrays."""
        variable = self[name]
        if variable not in self.basic_RVs:
            return f"{name} = {self._argument(variable.owner.inputs[0] if variable.owner else variable)}"
        family = pm.printing.str_for_dist(variable, include_params=False)
        if not hasattr(variable.owner.op, "dist_params") or variable.owner.op.signature is None:
            return str(pm.printing.str_for_dist(variable))
        return f"{family}({', '.join(map(self._argument, variable.owner.op.dist_params(variable.owner)))})"

    def _argument(self, tensor: Any) -> str:
        named = [*self.basic_RVs, *self.deterministics]
        parents = [each.name for each in ancestors([tensor], blockers=named) if each in named]
        if parents:
            return f"f({', '.join(sorted(parents))})"
        value = np.squeeze(pm.draw(tensor, mode="FAST_COMPILE"))
        value = value.flat[0] if np.ptp(value) == 0 else value
        text = np.array2string(
            np.asarray(value), separator=", ", threshold=24, formatter={"all": "{:.4g}".format}
        )
        return " ".join(text.split())
