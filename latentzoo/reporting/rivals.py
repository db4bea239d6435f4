"""What the classifier is set beside: baselines on the same rows, and the class shares alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.catalogue import make_model
from latentzoo.errors import InputError, quietly
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.cross_validation import refittable
from latentzoo.fitting.benefit import uncalibrated
from latentzoo.fitting.crossfit import scored
from latentzoo.fitting.fit import draw_seed
from latentzoo.fitting.foreign import Learner, spec_of
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.reporting.study import Study
from latentzoo.tables.dataset import Dataset

OURS, SHARES, RAW = "This classifier", "Class shares alone", "Uncalibrated scores"
LOGISTIC, PLAIN, LDA = "Logistic regression", "Logistic regression, main effects", "LDA"

_TITLES = {"logistic": LOGISTIC, "lda": LDA}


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
    shares = np.bincount(study.data.y[held.positions], held.weights, len(study.data.classes))
    return _contest(study, held, study.X, shares, study.hold_out)


def on_external(study: Study, test: Dataset) -> Contest:
    """On another table, from fits to the whole of the report's."""
    rows, data = test.take(test.scored), study.data

    def score(fit: Any) -> HeldOut:
        probability = fit.probabilities(rows)[:, pd.Index(fit.classes).get_indexer(pd.Index(rows.classes))]
        return scored(probability / probability.sum(axis=1, keepdims=True), rows, [fit.diagnosis])

    def fit_and_score(learner: Learner) -> HeldOut:
        return score(learner.seeded(draw_seed(study.seed)).fit(data.take(data.scored)))

    try:
        ours = score(study.fit)
    except InputError as error:
        raise InputError(f"The rows in test cannot be classified: {error}") from None
    return _contest(study, ours, test.table, data.class_counts, fit_and_score)


def _contest(study: Study, ours: HeldOut, X: Any, counts: Any, score: Any) -> Contest:
    def given(weights: Any) -> HeldOut:
        probability = weights / weights.sum(axis=1, keepdims=True)
        return replace(ours, probabilities=pd.DataFrame(probability, *ours.probabilities.axes))

    results, failures, fit = {OURS: ours}, {}, study.fit
    if fit.spec.takes_scores:
        raw = pd.DataFrame(uncalibrated(fit, X), columns=fit.classes)
        results[RAW] = given(raw[ours.probabilities.columns].to_numpy()[ours.positions] + 1e-300)
    for name, model in _baselines(study).items():
        try:
            with quietly():
                results[name] = score(model)
        except (ValueError, TypeError) as error:
            failures[name] = str(error)
    return Contest(results | {SHARES: given(np.tile(counts, (len(ours.labels), 1)))}, failures)


def _baselines(study: Study) -> dict[str, Learner]:
    """A model that goes by a short name reads the table as the classifier does."""
    asked, spec, reader = study.request.baselines, study.fit.spec, study.fit.reader.spec
    if asked is None:
        name = "lda" if type(spec) is LogisticSpec and spec.formula is None else "logistic"
        asked = {name: name}
    shared = {"site": spec.site, "class_prior": spec.class_prior, "kinds": reader.reading.kinds}
    if reader.reading.formula:  # the same columns, each as it is
        shared["formula"] = " + ".join(f"`{name}`" for name in study.fit.schema.features if name != spec.site)
    shared |= {"n_jobs": study.n_jobs, "progressbar": False}
    learners: dict[str, Learner] = {}
    for name, given in asked.items():
        title = PLAIN if name == "logistic" and "formula" in shared else _TITLES.get(name, str(name))
        title = f"{title} (baseline)" if title in (OURS, SHARES, RAW) else title
        if isinstance(given, str):
            model = make_model(given)
            own = spec_of(model.set_params(**{k: v for k, v in shared.items() if k in model.get_params()}))
            learners[title] = own.brief() if given in _TITLES else own
        else:
            learners[title] = refittable(given)
    return learners
