"""Objects of other packages, such as a scikit-learn forest. They go through skops, which uses no pickle."""

import copy
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.metadata_routing import MetadataRequest, MethodMetadataRequest

from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.storage.registry import NAMES

# skops trusts only estimators by default. What these modules define merely computes.
_TRUSTED_MODULES = (
    "sklearn.calibration",
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process._gpc",
    "sklearn.gaussian_process.kernels",
    "sklearn.metrics._classification",
    "sklearn.metrics._ranking",
    "sklearn.metrics._scorer",
    "sklearn.model_selection._split",
    "sklearn.neural_network._stochastic_optimizers",
    "sklearn.utils._bunch",
)
# Not SciPy's distributions: restoring one executes a string that it holds.
_TRUSTED_NAMES = (
    "builtins.object",
    "functools.partial",
    *(f"numpy.{name}" for name in ("dtype", "number", "integer", "floating", "max", "mean", "median", "min")),
    "scipy.interpolate._bsplines.BSpline",
    "sklearn.cluster._bisect_k_means._BisectingTree",
    "sklearn.cluster._kmeans._kmeans_single_elkan",
    "sklearn.cluster._kmeans._kmeans_single_lloyd",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._dist_metrics.ChebyshevDistance64",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._dist_metrics.MinkowskiDistance64",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
)
_SLOT = "latentzoo_slot"


class UntrustedError(InputError):
    """A file asks for code that the caller has not vouched for."""


def read_trusted(given: Any) -> list[str]:
    """The argument `trusted` as full names."""
    if not isinstance(given, str) and isinstance(given, Iterable):
        given = list(given)
        if all(isinstance(each, str) or hasattr(each, "__name__") for each in given):
            return [each if isinstance(each, str) else f"{each.__module__}.{each.__name__}" for each in given]
    raise InputError(f"trusted must be a list of classes, functions or their full names, not {given!r}.")


def dump(value: Any, trusted: Sequence[str] = ()) -> tuple[bytes, list[Any]]:
    """Its bytes, and the zoo's own objects within it, which are saved apart under their lasting names."""
    import skops.io

    ours = [part for part, _ in _parts(value) if type(part) in NAMES]
    try:
        slots = {id(part): {_SLOT: number} for number, part in enumerate(ours)}
        plain = copy.deepcopy(value, slots)
        for part, _ in _parts(plain):
            if isinstance(part, MetadataRequest | MethodMetadataRequest) and not isinstance(part.owner, str):
                part.owner = type(part.owner).__name__  # it only serves messages, and skops takes no circle
        content = skops.io.dumps(plain)
        asked = skops.io.get_untrusted_types(data=content)
        if doubtful := _untrusted(asked):  # a lambda, for one, is written by a name that leads nowhere
            skops.io.loads(content, trusted=asked)
    except Exception as error:
        raise InputError(
            f"This model cannot be saved, because its {type(value).__name__} cannot be rebuilt from a file "
            f"({error}). Replace that part, or keep the model with joblib.dump."
        ) from None
    if refused := [name for name in doubtful if name not in trusted]:
        raise InputError(
            "This model cannot be saved as it is, because it holds code that loading does not trust. "
            f"Pass trusted={[*trusted, *refused]} to both save and load, or replace that part."
        )
    return content, ours


