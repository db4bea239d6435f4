"""Splitting a fitted model into a JSON description and numeric arrays, and joining them again."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import xarray as xr
from sklearn.base import BaseEstimator

from latentzoo.storage import foreign
from latentzoo.storage.deferred import resolved
from latentzoo.storage.registry import CLASSES, NAMES, storable

type Arrays = dict[str, Any]
type State = dict[str, Any]

unsaved = {"saved": False}
"""The metadata of a dataclass's field that a file does not hold."""


@storable("UnsavedFunction")
@dataclasses.dataclass(frozen=True)
class UnsavedFunction:
    """Stands in `priors` for a function, since a file holds no code."""


def encode(value: Any, arrays: Arrays, trusted: Sequence[str] = ()) -> Any:
    """A JSON value for `value`. Numeric arrays are put in `arrays`, and referred to by name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [encode(item, arrays, trusted) for item in value]
    if type(value) in NAMES:
        return {"object": NAMES[type(value)], "state": encode(_state(value), arrays, trusted)}
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays, trusted)}
    if isinstance(value, dict):
        return {
            "dict": [
                [encode(key, arrays, trusted), encode(item, arrays, trusted)] for key, item in value.items()
            ]
        }
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays, trusted)
    if isinstance(value, pd.Index):
        return {"index": encode([value.tolist(), list(value.names)], arrays, trusted)}
    if isinstance(value, pd.Series):
        return {"series": encode([value.to_numpy(), value.index, value.name], arrays, trusted)}
    if isinstance(value, pd.DataFrame):
        columns = [value.iloc[:, j].to_numpy() for j in range(value.shape[1])]
        return {"frame": encode([columns, value.columns, value.index], arrays, trusted)}
    if isinstance(value, xr.Dataset):
        return {"dataset": encode(value.to_dict(data="array"), arrays, trusted)}
    if isinstance(value, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        return None  # the fit has already used it up
    content, ours = foreign.dump(value, trusted)
    stored = encode(np.frombuffer(content, np.uint8), arrays, trusted)
    return {"skops": stored, "sklearn": sklearn.__version__, "ours": encode(ours, arrays, trusted)}


def build(name: str, state: State) -> Any:
    """The object that has this registered name and this state."""
    if name not in CLASSES:
        raise ValueError(f"it asks for {name!r}, which is not a class that a saved model may hold")
    if not issubclass(cls := CLASSES[name], BaseEstimator):
        return cls(**state)
    # Through the constructor, so that an argument added since the file was saved takes its default.
    estimator = cls(**{name: item for name, item in state.items() if not name.endswith("_")})
    vars(estimator).update({name: item for name, item in state.items() if name.endswith("_")})
    return estimator._hold(state["fit_"]) if "fit_" in state else estimator


def decode(
    node: Any, arrays: Arrays, make: Callable[[str, State], Any] = build, trusted: Sequence[str] = ()
) -> Any:
    """The value that `encode` described. `make` builds each object, the inner ones first."""
    match node:
        case list():
            return [decode(item, arrays, make, trusted) for item in node]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items, arrays, make, trusted))
        case {"dict": pairs}:
            return {
                decode(key, arrays, make, trusted): decode(item, arrays, make, trusted) for key, item in pairs
            }
        case {"array": name, "dtype": dtype, "shape": shape}:
            return np.array(arrays[name], dtype=dtype).reshape(shape)
        case {"items": items, "dtype": dtype, "shape": shape}:
            return (
                np.fromiter(decode(items, arrays, make, trusted), object, len(items))
                .astype(dtype)
                .reshape(shape)
            )
        case {"index": parts}:
            labels, names = decode(parts, arrays, make, trusted)
            return pd.Index(labels).set_names(names)
        case {"series": parts}:
            values, index, name = decode(parts, arrays, make, trusted)
            return pd.Series(values, index, name=name)
        case {"frame": parts}:
            columns, names, index = decode(parts, arrays, make, trusted)
            return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)
        case {"dataset": parts}:
            return xr.Dataset.from_dict(decode(parts, arrays, make, trusted))
        case {"object": name, "state": state}:
            return make(name, decode(state, arrays, make, trusted))
        case {"skops": content, "sklearn": version}:
            ours = decode(node.get("ours", []), arrays, make, trusted)
            return foreign.restore(decode(content, arrays, make, trusted).tobytes(), version, ours, trusted)
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node


def _state(value: Any) -> State:
    if dataclasses.is_dataclass(value):
        saved = (field for field in dataclasses.fields(value) if field.metadata.get("saved", True))
        state = {field.name: resolved(getattr(value, field.name)) for field in saved}
    else:  # private attributes are caches, and the others follow from a fit if there is one
        fitted = {name: item for name, item in vars(value).items() if name[0] != "_" and name[-1] == "_"}
        state = value.get_params(deep=False) | ({"fit_": value.fit_} if "fit_" in fitted else fitted)
    return state | (
        {"priors": dict.fromkeys(state["priors"], UnsavedFunction())} if state.get("priors") else {}
    )


def _encode_array(array: Any, arrays: Arrays, trusted: Sequence[str]) -> dict[str, Any]:
    layout = {"dtype": array.dtype.str if array.dtype.kind != "T" else "O", "shape": list(array.shape)}
    if array.dtype.kind not in "fiub" or array.size == 0:
        return {"items": encode(array.ravel().tolist(), arrays, trusted), **layout}
    name = f"array_{len(arrays)}"
    arrays[name] = array.ravel().view(np.uint8) if array.dtype.kind == "b" else array.ravel()
    return {"array": name, **layout}
