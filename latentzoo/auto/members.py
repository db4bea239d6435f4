"""The pool's candidates, and how each is fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arrays import Floats
from latentzoo.auto.screening import MOST_COLUMNS
from latentzoo.catalogue import named_models
from latentzoo.errors import InputError
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.discriminant import MixtureDiscriminantClassifier
from latentzoo.estimators.gaussian import GaussianClassifier
from latentzoo.estimators.hierarchical import HierarchicalMixtureClassifier
from latentzoo.estimators.localized import LocalizedLDA
from latentzoo.estimators.logistic import LogisticClassifier
from latentzoo.estimators.process import GPClassifier
from latentzoo.estimators.regression import RegressionClassifier
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.schema import Schema

RANKS = " on ranks"
SCREENED = "screened "
_TAILS = 5.0


def default_candidates(inference: str, n_features: int, n_classes: int) -> dict[str, ZooClassifier]:
    """From rigid to flexible. Sizes are fixed, since the pool does the choosing."""
    common: dict[str, Any] = {"inference": inference, "chains": 4, "draws": 50}
    short: dict[str, Any] = common | {
        "tune": 15,
        "thin": 2,
        "n_init": 1,
        "max_iter": 5 if inference == "gibbs" else 50,
    }
    regression: dict[str, Any] = common | {"tune": 30, "thin": 1, "tol": 1e-4}
    process = GPClassifier(n_basis=GPClassifier.affordable_basis(n_classes) * 3 // 4, **regression)
    if n_features > MOST_COLUMNS:
        return {
            SCREENED + "lda": GaussianClassifier("tied", df=2 * _TAILS, **short),
            SCREENED + "logistic": LogisticClassifier(**regression),
            "gp": process,
        }
    return {
        "gaussian": GaussianClassifier(df=2 * _TAILS, **short),
        "hm": HierarchicalMixtureClassifier(4, df=_TAILS, **short),
        "mda": MixtureDiscriminantClassifier(12, df=_TAILS, **short),
        "llda": LocalizedLDA(**common),
        "gp": process,
    }


def read_candidates(candidates: Any, inference: str) -> Mapping[str, ZooClassifier]:
    """The user's candidates by name."""
    named = {str(name): model for name, model in named_models(candidates).items()}
    for name, model in named.items():
        if (
            not isinstance(model, ZooClassifier)
            or model.takes_scores
            or model.is_pool
            or model.wrapped() is not None
        ):
            raise InputError(f"The candidate {name!r} is not one of the zoo's classifiers of features.")
        if name.endswith(RANKS):
            raise InputError(f"A candidate's name cannot end in {RANKS!r}. Rename {name!r}.")
    if inference == "em":
        return {name: clone(model).set_params(inference="em") for name, model in named.items()}
    return named


def takes_cells_as_they_are(model: Any) -> bool:
    """Whether it has a prior or a kernel in the table's own units, which would not suit a changed column."""
    return bool(getattr(model, "priors", None)) or callable(getattr(model, "kernel", None))


def gains_from_ranks(model: Any) -> bool:
    """A Gaussian process sees the ranks already, and MDA's subclasses follow a skewed shape as it is."""
    kinds_are_given = isinstance(getattr(model, "kinds", None), Mapping)
    bends = isinstance(model, GPClassifier | MixtureDiscriminantClassifier)
    return not (takes_cells_as_they_are(model) or kinds_are_given or bends)


def fit_member(
    candidate: Any, schema: Schema, rows: Rows, kinds: dict[str, str], seed: int, *, in_fold: bool
) -> Any:
    """A copy, fitted to the columns in `kinds`. A fold wants only the mean, which a few draws give."""
    member = clone(candidate).set_params(n_jobs=1, progressbar=False, class_prior=None)
    table = schema.frame(rows.x)[list(kinds)]
    if schema.site in kinds and getattr(member, "site", None) is None:  # it is left to the correction
        table = table.drop(columns=schema.site)
    if getattr(member, "kinds", "own") is None and not takes_cells_as_they_are(member):
        member.set_params(kinds={name: kinds[name] for name in table} if schema.coding is not None else None)
    if member.random_state is None:
        member.set_params(random_state=seed)
    if in_fold and member.inference == "gibbs" and member.models_features:
        member.set_params(chains=3, draws=7, tune=5, thin=3)
    elif in_fold and member.inference == "gibbs" and isinstance(member, RegressionClassifier):
        member.set_params(chains=4, draws=7, tune=18, thin=2)
    labels = pd.Series(schema.classes[rows.y], dtype=object, name=schema.target).mask(rows.y == UNLABELLED)
    return member.fit(table, labels, rows.weight)


def fold_probability(member: Any, schema: Schema, x: Floats) -> Floats:
    """(class, row), with zeros for a class that the fold did not train on."""
    probability = np.zeros((len(schema.classes), len(x)))
    known = pd.Index(schema.classes).get_indexer(member.classes_)
    probability[known] = member.predict_proba(schema.frame(x)).T
    return probability
