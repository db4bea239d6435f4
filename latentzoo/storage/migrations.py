"""Bringing each object of an older saved file up to today's format, with the meaning that it had.

A migration takes an object's registered name and its state, in which the objects are today's already.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentzoo.catalogue import named_models
from latentzoo.storage.codec import State, build
from latentzoo.storage.registry import storable

_SIZES = ("n_factors", "n_components", "n_basis", "n_neighbors", "gamma")
_CLASSIFIERS_OF_FEATURES = (
    *("LatentClassifier", "GaussianClassifier", "CommonComponentsClassifier", "LocalizedLDA"),
    *("HierarchicalMixtureClassifier", "MixtureDiscriminantClassifier", "LogisticClassifier", "GPClassifier"),
)


@storable("FillingOfVersion2")
@dataclass(frozen=True)
class _OldFilling:
    """A regression's filling once held the ordinary rows. This carries both as far as the fit."""

    filling: Any
    ordinary: Any


def _make(name: str, /, **state: Any) -> Any:
    return build(name, state)


def _from_version_1(name: str, state: State) -> tuple[str, State]:
    """A model without a prior now says "flat", as its estimator does."""
    return name, state | {"prior": "flat"} if name.endswith("Model") and state.get(
        "prior", ""
    ) is None else state


def _from_version_2(name: str, state: State) -> tuple[str, State]:
    """An estimator's fitted attributes become one fit, and every schema has a coding."""
    if name in ("Schema", "ScoreSchema"):
        return name, _schema(state)
    if name == "Filling":
        each = state.pop("ordinary")[None, ::-1]
        ordinary = _make("OrdinaryRows", n_seen=np.ones(1), ranks=np.arange(each.size) + 1.0, remoteness=each)
        return "FillingOfVersion2", {"filling": build(name, state), "ordinary": ordinary}
    if name == "Levels":
        return name, state | {"any_case": True}
    if name.endswith("Model") and state.get("covariance_type") == "diag" and state["scatter"].ndim == 2:
        return name, state | {"scatter": np.diag(state["scatter"]).copy()}
    arguments = {key: value for key, value in state.items() if not key.endswith("_")}
    fitted = {key[:-1]: value for key, value in state.items() if key.endswith("_")}
    if name in _CLASSIFIERS_OF_FEATURES:  # the oldest have no kinds, and took every number as it is
        arguments.setdefault("kinds", None)
    if name == "LogisticClassifier" and arguments["prior"] != "flat":  # its one prior was this ridge
        arguments |= {
            "shrinkage": "ridge",
            "prior": arguments["prior"] or _make("LogisticPrior", slope_scale=4.0),
        }
    if name == "LocalizedLDA":  # these had no effect
        arguments = {key: value for key, value in arguments.items() if key not in ("tune", "n_init")}
    if name == "AutoClassifier":  # None was the default, under which a candidate followed the pool
        given = arguments["candidates"] or ()
        for candidate in given.values() if isinstance(given, Mapping) else given:
            if getattr(candidate, "kinds", "") is None:
                candidate.kinds = "auto"
    if "diagnosis" not in fitted:
        return name, state if fitted else arguments
    if name in _CLASSIFIERS_OF_FEATURES and isinstance(
        arguments["kinds"], Mapping
    ):  # the rest are now "auto"
        rest = [column for column, kind in fitted["schema"].kinds.items() if kind == "continuous"]
        arguments["kinds"] = dict.fromkeys(rest, "continuous") | dict(arguments["kinds"])
    _pass_kinds_back(name, arguments, fitted)
    shared: State = {key: fitted[key] for key in ("schema", "diagnosis", "search") if key in fitted}
    shared["sizes"] = {key: fitted[key] for key in _SIZES if key in fitted}
    if "shrinkage" in arguments and name == "LogisticClassifier":
        shared["sizes"] = {"shrinkage": arguments["shrinkage"]}
    if name == "Correction":
        order = fitted["fingerprint"] if fitted["used"].all() else np.nan
        shared["schema"] = replace(fitted["schema"], digest=np.array([np.nan, np.nan, order]))
        return "ModelFit", shared | _model_fit(fitted) | {"spec": build("CorrectionSpec", arguments)}
    spec = shared["spec"] = build(name, arguments).__latentzoo_spec__()
    if name == "LogLinearCalibrator":
        shared["sizes"] = {
            "structure": fitted["model"].structure,
            "floor": float(np.exp(fitted["model"].log_floor)),
        }
    if name == "LocalizedLDA":
        own = {key: fitted[key] for key in ("reference", "isolation", "rule", "seed", "sample_shape")}
        fit = build("LocalFit", shared | own | {"spec": replace(spec, widen_draws=False)})
    elif name == "AutoClassifier":
        fit = build("PoolFit", shared | _pool_fit(fitted, spec))
    elif name == "CalibratedClassifier":
        members = [
            getattr(each, "fit_", None) or _make("ForeignFit", estimator=each)
            for each in fitted["estimators"]
        ]
        own = {"members": members, "calibrator": fitted["calibrator"].fit_}
        fit = build("CalibratedFit", shared | own | {key: fitted[key] for key in ("comparison", "helped")})
    else:
        fit = build("ModelFit", shared | _model_fit(fitted))
    return name, arguments | {"fit_": fit}


