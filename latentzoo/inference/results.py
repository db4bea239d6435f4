"""Draws as ArviZ wants them: in the user's units, under the user's names."""

from typing import Any

import numpy as np
import xarray as xr

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters, Posterior, Variable

_FEATURE_DIMS = ("feature", "feature_bis")


def change_units(
    draws: Parameters, variables: dict[str, Variable], location: Floats, scale: Floats
) -> Parameters:
    """The parameters for features `location + scale * x`, given those for `x`."""
    result = {}
    for name, variable in variables.items():
        values = draws[name]
        for dim in set(_FEATURE_DIMS) & set(variable.dims) if variable.power else ():
            shape = [-1 if other == dim else 1 for other in variable.dims]
            values = values * scale.reshape(shape) ** variable.power
            if variable.is_location:
                values = values + location.reshape(shape)
        result[name] = values
    return result


def to_datatree(
    posterior: Posterior,
    draws: Parameters,
    variables: dict[str, Variable],
    coords: dict[str, list[Any]],
    log_likelihood: dict[str, Floats],
) -> xr.DataTree:
    """The groups posterior, sample_stats and, where it was kept, log_likelihood."""
    shape = (posterior.chains, posterior.size // posterior.chains)
    sample_coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}

    def by_chain(values: Floats, dims: tuple[str, ...]) -> xr.DataArray:
        labels = {dim: coords.get(dim, np.arange(n)) for dim, n in zip(dims, values.shape[1:], strict=True)}
        return xr.DataArray(
            values.reshape(shape + values.shape[1:]), sample_coords | labels, ("chain", "draw", *dims)
        )

    groups = {
        "posterior": {name: by_chain(draws[name], variable.dims) for name, variable in variables.items()},
        "sample_stats": {name: by_chain(v.ravel(), ()) for name, v in posterior.sample_stats.items()},
        "log_likelihood": {name: by_chain(values, ("obs",)) for name, values in log_likelihood.items()},
    }
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items() if group})
