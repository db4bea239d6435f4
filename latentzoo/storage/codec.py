"""Splitting a fitted model into a JSON description and numeric arrays, and joining them again."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import xarray as xr
from sklearn.base import BaseEstimator

from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.storage.registry import CLASSES, NAMES, storable

type Arrays = dict[str, Any]

# skops leaves these out of its defaults because it cannot check their contents. They hold only numbers.
_TRUSTED_FOREIGN = (
    "sklearn.tree._tree.Tree",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "numpy.dtype",
)


@storable("UnsavedFunction")
@dataclasses.dataclass(frozen=True)
class UnsavedFunction:
    """Stands in `priors` for a function, since a file holds no code."""


def encode(value: Any, arrays: Arrays) -> Any:
    """A JSON value for `value`. Numeric arrays are put in `arrays`, and referred to by name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [encode(item, arrays) for item in value]
    if type(value) in NAMES:
        return {"object": NAMES[type(value)], "state": encode(_state(value), arrays)}
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, pd.Index):
        return {"index": encode([value.tolist(), list(value.names)], arrays)}
    if isinstance(value, pd.Series):
        return {"series": encode([value.to_numpy(), value.index, value.name], arrays)}
    if isinstance(value, pd.DataFrame):
        columns = [value.iloc[:, j].to_numpy() for j in range(value.shape[1])]
        return {"frame": encode([columns, value.columns, value.index], arrays)}
    if isinstance(value, xr.Dataset):
        return {"dataset": encode(value.to_dict(data="array"), arrays)}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # the fit has already used it up
    return {"skops": _encode_foreign(value, arrays), "sklearn": sklearn.__version__}


def decode(node: Any, arrays: Arrays) -> Any:
    """The value that `encode` described."""
    match node:
        case list():
            return [decode(item, arrays) for item in node]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"dict": pairs}:
            return {decode(key, arrays): decode(item, arrays) for key, item in pairs}
        case {"array": name, "dtype": dtype, "shape": shape}:
            return np.array(arrays[name], dtype=dtype).reshape(shape)
        case {"items": items, "dtype": dtype, "shape": shape}:
            return np.fromiter(decode(items, arrays), object, len(items)).astype(dtype).reshape(shape)
        case {"index": parts}:
            labels, names = decode(parts, arrays)
            return pd.Index(labels).set_names(names)
        case {"series": parts}:
            values, index, name = decode(parts, arrays)
            return pd.Series(values, index, name=name)
        case {"frame": parts}:
            columns, names, index = decode(parts, arrays)
            return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)
        case {"dataset": parts}:
            return xr.Dataset.from_dict(decode(parts, arrays))
        case {"object": name, "state": state}:
            if name not in CLASSES:
                raise ValueError(f"it asks for {name!r}, which is not a class that a saved model may hold")
            return _rebuild(CLASSES[name], decode(state, arrays))
        case {"skops": content, "sklearn": version}:
            return _decode_foreign(decode(content, arrays).tobytes(), version)
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node


def _state(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # An estimator's private attributes are caches, and can be made again.
    fitted = {name: item for name, item in vars(value).items() if name[0] != "_" and name[-1] == "_"}
    arguments = dict(value.get_params(deep=False))
    if arguments.get("priors"):
        arguments["priors"] = dict.fromkeys(arguments["priors"], UnsavedFunction())
    return arguments | fitted


def _rebuild(cls: type, state: dict[str, Any]) -> Any:
    if not issubclass(cls, BaseEstimator):
        return cls(**state)
    # Through the constructor, so that an argument added since the file was saved takes its default.
    estimator = cls(**{name: item for name, item in state.items() if not name.endswith("_")})
    vars(estimator).update({name: item for name, item in state.items() if name.endswith("_")})
    return estimator


def _encode_array(array: Any, arrays: Arrays) -> dict[str, Any]:
    layout = {"dtype": array.dtype.str if array.dtype.kind != "T" else "O", "shape": list(array.shape)}
    if array.dtype.kind not in "fiub" or array.size == 0:
        return {"items": encode(array.ravel().tolist(), arrays), **layout}
    name = f"array_{len(arrays)}"
    arrays[name] = array.ravel().view(np.uint8) if array.dtype.kind == "b" else array.ravel()
    return {"array": name, **layout}


def _untrusted(content: bytes) -> list[str]:
    import skops.io

    ours = {f"{cls.__module__}.{cls.__qualname__}" for cls in NAMES}
    return sorted(set(skops.io.get_untrusted_types(data=content)) - ours - set(_TRUSTED_FOREIGN))


def _encode_foreign(value: Any, arrays: Arrays) -> Any:
    """Objects of other packages, such as a scikit-learn forest, go through skops, which uses no pickle."""
    import skops.io

    try:
        content = skops.io.dumps(value)
        refused = _untrusted(content)
    except Exception as error:
        refused = [f"{type(value).__name__} ({error})"]
    if refused:
        raise InputError(
            f"This model cannot be saved, because loading it would have to run code: {', '.join(refused)}. "
            "Build it from latentzoo's and scikit-learn's own classes, or keep it with joblib.dump."
        )
    return encode(np.frombuffer(content, np.uint8), arrays)


def _decode_foreign(content: bytes, version: str) -> Any:
    import skops.io

    if refused := _untrusted(content):
        raise ValueError(f"it asks for code that is not trusted: {', '.join(refused)}")
    if version != sklearn.__version__:
        message = (
            f"Part of this model was saved by scikit-learn {version}, and this is {sklearn.__version__}."
        )
        warn(message, DataWarning)
    return skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
