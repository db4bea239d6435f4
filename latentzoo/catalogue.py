"""The zoo's models under their short names. `latentzoo --help` imports this, so it loads nothing heavy."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import latentzoo
from latentzoo.errors import InputError

# Classes are named, not imported, so that asking for one model loads no other.
CLASSIFIERS: dict[str, tuple[str, dict[str, Any]]] = {
    "lcm": ("LatentClassifier", {}),
    "cc": ("CommonComponentsClassifier", {}),
    "hm": ("HierarchicalMixtureClassifier", {}),
    "mda": ("MixtureDiscriminantClassifier", {}),
    "gaussian": ("GaussianClassifier", {}),
    "lda": ("GaussianClassifier", {"covariance_type": "tied"}),
    "qda": ("GaussianClassifier", {"covariance_type": "full"}),
    "nb": ("GaussianClassifier", {"covariance_type": "diag"}),
    "llda": ("LocalizedLDA", {}),
    "logistic": ("LogisticClassifier", {}),
    "ordinal": ("OrdinalClassifier", {}),
    "gp": ("GPClassifier", {}),
    "auto": ("AutoClassifier", {}),
}
CALIBRATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "loglinear": ("LogLinearCalibrator", {}),
    "dirichlet": ("DirichletCalibrator", {}),
    "coupling": ("CouplingCalibrator", {}),
}


def make_model(name: str) -> Any:
    """A new estimator with its defaults, from a short name such as "lcm" or "lda"."""
    known = CLASSIFIERS | CALIBRATORS
    if name not in known:
        raise InputError(f"There is no model {name!r}. Choose one of: {', '.join(known)}.")
    class_name, arguments = known[name]
    return getattr(latentzoo, class_name)(**arguments)


def default_names(method: str) -> list[str]:
    """The models compared when none are named: every single classifier of any labels that `method` scores."""
    left_out = ("auto", "ordinal", "llda") if method == "loo" else ("auto", "ordinal")
    return [name for name in CLASSIFIERS if name not in left_out]


def named_models(models: Any) -> dict[Any, Any]:
    """The candidates by name. In a list they go by their class, numbered if it recurs."""
    if not isinstance(models, Mapping):
        if isinstance(models, str) or hasattr(models, "fit") or not isinstance(models, Iterable):
            raise InputError("models must be a dict or a list of classifiers, or None for the zoo's own.")
        listed = list(models)
        names = [model if isinstance(model, str) else type(model).__name__ for model in listed]
        totals, models = Counter(names), {}
        for at, (name, model) in enumerate(zip(names, listed, strict=True)):
            models[name if totals[name] == 1 else f"{name}-{names[: at + 1].count(name)}"] = model
    if not models:
        raise InputError("models is empty. Name at least one classifier, or pass None for the zoo's own.")
    return {name: make_model(model) if isinstance(model, str) else model for name, model in models.items()}