def restore(content: bytes, version: str, ours: list[Any], trusted: Sequence[str] = ()) -> Any:
    """What `dump` was given."""
    import skops.io

    asked = skops.io.get_untrusted_types(data=content)
    if refused := [name for name in _untrusted(asked) if name not in trusted]:
        raise UntrustedError(
            f"it asks for code that is not trusted: {', '.join(refused)}. If you trust the file's source, "
            "list these in latentzoo.load(path, trusted=[...])."
        )
    if version != sklearn.__version__:
        message = (
            f"Part of this model was saved by scikit-learn {version}, and this is {sklearn.__version__}."
        )
        warn(message, DataWarning)
    value, filled = skops.io.loads(content, trusted=asked), {}
    for part, width in _parts(value):
        if isinstance(part, dict) and _SLOT in part:
            filled[id(part)] = ours[part[_SLOT]]
        elif (is_sound := _CHECKS.get(_name(type(part)))) and not is_sound(part, width):
            raise ValueError("one of its splines or trees points outside itself")
    return copy.deepcopy(value, filled) if filled else value


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _untrusted(names: list[str]) -> list[str]:
    def is_trusted(name: str) -> bool:
        module = name.rpartition(".")[0]  # and not what it only imports
        return module in _TRUSTED_MODULES and getattr(pkgutil.resolve_name(name), "__module__", "") == module

    known = {*map(_name, NAMES), *_TRUSTED_NAMES, *_CHECKS}
    return [name for name in names if not (name in known or is_trusted(name))]


def _parts(value: Any) -> Iterator[tuple[Any, int]]:
    """Each object within `value`, with the width of the estimator around it. Ours are not entered."""
    waiting, seen = [(value, 0)], set()
    while waiting:
        part, width = waiting.pop()
        if (id(part), width) in seen or isinstance(part, type):
            continue
        seen.add((id(part), width))
        yield part, width
        inside: Any = ()
        if isinstance(part, dict):
            inside = part.values()
        elif isinstance(part, list | tuple):
            inside = part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            inside = part.flat
        elif type(part) not in NAMES and not isinstance(part, FunctionType | ModuleType):
            state = getattr(part, "__dict__", {})
            inside, width = state.values(), state.get("n_features_in_", width)
        waiting += [(each, width) for each in inside]


def _within(numbers: Any, low: Any, high: int) -> bool:
    return bool(np.all((low <= numbers) & (numbers < high)))


def _leads_to_leaves(splits: Any, left: Any, right: Any, feature: Any, width: int) -> bool:
    at, children = np.flatnonzero(splits), np.stack([left[splits], right[splits]])
    return len(splits) > 0 and _within(children, at + 1, len(splits)) and _within(feature[splits], 0, width)


def _is_decision_tree(tree: Any, width: int) -> bool:
    return 0 < tree.node_count <= tree.capacity and _leads_to_leaves(
        tree.children_left != -1, tree.children_left, tree.children_right, tree.feature, width
    )


def _is_boosted_tree(tree: Any, width: int) -> bool:
    nodes, splits = tree.nodes, tree.nodes["is_leaf"] == 0
    bitsets = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    return _within(bitsets, 0, len(tree.raw_left_cat_bitsets)) and _leads_to_leaves(
        splits, nodes["left"], nodes["right"], nodes["feature_idx"], width
    )


def _is_neighbour_tree(tree: Any, width: int) -> bool:
    rows, order, nodes, bounds = tree.get_arrays()
    last_children = 2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2
    return (
        len(nodes) > 0
        and bounds.shape[1:] == (len(nodes), rows.shape[1])
        and _within(order, 0, len(rows))
        and _within(np.stack([nodes["idx_start"], nodes["idx_end"]]), 0, len(order) + 1)
        and _within(last_children, 0, len(nodes))
    )


def _is_spline(spline: Any, width: int) -> bool:
    return bool(0 <= spline.k < len(spline.t) - spline.k - 1 <= len(spline.c))


# Compiled code follows the numbers in these without checking them, so one wrong number would kill Python.
_CHECKS: dict[str, Callable[[Any, int], bool]] = {
    "sklearn.tree._tree.Tree": _is_decision_tree,
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor": _is_boosted_tree,
    "sklearn.neighbors._kd_tree.KDTree": _is_neighbour_tree,
    "sklearn.neighbors._ball_tree.BallTree": _is_neighbour_tree,
    "scipy.interpolate._bsplines._BSpline": _is_spline,
}
