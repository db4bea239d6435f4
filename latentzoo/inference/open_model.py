"""The `pm.Model` that every graph is built in. This module imports PyMC, so it is loaded on first use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.inference.protocol import Coords, OwnPriors
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.schema import Schema

_SHAPES_ONLY = Mode("py", "fast_run")  # rewrites the draw away, and compiles nothing


class OpenModel(pm.Model):
    """A PyMC model whose priors can be replaced by name, and whose rows can be replaced by a table with gaps.

    Every `pm.Normal(name, ...)` passes through `register_rv`, so a model's file needs no word about this.
    """

    schema: Schema | None = None
    """What reads a user's table into `x_data`."""

    def __init__(self, coords: Coords, priors: OwnPriors) -> None:
        super().__init__(coords=coords)
        self.waiting_priors = dict(priors)
        self.own_variables: list[str] = []
        """The names of all that the functions in `priors` made."""

    def register_rv(self, rv_var: Any, name: str, **options: Any) -> Any:
        if "feature" in np.atleast_1d(options.get("dims") or ()).tolist() and not self.coords["feature"]:
            return rv_var  # a table of categories has no numbers to model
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
        try:
            pm.draw(variable, random_seed=0, mode="FAST_COMPILE")
        except (ValueError, NotImplementedError) as error:  # an improper or vague prior may just not draw
            if "shape" in str(error).partition("\n")[0]:
                raise InputError(
                    f"The parameters of {name!r} in priors do not suit its shape {wanted}, along {dims}. "
                    "Count only the columns that the model uses."
                ) from None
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
            across = "feature"
            if self.schema is not None and self.schema.cell_dim != across:
                self.add_coord(across := self.schema.cell_dim, self.schema.features)
            pm.Data("x_data", np.zeros_like(values), dims=("obs", across), model=self).set_value(values)
        return self["x_data"]

    def set_data(self, name: str, values: Any, coords: dict[str, Sequence[Any]] | None = None) -> None:
        """As in PyMC. But `x_data` takes any table that `predict_proba` does, and numbers its rows."""
        if name != "x_data" or self.schema is None:
            super().set_data(name, values, coords)
            return
        features, frame, predictive = self.schema.features, as_frame(values), "probability" in self.named_vars
        unnamed = frame is None or not (predictive or set(features) & set(column_names(frame)))
        if unnamed and np.shape(values)[1:] == (len(features),):  # the container's own columns, in order
            values = pd.DataFrame(np.asarray(values), getattr(frame, "index", None), features)
        table = self.schema.select(values)
        gaps = np.isnan(table.values)
        if gaps.any() and not predictive:
            raise InputError(
                "This graph takes no missing values. Build one for these rows, or use predictive=True."
            )
        index = range(len(gaps)) if table.index.nlevels > 1 else table.index
        super().set_data(name, np.where(gaps, 0.0, table.values), {"obs": list(index)} | (coords or {}))
        self[name].set_value(np.array(table.values))
        if self.named_vars_to_dims.get("y_data") == ("obs",) and len(self["y_data"].get_value()) != len(gaps):
            super().set_data("y_data", np.full(len(gaps), UNLABELLED))

    def in_words(self, name: str) -> str:
        """Such as "centre ~ Normal([0, 5], spread)". PyMC's own printing leaves out the numbers of arrays."""
        variable = self[name]
        if variable not in self.basic_RVs:
            return f"{name} = {self._argument(variable.owner.inputs[0] if variable.owner else variable)}"
        return f"{name} ~ {self._distribution(variable)}"

    def _distribution(self, variable: Any) -> str:
        op = variable.owner.op
        if getattr(op, "signature", None) is None:
            return str(pm.printing.str_for_dist(variable)).rpartition(" ~ ")[2]
        family = pm.printing.str_for_dist(variable, include_params=False).rpartition(" ~ ")[2]
        return f"{family}({', '.join(map(self._argument, op.dist_params(variable.owner)))})"

    def _argument(self, tensor: Any) -> str:
        named = [*self.basic_RVs, *self.deterministics]
        while tensor not in named and tensor.owner and isinstance(tensor.owner.op, DimShuffle):
            tensor = tensor.owner.inputs[0]
        if tensor in named or _is_random(tensor):
            return str(tensor.name) if tensor in named else self._distribution(tensor)
        above = list(ancestors([tensor], blockers=named))
        parents = [each for each in above if each in named or _is_random(each)]
        if parents:
            return f"f({', '.join(sorted(each.name or self._distribution(each) for each in parents))})"
        value = np.squeeze(pm.draw(tensor, mode="FAST_COMPILE"))
        value = value.flat[0] if np.ptp(value) == 0 else value
        text = np.array2string(
            np.asarray(value), separator=", ", threshold=24, formatter={"all": "{:.4g}".format}
        )
        return " ".join(text.split())


def _is_random(tensor: Any) -> bool:
    is_made = isinstance(tensor, pt.TensorVariable) and tensor.owner is not None
    return is_made and isinstance(tensor.owner.op, MeasurableOp)
