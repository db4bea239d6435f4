"""Awkward and bad scores, and the interface that the calibrators share."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import latentzoo as lz
from latentzoo.metrics import log_loss
from tests.fitting.calibration.simulated import POINT, QUICK, logits_and_labels, scores_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = np.array(["ant", "bee", "cat"])
KINDS = {
    "loglinear": lz.LogLinearCalibrator,
    "dirichlet": lz.DirichletCalibrator,
    "mapping": lz.CouplingCalibrator,
    "assignment": partial(lz.CouplingCalibrator, method="assignment"),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def table(make, n_rows=120, seed=0):
    logits, y = logits_and_labels(n_rows, 3, seed)
    return scores_for(make(), logits), NAMES[y]


@each_kind
def test_the_common_interface(make, tmp_path):
    scores, y = table(make, 60)
    fitted = make(**QUICK).fit(scores, y)
    new = pd.DataFrame(scores[:9], index=list("abcdefghi"))
    probability, result = fitted.predict_proba(new), fitted.predict_table(new)
    assert_allclose(probability.sum(axis=1), 1)
    assert_allclose(fitted.predict_draws(new).mean(("chain", "draw")), probability)
    assert_allclose(fitted.predict_proba(scores[3:4]), probability[3:4], rtol=1e-12)
    assert result.index.equals(new.index)
    assert ((result.lower < result.probability) & (result.probability < result.upper)).mean() > 0.7
    assert dict(fitted.idata_.posterior.sizes).items() >= {"chain": 2, "draw": 100}.items()
    fitted.save(tmp_path / "model.nc")
    assert_array_equal(lz.load(tmp_path / "model.nc").predict_proba(new), probability)
    assert_array_equal(make(**QUICK | {"n_jobs": 2}).fit(scores, y).predict_proba(new), probability)


@each_kind
@pytest.mark.parametrize("spelling", ["{}", "p_{}", "score.{}", " {} "])
def test_named_columns_may_come_in_any_order(make, spelling):
    scores, y = table(make)
    expected = make(**POINT).fit(scores, y).predict_proba(scores)
    frame = pd.DataFrame(scores, columns=[spelling.format(name.title()) for name in NAMES])
    fitted = make(**POINT).fit(frame.iloc[:, [2, 0, 1]], y)
    assert_allclose(fitted.predict_proba(frame.iloc[:, [1, 2, 0]].assign(id="x")), expected, atol=1e-9)
    assert_allclose(fitted.predict_proba(pl.from_pandas(frame)), expected, atol=1e-9)


@each_kind
def test_classes_gives_the_order_of_unnamed_columns(make):
    scores, y = table(make)
    fitted = make(classes=NAMES[[2, 0, 1]], **POINT).fit(scores[:, [2, 0, 1]], y)
    assert_array_equal(fitted.classes_, NAMES)
    expected = make(**POINT).fit(scores, y).predict_proba(scores)
    assert_allclose(fitted.predict_proba(scores[:, [2, 0, 1]]), expected, atol=1e-9)


def test_a_results_table_can_be_calibrated_again():
    scores, y = table(lz.LogLinearCalibrator)
    results = lz.LogLinearCalibrator(**POINT).fit(scores, y).predict_table(scores)
    with pytest.warns(lz.DataNotice, match="not scores.*'label'"):
        again = lz.LogLinearCalibrator(**POINT).fit(results, y)
    assert_allclose(again.predict_proba(results), results.filter(regex="^p_"), atol=0.1)


def test_whole_number_labels_find_their_columns():
    logits, y = logits_and_labels(100, 3)
    frame = pd.DataFrame(softmax(logits, axis=1), columns=["p_2", "p_10", "p_11"])
    fitted = lz.LogLinearCalibrator(**POINT).fit(frame.iloc[:, ::-1], np.array([2.0, 10, 11])[y])
    assert_allclose(fitted.predict_proba(frame), frame, atol=0.2)


def test_pairs_may_be_named_either_way_round():
    logits, y = logits_and_labels(100, 3)
    code = lz.code_matrix("all_pairs", NAMES)
    margins = pd.DataFrame(logits @ code.to_numpy(), columns=code.columns)
    turned = margins.iloc[:, ::-1].assign(cat_vs_ant=-margins.ant_vs_cat).drop(columns="ant_vs_cat")
    one, other = (
        lz.CouplingCalibrator("all_pairs", **POINT).fit(m, NAMES[y]).predict_proba(m)
        for m in (margins, turned)
    )
    assert_allclose(one, other)
    with pytest.raises(lz.InputError, match="named by class"):
        lz.CouplingCalibrator("all_pairs").fit(pd.DataFrame(logits, columns=NAMES), NAMES[y])


@each_kind
def test_two_classes_need_only_one_column(make):
    logits, y = logits_and_labels(150, 2)
    scores, y = scores_for(make(), logits), NAMES[y]
    second = make(**POINT).fit(scores[:, 1], y).predict_proba(scores[:, 1])
    first = pd.Series(scores[:, 0], name="p_ant")
    assert_allclose(make(**POINT).fit(first, y).predict_proba(first), second, atol=1e-6)
    assert np.abs(second - softmax(logits, axis=1)).mean() < 0.08


@each_kind
def test_a_weight_counts_as_repeats(make):
    scores, y = table(make)
    weight = np.arange(len(y)) % 3
    weighted = make(**POINT).fit(scores, y, weight)
    repeated = make(**POINT).fit(scores.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.predict_proba(scores), repeated.predict_proba(scores), atol=1e-6)


@each_kind
def test_unlabelled_rows_are_counted_and_are_no_class(make):
    scores, y = table(make, 300)
    partly = np.where(np.arange(300) < 250, y, None)
    with pytest.warns(lz.DataNotice, match="without a label: 50 of 300"):
        fitted = make(**POINT).fit(scores, partly)
    expected = make(**POINT).fit(scores[:250], y[:250]).predict_proba(scores)
    assert np.abs(fitted.predict_proba(scores) - expected).mean() < 0.01


@pytest.mark.parametrize(
    "coarsen",
    [
        lambda p: np.where(p < 0.1, 0, p) / np.where(p < 0.1, 0, p).sum(axis=1, keepdims=True),
        lambda p: p.round(1),
        lambda p: (p == p.max(axis=1, keepdims=True)).astype(int),
    ],
    ids=["zeros and ones", "rounded", "hard votes"],
)
@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
@each_kind
def test_coarse_scores_give_useful_probabilities(make, coarsen):
    logits, y = logits_and_labels(2400, 3)
    scores = coarsen(softmax(logits, axis=1))
    calibrated = make(**POINT).fit(scores[:400], y[:400]).predict_proba(scores[400:])
    # The vote and its accuracy alone give this much; a uniform guess gives 1.10.
    accuracy = np.mean(logits.argmax(axis=1) == y)
    from_the_vote = -accuracy * np.log(accuracy) - (1 - accuracy) * np.log((1 - accuracy) / 2)
    assert log_loss(y[400:], calibrated) < from_the_vote + 0.05


@each_kind
@pytest.mark.parametrize("named", [True, False])
def test_an_absent_class_keeps_its_column(make, named):
    scores, y = table(make, 90)
    frame, seen = pd.DataFrame(scores, columns=NAMES), y != "bee"
    calibrator, given = (make(**QUICK), frame) if named else (make(classes=NAMES, **QUICK), scores)
    with pytest.warns(lz.DataWarning, match="No calibration row has the class 'bee'"):
        calibrator.fit(given[seen], y[seen])
    assert_array_equal(calibrator.classes_, NAMES)
    bee = calibrator.predict_proba(given)[:, 1]
    assert bee.min() > 0
    assert bee[~seen].mean() > max(0.02, bee[seen].mean())


@each_kind
def test_twenty_correct_rows_stay_modest(make):
    logits, y = logits_and_labels(420, 3)
    scores = scores_for(make(), logits)
    fitted = make(**QUICK).fit(scores[:20], logits[:20].argmax(axis=1))
    assert log_loss(y[20:], fitted.predict_proba(scores[20:])) < np.log(3)


@pytest.mark.slow
def test_calibrated_scores_of_ten_classes_stay_near_no_change():
    divergences = []
    for seed in range(4):
        logits, y = logits_and_labels(300, 10, seed)
        truth = softmax(logits, axis=1)
        fitted = lz.LogLinearCalibrator(**QUICK).fit(truth[:100], y[:100])
        divergences.append(np.sum(truth * np.log(truth / fitted.predict_proba(truth)), axis=1).mean())
    # Fitting all 99 free parameters would cost about 99 / (2 * 100) nats a row.
    assert np.mean(divergences) < 0.05


def test_logits_are_refused_as_probabilities_and_probabilities_questioned_as_logits():
    logits, y = logits_and_labels(50, 3)
    fitted = lz.LogLinearCalibrator(**POINT).fit(softmax(logits, axis=1), y)
    for call in (lambda: lz.LogLinearCalibrator().fit(logits, y), lambda: fitted.predict(logits)):
        with pytest.raises(lz.InputError, match=r'row 0, .* not a probability.*scores="logit"'):
            call()
    with pytest.raises(lz.InputError, match="sum to"):
        lz.LogLinearCalibrator().fit(np.abs(logits) / 100, y)
    with pytest.warns(lz.DataWarning, match="look like probabilities"):
        lz.LogLinearCalibrator(scores="logit", **POINT).fit(softmax(logits, axis=1), y)


@each_kind
def test_bad_tables_are_refused(make):
    scores, y = table(make)
    gap = pd.DataFrame(scores, columns=NAMES).mask(lambda frame: frame == scores[4, 1])
    with pytest.raises(lz.InputError, match="row 4, column 'bee' is missing"):
        make().fit(gap, y)
    with pytest.raises(lz.InputError, match="row 4, column 'x1' is missing"):
        make(**POINT).fit(scores, y).predict(gap.to_numpy())
    with pytest.raises(lz.InputError, match=r"have 2 columns, but .* 3"):
        make().fit(scores[:, :2], y)
    with pytest.raises(lz.InputError, match="no column for 'bee'"):
        make().fit(pd.DataFrame(scores, columns=["cat", "bea", "ant"]), y)
    with pytest.raises(lz.InputError, match="'cat', which is not among"):
        make(classes=["ant", "bee", "cow"]).fit(scores, y)
    with pytest.warns(lz.DataNotice, match="by position: 'u' as 'ant'"):
        make(**POINT).fit(pd.DataFrame(scores, columns=list("uvw")), y)


def test_an_identifier_is_not_taken_for_a_class():
    logits, y = logits_and_labels(50, 3)
    frame = pd.DataFrame(logits, columns=NAMES).assign(id=np.arange(50))
    with pytest.raises(lz.InputError, match="'id'"):
        lz.DirichletCalibrator().fit(frame, NAMES[y])
    with pytest.warns(lz.DataNotice, match=r"left out: \['id'\]"):
        assert len(lz.DirichletCalibrator(classes=NAMES, **POINT).fit(frame, NAMES[y]).classes_) == 3


def test_columns_must_fit_the_code_matrix():
    logits, y = logits_and_labels(50, 4)
    with pytest.raises(lz.InputError, match="4 columns, but the code matrix for 4 classes has 6"):
        lz.DirichletCalibrator("all_pairs").fit(logits, y)


@each_kind
def test_scores_far_outside_the_training_range_give_probabilities(make):
    scores, y = table(make)
    extreme = scores_for(make(), np.array([[1e9, -1e9, 0], [-1e9, -1e9, -1e9], [1e9, 1e9, 1e9]]))
    probability = make(**POINT).fit(scores, y).predict_proba(extreme)
    assert_allclose(probability.sum(axis=1), 1)
    assert probability.min() > 0
    assert probability[0].argmax() == 0
