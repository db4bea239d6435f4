"""What the classifier is set beside: baselines on the same rows, and the class shares alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.catalogue import make_model
from latentzoo.errors import InputError, quietly
from latentzoo.estimators.calibrators.benefit import uncalibrated
from latentzoo.estimators.logistic import LogisticClassifier
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.cross_validation import seeded_copy
from latentzoo.evaluation.folds import Labelled
from latentzoo.reporting.study import Study
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.score_columns import as_score_table

OURS, SHARES, RAW = "This classifier", "Class shares alone", "Uncalibrated scores"
LOGISTIC, LDA = "Logistic regression", "LDA"

_TITLES = {"logistic": LOGISTIC, "lda": LDA}
_BRIEF = {"chains": 4, "draws": 40, "tune": 30, "thin": 1}  # only the mean of the draws is wanted


@dataclass(frozen=True, eq=False)
class Contest:
    """Every model's probabilities for the same labelled rows, ours first; and why any baseline failed."""

    results: dict[str, HeldOut]
    failures: dict[str, str]

    @property
    def ours(self) -> HeldOut:
        return self.results[OURS]

    @property
    def models(self) -> dict[str, HeldOut]:
        """Those that look at the features."""
        return {name: result for name, result in self.results.items() if name != SHARES}


def in_folds(study: Study, held: HeldOut) -> Contest:
    """On the report's own folds."""
    shares = np.bincount(study.data.numbers[held.positions], minlength=len(study.data.classes))
    return _contest(study, held, study.X, shares, study.hold_out)


def on_external(study: Study, test: Labelled) -> Contest:
    """On another table, from fits to the whole of the report's."""
    rows = np.flatnonzero(test.numbers != UNLABELLED)
    X, index, classes = take_rows(test.table, rows), test.index[rows], pd.Index(test.classes)

    def scored(fitted: Any) -> HeldOut:
        probability = pd.DataFrame(fitted.predict_proba(X), index, fitted.classes_)[classes]
        labels = pd.Series(test.labels(rows), index)
        return HeldOut(probability.div(probability.sum(axis=1), axis=0), labels, 0.0, [True], positions=rows)

    def fit_and_score(model: Any) -> HeldOut:
        known = np.flatnonzero(study.data.numbers != UNLABELLED)
        return scored(seeded_copy(model, study.seed).fit(take_rows(study.X, known), study.data.labels(known)))

    try:
        ours = scored(study.classifier)
    except InputError as error:
        raise InputError(f"The rows in test cannot be classified: {error}") from None
    return _contest(study, ours, test.table, study.class_counts, fit_and_score)


def _contest(study: Study, ours: HeldOut, X: Any, counts: Any, score: Any) -> Contest:
    def given(weights: Any) -> HeldOut:
        probability = weights / weights.sum(axis=1, keepdims=True)
        return replace(ours, probabilities=pd.DataFrame(probability, *ours.probabilities.axes))

    results, failures, classifier = {OURS: ours}, {}, study.classifier
    if classifier.takes_scores:
        raw = pd.DataFrame(uncalibrated(classifier, as_score_table(X)), columns=classifier.classes_)
        results[RAW] = given(raw[ours.probabilities.columns].to_numpy()[ours.positions] + 1e-300)
    for name, model in _baselines(study).items():
        try:
            with quietly():
                results[name] = score(model)
        except (ValueError, TypeError) as error:
            failures[name] = str(error)
    return Contest(results | {SHARES: given(np.tile(counts, (len(ours.labels), 1)))}, failures)


def _baselines(study: Study) -> dict[str, Any]:
    """A model that goes by a short name reads the table as the classifier does."""
    asked, classifier = study.request.baselines, study.classifier
    if asked is None:
        name = "lda" if isinstance(classifier, LogisticClassifier) else "logistic"
        asked = {name: name}
    shared = {name: getattr(classifier, name, None) for name in ("site", "class_prior")}
    shared |= {"kinds": study.kinds, "n_jobs": study.n_jobs, "progressbar": False}
    models = {}
    for name, model in asked.items():
        if isinstance(model, str):
            model, settings = make_model(model), shared | (_BRIEF if model in _TITLES else {})
            model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})
        title = _TITLES.get(name, str(name))
        models[f"{title} (baseline)" if title in (OURS, SHARES, RAW) else title] = model
    return models
