"""The released names, arguments and flags still stand. They may be added to, but not changed."""

import dataclasses
import json

import numpy as np
import pytest

import latentzoo as lz
from latentzoo import catalogue
from latentzoo.cli import app
from latentzoo.estimators import explaining
from latentzoo.estimators.base import ZooClassifier
from latentzoo.storage.registry import CLASSES
from tests.released.record import RECORD, describe

RELEASED = json.loads(RECORD.read_text())


def by_kind(arguments):
    """Those that can be given by position, and the rest."""
    stars = (at + (word != "*") for at, word in enumerate(arguments) if word[0] == "*" and word[:2] != "**")
    end = next(stars, sum(not word.startswith("**") for word in arguments))
    return arguments[:end], [word for word in arguments[end:] if word != "*"]


def honours(now, released):
    """Whether every use of the released entry still means the same."""
    if not (isinstance(now, list) and isinstance(released, list)):
        return now == released
    (positional, named), (old_positional, old_named) = by_kind(now), by_kind(released)
    return (
        positional[: len(old_positional)] == old_positional
        and [word for word in named if word in old_named] == old_named
        and all("=" in word or word.startswith("*") for word in now if word not in released)
    )


def breaks():
    current = describe(inherited=True)  # a method may be handed back to scikit-learn
    return {
        name: f"{name}\n  released: {entry}\n  now:      {current.get(name, 'absent')}"
        for name, entry in RELEASED.items()
        if not honours(current.get(name), entry)
    }


def test_the_released_interface_stands():
    found = breaks()
    assert not found, "\n".join(found.values())


def test_the_record_is_whole():
    assert sum(name.startswith("storable ") for name in RELEASED) == 40
    assert {
        "latentzoo.plots.chains",
        "latentzoo.HeldOut.pareto_k",
        "command latentzoo fit",
    } <= RELEASED.keys()


@pytest.mark.parametrize(
    ("now", "allowed"),
    [
        ("X y=None * cv=5 seed=0", True),
        ("X y=None new=1 * cv=5 seed=0", True),
        ("X y=None * cv=5 new=1 seed=0 **options", True),
        ("X y=None * cv=5", False),
        ("table y=None * cv=5 seed=0", False),
        ("X y=None * folds=5 seed=0", False),
        ("X y=None * seed=0 cv=5", False),
        ("X new=1 y=None * cv=5 seed=0", False),
        ("X y=None * cv=10 seed=0", False),
        ("X y * cv=5 seed=0", False),
        ("X * y=None cv=5 seed=0", False),
        ("X y=None / * cv=5 seed=0", False),
        ("X y=None * cv=5 seed=0 new", False),
        ("X y=None **options", False),
    ],
)
def test_only_additions_with_a_default_are_allowed(now, allowed):
    assert honours(now.split(), ["X", "y=None", "*", "cv=5", "seed=0"]) is allowed


def change_a_flag(patch):
    fit = next(command.callback for command in app.registered_commands if command.callback.__name__ == "fit")
    patch.setattr(
        fit, "__defaults__", tuple("lda" if value == "lcm" else value for value in fit.__defaults__)
    )


PLANTED = {
    "latentzoo.metrics.brier": lambda patch: patch.delattr(lz.metrics, "brier"),
    "latentzoo.metrics.ece": lambda patch: patch.setitem(lz.metrics.ece.__kwdefaults__, "n_bins", 15),
    "latentzoo.datasets.load": lambda patch: patch.setattr(lz.datasets, "load", lambda renamed: None),
    "latentzoo.GaussianClassifier.save": lambda patch: patch.delattr(ZooClassifier, "save"),
    "latentzoo.HeldOut.elpd": lambda patch: patch.setattr(lz.HeldOut, "elpd", lambda self: 0.0),
    "latentzoo.PoolPrior.__init__": lambda patch: patch.setattr(
        lz, "PoolPrior", dataclasses.make_dataclass("PoolPrior", ["renamed"])
    ),
    "latentzoo.estimators.explaining.Explaining": lambda patch: patch.delattr(explaining, "Explaining"),
    "command latentzoo fit": change_a_flag,
    "command latentzoo predict": lambda patch: patch.setattr(app, "registered_commands", []),
    "storable LocalCompletedRows": lambda patch: patch.delitem(CLASSES, "LocalCompletedRows"),
    "short name qda": lambda patch: patch.delitem(catalogue.CLASSIFIERS, "qda"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_break_is_found(name, monkeypatch):
    assert name not in breaks()
    PLANTED[name](monkeypatch)
    assert name in breaks()


def test_new_names_are_allowed(monkeypatch):
    before = breaks()
    monkeypatch.setattr(lz.metrics, "__all__", [*lz.metrics.__all__, "row_losses"])
    monkeypatch.setattr(ZooClassifier, "new_method", lambda self: None, raising=False)
    monkeypatch.setitem(catalogue.CLASSIFIERS, "new", ("GaussianClassifier", {}))
    assert breaks() == before


def test_true_still_counts_as_one_where_the_release_took_it():
    X, y = (part.to_numpy() for part in lz.datasets.load("iris"))
    kernels = lz.kernels
    for use in (
        lambda one: kernels.InvariantKernel(base="polynomial", degree=one)(X),
        lambda one: kernels.InvariantKernel(kernels.Reflection(one))(X),
        lambda one: kernels.KernelNeighborsClassifier(n_neighbors=one).fit(X, y).predict_proba(X),
        lambda one: lz.LeastSquaresSVC(C=one).fit(X, y).decision_function(X),
        lambda one: lz.SOMSelector(n_init=one, n_steps=50, random_state=0).fit(X).get_support(),
    ):
        np.testing.assert_array_equal(use(True), use(1))
