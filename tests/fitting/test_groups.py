"""Groups reach every fold: those of a score, and those that a fit makes for itself."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentzoo as lz
from latentzoo.evaluation.cross_validation import is_fit_to
from latentzoo.fitting.run import ModelSpec
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import Fold

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EM = {"inference": "em", "random_state": 0, "n_jobs": 1}
SEARCH = lz.HierarchicalMixtureClassifier(n_init=1, max_iter=5, **EM)
WITH_FOLDS = {
    "lcm": lz.LatentClassifier(n_init=1, max_iter=5, **EM),
    "hm": SEARCH,
    "pool": lz.AutoClassifier([SEARCH, "lda"], cv=2, ranks=False, **EM),
    "calibrated": lz.CalibratedClassifier(
        SEARCH, lz.LogLinearCalibrator(**EM), cv=2, random_state=0, n_jobs=1
    ),
    "tasks": lz.CalibratedClassifier(SEARCH, lz.CouplingCalibrator(**EM), cv=2, random_state=0, n_jobs=1),
}


def visits(n_subjects=40, seed=0):
    """Six visits of each subject. The features tell who it is, and nothing about the class."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(n_subjects), 6)
    X = rng.normal(size=(n_subjects, 4))[subject] + rng.normal(size=(len(subject), 4)) * [0, 0.05, 0.05, 0.05]
    index = [f"{who}/{visit % 6}" for visit, who in enumerate(subject)]
    return pd.DataFrame(X, index, ["height", "a", "b", "c"]), pd.Series(subject % 2, index), subject


X, Y, SUBJECT = visits()


@pytest.fixture
def shared(monkeypatch):
    """For each fold that is made, how many subjects are on both sides, as the rows themselves tell."""
    counts, parts = [], Fold.parts

    def subjects(rows):
        if isinstance(rows, Dataset):
            return {name.partition("/")[0] for name in rows.index}
        return set(rows.x[:, 0].tolist())  # a subject's height never changes

    def watched(fold, data):
        train, test = parts(fold, data)
        counts.append(len(subjects(train) & subjects(test)))
        return train, test

    monkeypatch.setattr(Fold, "parts", watched)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_FOLDS)
def test_no_group_is_on_both_sides_of_a_fold_within_a_fit(name, shared):
    clone(WITH_FOLDS[name]).fit(X, Y, groups=SUBJECT)
    assert len(shared) >= 5 and not any(shared)


def test_without_groups_the_same_folds_part_the_subjects(shared):
    clone(SEARCH).fit(X, Y)
    assert min(shared) > 20


