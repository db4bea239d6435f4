"""Whether a model is wrong enough to matter: would a flexible correction predict held-out rows better?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.display import card
from latentzoo.errors import InputError, quietly
from latentzoo.evaluation.assessment import assess
from latentzoo.evaluation.cross_validation import cross_validate, read_for, refittable
from latentzoo.evaluation.leave_one_out import without_each_row
from latentzoo.evaluation.level_effects import with_level_effects
from latentzoo.evaluation.proportional_odds import not_proportional
from latentzoo.fitting.calibrated import CalibratedSpec
from latentzoo.fitting.crossfit import crossfit
from latentzoo.fitting.fit import Spec, draw_seed
from latentzoo.fitting.foreign import Learner, fit_of, learner_of
from latentzoo.fitting.pool.spec import PoolSpec
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.specs.linear import LogisticSpec, OrdinalSpec
from latentzoo.fitting.specs.regression import CorrectionSpec, floored_log
from latentzoo.metrics.intervals import Units
from latentzoo.tables.cells import parse
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.folds import N_FOLDS, scoring_folds, tuning_folds
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import spread_over_classes
from latentzoo.tables.score_columns import as_score_table
from latentzoo.tables.training import code
from latentzoo.tables.weights import group_discount
from latentzoo.words import listed

# The correction starts from the model and pays for its freedom, so under a true model it mostly loses.
# That is why one standard error is enough to be clear.
_CLEAR = 1.0
_LEAST_GAIN = 0.002  # where no row is in doubt, the standard error is tiny too
_MOST_ROWS = 3000
_UNTESTED = (
    " Proportional odds were not tested: the table is too wide, or its missing cells go with the class."
)
_FREE_ODDS = "Try LogisticClassifier, which gives each class its own odds ratios, or merge some classes."


@dataclass(frozen=True)
class FitCheck:
    """The result of `check_fit`.

    Attributes:
        adequate: False if the correction is clearly better, so that the model's intervals are too narrow, or
            if its odds are not proportional. True is no proof: a few rows cannot show a small fault.
        log_loss: The model's own, on held-out rows.
        corrected_log_loss: The same with the correction, which did not see the row either.
        standard_error: That of their difference.
        advice: What to try, if the model is not adequate.
        not_proportional: For an ordinal model, the features whose odds ratios differ between the cutpoints.
            None if that could not be tested.
    """

    adequate: bool
    log_loss: float
    corrected_log_loss: float
    standard_error: float
    advice: str
    not_proportional: Sequence[str] | None = ()

    @property
    def gain(self) -> float:
        """How much the correction lowers the log loss."""
        return self.log_loss - self.corrected_log_loss

    @property
    def evidence(self) -> str:
        """The figures, as a sentence."""
        is_better = _is_clear(self.gain, self.standard_error)
        does = "predicts held-out rows better" if is_better else "does not clearly improve on the model"
        return (
            f"A smooth correction {does} (log loss {self.corrected_log_loss:.3f} against "
            f"{self.log_loss:.3f}; the difference has a standard error of {self.standard_error:.3f})."
            f"{_UNTESTED * (self.not_proportional is None)}"
        )

    @property
    def verdict(self) -> str:
        """The result in plain words, with what to try."""
        if self.adequate:
            return f"No fault found. {self.evidence}"
        fault = self.unequal_odds or "The intervals are too narrow, as the model misses a pattern."
        return f"{fault} {self.evidence} {self.advice}"

    @property
    def unequal_odds(self) -> str:
        """A sentence on the features in `not_proportional`, if there are any."""
        names = listed(self.not_proportional, 4) if self.not_proportional else ""
        return (
            names and f"The odds are not proportional: the effect of {names} differs between the cutpoints."
        )

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        figures = {
            "Held-out log loss": self.log_loss,
            "With a smooth correction": self.corrected_log_loss,
            "Standard error of the difference": self.standard_error,
        }
        table = {name: f"{value:.3f}" for name, value in figures.items()}
        return card("good" if self.adequate else "caution", self.verdict, table)


def check_fit(
    clf: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> FitCheck:
    """Whether a smooth correction predicts held-out rows clearly better than the classifier alone.

    An interval assumes that the model is right, and `diagnose()` judges only the sampler. This judges the
    model, and for an ordinal one also tests whether its odds are proportional.

    The arguments are those of `held_out`. Without `cv` or `groups`, a classifier that was fitted to
    these rows is scored by PSIS-LOO where that can be trusted, and any other in five folds. A pool gives
    its own `held_out_`. The weights and groups are by default those of the fit.
    """
    learner = learner_of(clf)
    data = read_for(fit := fit_of(clf), X, y, sample_weight, groups, learner.declared)
    data = data.with_columns(fit.feature_names) if fit else data
    if cv is None and fit is not None:
        held = assess(fit, data, random_state, n_jobs)
    else:
        folds = scoring_folds(data, N_FOLDS if cv is None else cv, random_state)
        held = cross_validate(refittable(clf), data, folds, random_state, n_jobs, progressbar)
    return check_held_out(learner, data, held, random_state, n_jobs)


def check_held_out(
    learner: Learner, data: Dataset, held: HeldOut, random_state: Seed, n_jobs: int | None
) -> FitCheck:
    """The same, from held-out probabilities of the rows of `data` that are already there."""
    spec = learner if isinstance(learner, Spec) else Spec()
    chosen = spread_over_classes(data.y[held.positions], _MOST_ROWS)
    rows = data.take(held.positions[chosen]).with_own_classes()
    rows = rows.with_table(as_score_table(rows.table) if spec.takes_scores else rows.table)
    rows = replace(rows, groups=None if held.groups is None else held.groups[chosen], is_part=True)
    columns = held.probabilities.columns.get_indexer(pd.Index(rows.classes))
    probability = held.probabilities.to_numpy()[np.ix_(chosen, columns)]
    seed = draw_seed(random_state)
    columns_as: dict[str, Any] = {"site": spec.site, "kinds": _kinds(spec, rows)}
    discount = None if rows.groups is None else group_discount(rows.y, rows.groups)
    correction = CorrectionSpec(
        held_out={"model": probability}, discount=discount, random_state=seed, n_jobs=n_jobs, **columns_as
    )
    with quietly():
        reading = replace(correction.reading, formula=spec.reading.formula)  # so that it sees no other column
        rows = replace(rows, cells=parse(rows.table, reading, rows.weight))
        if rows.groups is None:
            tested, corrected = rows.scored, without_each_row(correction.fit(rows), rows)[0]
        elif (folds := tuning_folds(rows, random_state=seed)).groups is rows.groups:
            # A whole group sways the fit too much for importance sampling.
            tested = folds.tested
            corrected = crossfit(correction, rows, folds, n_jobs).probabilities.to_numpy()
        else:
            raise InputError("A class lies within too few groups for a correction to be tested on others.")
        schema, coded = code(rows, "regression")
        corrected = with_level_effects(coded.take(tested), corrected)
    unequal = (
        not_proportional(schema, coded, probability, _LEAST_GAIN) if isinstance(spec, OrdinalSpec) else []
    )
    units, truth = Units(rows.weight, rows.groups).among(tested), (np.arange(len(tested)), rows.y[tested])
    own, mended = -floored_log(probability[tested][truth]), -floored_log(corrected[truth])
    error = units.standard_error(own - mended)
    adequate = not (unequal or _is_clear(units.mean(own - mended), error))
    advice = _FREE_ODDS if unequal else "" if adequate else _advice(learner)
    return FitCheck(adequate, max(units.mean(own), 0.0), max(units.mean(mended), 0.0), error, advice, unequal)


def _is_clear(gain: float, standard_error: float) -> bool:
    return gain > max(_CLEAR * standard_error, _LEAST_GAIN)


def _kinds(spec: Spec, rows: Dataset) -> Kinds:
    """The correction reads the model's columns, but may bend a number that the model takes as it is."""
    if isinstance(spec, CalibratedSpec) and isinstance(spec.estimator, Spec):
        return _kinds(spec.estimator, rows)
    if spec.kinds is None and (frame := as_frame(rows.table)) is not None:
        return dict.fromkeys(column_names(frame.select_dtypes("number")), "auto")
    return spec.kinds or "auto"


def _advice(learner: Learner) -> str:
    if isinstance(learner, PoolSpec):
        return "Try a pool with more flexible candidates, or a prior with a larger radial_scale."
    advice = "Try the pool (AutoClassifier, or --model auto)"
    if not isinstance(learner, Spec) or isinstance(learner, CalibratedSpec):
        return f"{advice}."
    if learner.takes_scores:
        return "Try another calibrator, or GPClassifier on the scores."
    if isinstance(learner, LogisticSpec):
        return f"{advice}; or a formula with a spline, a logarithm or an interaction."
    bent = ' If some columns are not continuous, kinds="auto" may be enough.' * (learner.kinds is None)
    return f"{advice}, or AutoClassifier([clf]) for this model with its correction.{bent}"
