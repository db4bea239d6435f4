"""The pool's candidates, and how each is fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arrays import Floats
from latentzoo.catalogue import named_models
from latentzoo.errors import InputError
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.discriminant import MixtureDiscriminantClassifier
from latentzoo.estimators.gaussian import GaussianClassifier
from latentzoo.estimators.hierarchical import HierarchicalMixtureClassifier
from latentzoo.estimators.localized import LocalizedLDA
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.schema import Schema

RANKS = " on ranks"
_TAILS = 5.0


def default_candidates(inference: str) -> dict[str, ZooClassifier]:
    """From rigid to flexible. Sizes are fixed, since the pool does the choosing."""
    common: dict[str, Any] = {"inference": inference, "chains": 4, "draws": 50}
    short: dict[str, Any] = common | {
        "tune": 15,
        "thin": 2,
        "n_init": 1,
        "max_iter": 5 if inference == "gibbs" else 50,
    }
    return {
        "lda": GaussianClassifier("tied", **short),
        "gaussian": GaussianClassifier(df=2 * _TAILS, **short),
        "hm": HierarchicalMixtureClassifier(4, df=_TAILS, **short),
        "mda": MixtureDiscriminantClassifier(12, df=_TAILS, **short),
        "llda": LocalizedLDA(**common),
    }


def read_candidates(candidates: Any, inference: str) -> Mapping[str, ZooClassifier]:
    """The user's candidates by name, or the default ones."""
    if candidates is None:
        return default_candidates(inference)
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


def fit_member(candidate: Any, schema: Schema, rows: Rows, kinds: Kinds, seed: int, *, in_fold: bool) -> Any:
    """A fitted copy. In a fold only the mean probability is wanted, which a few draws give."""
    member = clone(candidate).set_params(n_jobs=1, progressbar=False, class_prior=None)
    # A prior in the table's own units would not suit a column that was changed.
    if getattr(member, "kinds", "own") is None and not getattr(member, "priors", None):
        member.set_params(kinds=kinds if schema.coding is not None else None)
    if member.random_state is None:
        member.set_params(random_state=seed)
    if in_fold and member.inference == "gibbs" and member.models_features:
        member.set_params(chains=3, draws=7, tune=5, thin=3)
    labels = pd.Series(schema.classes[rows.y], dtype=object, name=schema.target).mask(rows.y == UNLABELLED)
    return member.fit(schema.frame(rows.x), labels, rows.weight)


def fold_probability(member: Any, schema: Schema, x: Floats) -> Floats:
    """(class, row), with zeros for a class that the fold did not train on."""
    probability = np.zeros((len(schema.classes), len(x)))
    known = pd.Index(schema.classes).get_indexer(member.classes_)
    probability[known] = member.predict_proba(schema.frame(x)).T
    return probability
