"""Any classifier, with calibrated probabilities."""

from collections.abc import Callable
from typing import Any, cast

import xarray as xr
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.estimators.base import Classifier, estimator_of
from latentzoo.estimators.calibrators.models import (
    CouplingCalibrator,
    DirichletCalibrator,
    LogLinearCalibrator,
)
from latentzoo.fitting.calibrated import CalibratedFit, CalibratedSpec
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.fitting.foreign import gives_probabilities, learner_of, spec_of
from latentzoo.storage.registry import storable


def _member_has(method: str) -> Callable[["CalibratedClassifier"], bool]:
    """Whether one member models all the classes, and offers `method`."""
    return lambda self: (
        hasattr(self.estimator, method)
        and (
            isinstance(self.estimator, FrozenEstimator)
            or not isinstance(self.calibrator, DirichletCalibrator | CouplingCalibrator)
        )
    )


@storable("CalibratedClassifier")
class CalibratedClassifier(Classifier):
    """A classifier followed by a calibrator that is fitted on its out-of-fold scores.

        scores = estimator(x)        y ~ calibrator(scores)

    The estimator is then refitted on all rows. A `DirichletCalibrator` or `CouplingCalibrator` gets one
    copy of it for each binary task. Intervals show the uncertainty of the calibrator alone.

    Args:
        estimator: Any classifier with `predict_proba` or `decision_function`. One that is already trained
            goes in scikit-learn's `FrozenEstimator`, and every row given to `fit` then calibrates it.
        calibrator: A `LogLinearCalibrator` by default.
        cv: A number of shuffled, stratified folds, or a scikit-learn splitter.
        random_state: Seeds the folds, and the estimator and calibrator if they have no seed of their own.
        n_jobs: How many folds are trained at once.

    Attributes:
        estimators_: The fitted members: one for each binary task, or else just one.
        calibrator_: The fitted calibrator.
        comparison_: `metrics.summary` before and after calibration, on held-out rows.
        helped_: Whether calibration lowered the held-out log loss. `diagnose()` says by how much.
    """

    _spec_type = CalibratedSpec

    def __init__(
        self,
        estimator: Any,
        calibrator: LogLinearCalibrator | DirichletCalibrator | CouplingCalibrator | None = None,
        cv: Any = 5,
        *,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def estimator_(self) -> Any:
        """The one fitted member, where there are no binary tasks."""
        check_is_fitted(self)
        if len(self.estimators_) > 1:
            raise AttributeError("There is a member for each binary task: see estimators_.")
        return self.estimators_[0]

    @property
    def idata_(self) -> xr.DataTree:
        """The calibrator's draws. Those of a zoo member are in `estimator_.idata_`."""
        check_is_fitted(self)
        idata: xr.DataTree = self.calibrator_.idata_
        return idata

    @available_if(_member_has("typicality"))
    def typicality(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's `typicality`."""
        return self.estimator_.typicality(X, *args, **kwargs)

    @available_if(_member_has("simulate"))
    def simulate(self, *args: Any, **kwargs: Any) -> Any:
        """The member's `simulate`. Calibration plays no part in it."""
        return self.estimator_.simulate(*args, **kwargs)

    @available_if(_member_has("impute"))
    def impute(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's `impute`."""
        return self.estimator_.impute(X, *args, **kwargs)

    @available_if(_member_has("to_pymc"))
    def to_pymc(self, X: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's PyMC model. The calibrator's is `calibrator_.to_pymc(scores, y)`."""
        if kwargs.get("predictive"):
            raise InputError(
                "The member's graph is not calibrated. Ask estimator_ or calibrator_ for theirs."
            )
        member = self.estimator_ if self.__sklearn_is_fitted__() else self.estimator
        return member.to_pymc(X, y, *args, **kwargs)

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """The calibrator's groups, for the fitted estimator's scores of `X`. Use rows that are new to it."""
        scores = cast(CalibratedFit, self._fit).scores(X)
        tree: xr.DataTree = self.calibrator_.to_idata(
            scores, y, prior_draws=prior_draws, random_state=random_state
        )
        return tree

    def _attributes(self, fit: CalibratedFit) -> dict[str, Any]:
        members = [estimator_of(each) if isinstance(each, Fit) else each.estimator for each in fit.members]
        members = members if fit.spec.frozen is None else [self.estimator.estimator]
        found = super()._attributes(fit) | {"estimators": members, "calibrator": estimator_of(fit.calibrator)}
        del found["n_features_in"]  # it may be that of the scores
        found |= {"n_features_in": members[0].n_features_in_} if hasattr(members[0], "n_features_in_") else {}
        return found | {"comparison": fit.comparison, "helped": fit.helped}

    def __latentzoo_spec__(self) -> Spec:
        estimator, calibrator = self.estimator, self.calibrator
        scoring = gives_probabilities(estimator) or hasattr(estimator, "decision_function")
        if isinstance(estimator, type) or not (scoring and is_classifier(estimator)):
            raise InputError(
                f"estimator must be a classifier with predict_proba or decision_function, not {estimator!r}."
            )
        if calibrator is None:
            calibrator = LogLinearCalibrator(n_jobs=self.n_jobs, progressbar=self.progressbar)
        if not isinstance(calibrator, LogLinearCalibrator | DirichletCalibrator | CouplingCalibrator):
            raise InputError(
                "calibrator must be a LogLinearCalibrator, DirichletCalibrator or CouplingCalibrator, "
                f"not {calibrator!r}."
            )
        if isinstance(estimator, FrozenEstimator):
            check_is_fitted(estimator.estimator)
        elif get_tags(estimator).input_tags.pairwise:
            raise InputError(
                "A precomputed kernel cannot be split into folds. Give the kernel as a function."
            )
        return self._spec(estimator=learner_of(estimator), calibrator=spec_of(calibrator))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            theirs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = theirs.allow_nan, theirs.sparse
        return tags