ROUTES = {
    "held_out": lambda model, **given: lz.held_out(model, X, Y, **given),
    "compare": lambda model, **given: lz.compare([model], X, Y, **given),
    "check_fit": lambda model, **given: lz.check_fit(model, X, Y, **given),
    "importance": lambda model, cv, **given: model.fit(X, Y, **given).importance(X, Y, "a", cv=cv),
    "report": lambda model, **given: lz.report(model, X, Y, "report.html", baseline=False, **given),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "name"),
    [
        *((route, "hm") for route in ROUTES if route != "report"),
        *(pytest.param("held_out", name, marks=pytest.mark.slow) for name in ("pool", "calibrated")),
        pytest.param("report", "hm", marks=pytest.mark.slow),
    ],
)
def test_nor_of_any_inner_or_outer_fold_of_a_score(route, name, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROUTES[route](clone(WITH_FOLDS[name]), cv=2, groups=SUBJECT)
    assert len(shared) >= 2 + 2 * 5 and not any(shared)


def test_localized_lda_is_tuned_without_the_querys_own_subject():
    by_row, by_subject = (lz.LocalizedLDA(**EM).fit(X, Y, groups=groups) for groups in (None, SUBJECT))
    assert by_row.search_["accuracy"].max() > 0.95
    assert by_subject.search_["accuracy"].max() < 0.5 + 3 * np.sqrt(0.25 / 40)


@pytest.mark.slow
def test_a_calibrator_does_not_learn_to_trust_a_memory_of_the_subjects():
    model, new = lz.CalibratedClassifier(KNeighborsClassifier(), random_state=0), visits(seed=1)[0]
    by_row, by_subject = (clone(model).fit(X, Y, groups=g).predict_proba(new) for g in (None, SUBJECT))
    assert by_row.max(axis=1).mean() > 0.9
    assert by_subject.max(axis=1).mean() < 0.5 + 3 * np.sqrt(0.25 / 40)


def test_a_standard_error_counts_the_groups():
    model = lz.GaussianClassifier("tied", **EM)
    losses = -lz.held_out(model, X, Y, groups=SUBJECT).pointwise["log_probability"]
    error = lz.compare([model], X, Y, groups=SUBJECT)["log_loss_se"].item()
    assert error == pytest.approx(stats.sem(losses.groupby(SUBJECT).mean()))


def test_a_splitter_that_parts_a_group_is_refused():
    for call in (
        lambda cv: lz.held_out(SEARCH, X, Y, cv=cv, groups=SUBJECT),
        lambda cv: clone(WITH_FOLDS["pool"]).set_params(cv=cv).fit(X, Y, groups=SUBJECT),
    ):
        with pytest.raises(lz.InputError, match="same group in both"):
            call(KFold(3, shuffle=True, random_state=0))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"groups": SUBJECT[1:]}, "X has 240 rows"),
        ({"groups": np.where(SUBJECT == 3, np.nan, SUBJECT)}, "Row 3/0 has no group"),
        ({"groups": pd.Series(SUBJECT)}, "different pandas indexes"),
        ({"groups": np.zeros(240)}, "one group"),
        ({"sample_weight": SUBJECT[1:]}, "X has 240 rows"),
        ({"sample_weight": SUBJECT - 1}, "-1.0 at position 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_does_not_fit_is_refused_before_any_fit(route, given, cause, monkeypatch):
    monkeypatch.setattr(ModelSpec, "fit", lambda *_: pytest.fail("It was fitted."))
    with pytest.raises(lz.InputError, match=cause):
        ROUTES[route](clone(SEARCH), cv=2, **given)


@pytest.mark.slow
def test_a_fit_lends_its_groups_until_it_is_saved(tmp_path):
    fitted = clone(SEARCH).fit(X, Y, groups=SUBJECT)
    assert "grouped" in fitted.importance(X, Y, "a", cv=2).attrs["method"]
    fitted.save(tmp_path / "model.nc")
    with pytest.raises(lz.InputError, match="fitted to these rows with groups"):
        lz.check_fit(lz.load(tmp_path / "model.nc"), X, Y)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_end_of_a_pipeline(routing, shared):
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), SEARCH)
        lz.held_out(pipeline, X, Y, cv=2, groups=SUBJECT, n_jobs=1)
    assert len(shared) >= 2 + 2 * 5 and not any(shared)


@pytest.mark.slow
def test_scikit_learn_routes_groups_and_weights_to_the_fit(shared):
    weight, halves = (
        np.random.default_rng(0).uniform(0.5, 2, len(X)),
        GroupKFold(2, shuffle=True, random_state=0),
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(SEARCH).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"groups": SUBJECT, "sample_weight": weight}
        found = cross_validate(
            model, X, Y, cv=halves, params=params, return_estimator=True, return_indices=True
        )
        GridSearchCV(model, {"df": [None, 5]}, cv=halves).fit(X, Y, **params)
    assert shared and not any(shared)
    train = found["indices"]["train"][0]
    direct = clone(SEARCH).fit(X.iloc[train], Y.iloc[train], weight[train], SUBJECT[train])
    np.testing.assert_array_equal(found["estimator"][0].predict_proba(X), direct.predict_proba(X))


def test_the_base_learners_tune_themselves_by_group():
    """By row, a memory of the subjects pays, and so the least regularisation wins."""
    svc, network = lz.LeastSquaresSVC(), lz.NetworkClassifier(10, random_state=0)
    by_row, by_subject = (
        [clone(model).fit(X, Y, groups=g) for model in (svc, network)] for g in (None, SUBJECT)
    )
    assert by_subject[0].C_ < by_row[0].C_
    assert by_subject[1].alpha_ > by_row[1].alpha_


def test_a_fit_knows_its_table_though_a_group_has_no_weight():
    design = {"sample_weight": 1.0 * (SUBJECT > 0), "groups": SUBJECT}
    assert is_fit_to(clone(SEARCH).fit(X, Y, **design).fit_, Dataset.read(X, Y, **design))


@pytest.mark.filterwarnings("ignore:.*repeat an earlier row")
def test_a_fit_remembers_that_its_rows_are_independent():
    copies, y = X[::6].loc[X.index[::6].repeat(3)], Y[::6].repeat(3)
    fits = (lz.GaussianClassifier(**EM).fit(copies, y, groups=groups) for groups in (None, False))
    methods = [fit.importance(copies, y, "a").attrs["method"] for fit in fits]
    assert ["copies" in method for method in methods] == [True, False]