def _pass_kinds_back(name: str, arguments: State, fitted: State) -> None:
    """A dict of kinds in a wrapper's argument is completed as it was in the member that was fitted."""
    pairs = [(arguments["estimator"], fitted["estimators"][0])] if name == "CalibratedClassifier" else []
    if name == "AutoClassifier" and arguments["candidates"]:
        given = named_models(arguments["candidates"])
        pairs = [(given[own], member) for own, member in fitted["members"].items() if own in given]
    for blank, member in pairs:
        theirs = member.get_params()
        kinds = {key for key in blank.get_params() if key.rpartition("__")[2] == "kinds" and key in theirs}
        blank.set_params(
            **{key: theirs[key] for key in kinds if isinstance(blank.get_params()[key], Mapping)}
        )


def _schema(state: State) -> State:
    location, scale, doubts = state.pop("location"), state.pop("scale"), state.pop("doubts", ())
    rebuild = state["rebuild"]
    if rebuild.shape[1] == len(state["columns"]):  # it once covered the kept columns too
        rebuild = np.delete(rebuild, state["kept"], axis=1)
    if state.get("coding") is None:  # the columns were only standardised, and rebuilt from that scale
        bare = _make("Column", kind="continuous", low=-np.inf, least=-np.inf, high=np.inf, whole=False)
        names, slopes = [state["columns"][j] for j in state["kept"]], rebuild[1:] / scale[:, None]
        forms, units = ["number"] * len(names), {"location": location, "scale": scale}
        state["coding"] = _make("Coding", names=names, columns=[bare] * len(names), forms=forms, **units)
        state["moments"] = np.array([location, scale])
        rebuild = np.vstack([rebuild[0] - location @ slopes, slopes])
    is_weighted = bool(
        state.get("is_weighted") or state["class_counts"].sum() != state["n_rows"] - state["n_unlabelled"]
    )
    notices = [_make("Notice", kind="other", text=text, is_doubt=text in doubts) for text in state["notices"]]
    return state | {"rebuild": rebuild, "notices": notices, "is_weighted": is_weighted}


def _model_fit(fitted: State) -> State:
    model, draws = fitted["model"], fitted["posterior"].draws
    if (span := getattr(model, "span", None)) is not None:  # a wide table's slopes were kept within it
        draws = draws | {"slope_z": span @ draws["slope_z"]}
    own = {"model": model, "posterior": replace(fitted["posterior"], draws=draws, thin=fitted.get("thin"))}
    if isinstance(old := getattr(model, "filling", None), _OldFilling):
        own |= {"model": replace(model, filling=old.filling), "ordinary": old.ordinary}
    return own


def _pool_fit(fitted: State, spec: Any) -> State:
    """A member's view was told by its name."""
    members = {name: member.fit_ for name, member in fitted["members"].items()}
    candidates = {
        name: _make(
            "Candidate",
            spec=fit.spec,
            on_ranks=name.endswith(" on ranks"),
            screened=name.startswith("screened "),
        )
        for name, fit in members.items()
    }
    own = {key: fitted[key] for key in ("normal_scores", "weights", "failures", "noise_from")}
    own |= {"members": members, "candidates": candidates, "correction": fitted.get("correction")}
    return own if own["correction"] else own | {"correction": _only_weights(fitted, spec), "noise_share": 1.0}


def _only_weights(fitted: State, spec: Any) -> Any:
    """A pool of version 1 had no correction, which is a regression with no part but its members."""
    schema, weights, names = fitted["schema"], fitted["weight_draws"], list(fitted["members"])
    n_classes, ones = len(schema.classes), np.ones(len(schema.kept))
    filling = _make("Filling", mean=0 * ones, loadings=np.empty((len(ones), 0)), noise=ones)
    model = _make(
        "RegressionModel", n_classes=n_classes, prior=spec.prior or _make("PoolPrior"), filling=filling,
        linear=False, span=None, marked={}, levels={}, smooth={}, members=names,
        log_share=np.log(schema.class_shares),
    )  # fmt: skip
    draws = {"intercept": np.zeros((len(weights), n_classes)), "weights": weights}
    draws |= {"weights_z": np.nan * weights, "weights_scale": np.nan * weights[:, 0]}  # they were not kept
    return _make(
        "ModelFit", spec=_make("CorrectionSpec", held_out=dict.fromkeys(names, np.empty((0, n_classes)))),
        schema=schema, diagnosis=fitted["diagnosis"], model=model,
        posterior=_make("Posterior", draws=draws, chains=fitted["sample_shape"][0]),
    )  # fmt: skip


MIGRATIONS: dict[int, Callable[[str, State], tuple[str, State]]] = {1: _from_version_1, 2: _from_version_2}
"""For each older version, what gives an object's name and state in the next."""


def builder(version: int) -> Callable[[str, State], Any]:
    """What builds the objects of a file of this version."""

    def migrate(name: str, state: State) -> Any:
        for step in range(version, max(MIGRATIONS) + 1):
            name, state = MIGRATIONS[step](name, state)
        return build(name, state)

    return migrate
