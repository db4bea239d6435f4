"""Draws as ArviZ wants them: in the user's units, under the user's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.arrays import Floats, Labels
from latentzoo.inference.protocol import Coords, Parameters, Variable

_FEATURE_DIMS = ("feature", "feature_bis")


def change_units(
    draws: Parameters, variables: dict[str, Variable], location: Floats, scale: Floats
) -> Parameters:
    """The parameters for features `location + scale * x`, given those for `x`."""
    result = {}
    for name, variable in variables.items():
        values = draws[name]
        for dim in [dim for dim in variable.dims if dim in _FEATURE_DIMS and variable.power]:
            shape = [-1 if other == dim else 1 for other in variable.dims]
            values = values * scale.reshape(shape) ** variable.power
            if variable.is_location:
                values = values + location.reshape(shape)
        result[name] = values
    return result


def standardise(
    draws: Parameters, variables: dict[str, Variable], location: Floats, scale: Floats
) -> Parameters:
    """The reverse of `change_units`."""
    return change_units(draws, variables, -location / scale, 1 / scale)


def log_jacobian(variable: Variable, coords: Coords, scale: Floats) -> float:
    """What a variable's log density loses in `change_units`. A symmetric matrix counts by its triangle."""
    others = np.prod([len(coords[dim]) for dim in variable.dims if dim not in _FEATURE_DIMS])
    each = len(scale) + 1 if "feature_bis" in variable.dims else 1
    return float(variable.power * others * each * np.log(scale).sum())


def row_names(index: pd.Index) -> Labels:
    """Names that NetCDF can hold: numbers and times without a zone as they are, and any others as text."""
    names: Labels = index.to_flat_index().to_numpy()
    if names.dtype == object and pd.api.types.infer_dtype(names, skipna=False) in ("integer", "floating"):
        names = np.array(names.tolist())
    if names.dtype != object:
        return names
    texts = [", ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in names]
    return np.array(texts, object)


def by_chain(
    arrays: Mapping[str, tuple[tuple[str, ...], Any]], chains: int, coords: Mapping[str, Any]
) -> xr.Dataset:
    """A group of a DataTree, from each variable's dims and its draws, which have chains end to end."""
    variables = {}
    for name, (dims, values) in arrays.items():
        shape = (chains, len(values) // chains, *np.shape(values)[1:])
        variables[name] = ("chain", "draw", *dims), np.reshape(values, shape)
    group = xr.Dataset(variables)
    return group.assign_coords({dim: coords.get(str(dim), np.arange(n)) for dim, n in group.sizes.items()})


def named_draws(draws: Parameters, variables: dict[str, Variable], chains: int, coords: Coords) -> xr.Dataset:
    """The same for a model's parameters."""
    return by_chain({name: (v.dims, draws[name]) for name, v in variables.items()}, chains, coords)
