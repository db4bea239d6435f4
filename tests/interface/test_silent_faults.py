"""Tables that would give a wrong answer with no word of it."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import latentzoo as lz
from tests.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error::latentzoo.DataWarning",
)
RNG = np.random.default_rng(0)
NOISE, SORTED = pd.DataFrame(RNG.normal(size=(120, 2)), columns=["u", "v"]), np.repeat(["a", "b"], 60)
MARGIN = RNG.normal(0, 1, 400)
OUTCOME = 1 * (RNG.random(400) < expit(2 * MARGIN))


def lda():
    return lz.GaussianClassifier("tied", inference="em", n_jobs=1, random_state=0)


@pytest.mark.parametrize(
    "tag",
    [
        np.arange(120),
        1000 - 2 * np.arange(120),
        np.cumsum(RNG.integers(1, 90, 120)),
        10 * RNG.permutation(200)[:120],
        np.where(np.arange(120) == 7, np.nan, np.arange(120)),
    ],
    ids=["from 0", "falling by 2", "with gaps", "shuffled", "with a blank"],
)
def test_a_serial_number_is_named(tag):
    with pytest.warns(lz.DataWarning, match="'tag' looks like a serial number"):
        lda().fit(NOISE.assign(tag=tag), SORTED)


def test_whole_measurements_are_not_taken_for_serial_numbers():
    table = NOISE.assign(income=RNG.integers(10**4, 10**7, 120), age=np.sort(RNG.integers(20, 80, 120)))
    assert table["income"].is_unique and lda().fit(table, SORTED).schema_.doubts == []


@pytest.mark.slow
def test_the_reports_opening_warns_of_a_serial_number(tmp_path):
    with pytest.warns(lz.DataWarning):
        path = lz.report(
            lda(), NOISE.assign(tag=range(120)), SORTED, tmp_path / "r.html", cv=2, baseline=False
        )
    page = Page(path)
    cautions = [
        "".join(item.itertext()) for item in page.sections["conclusion"].findall(".//li[@class='caution']")
    ]
    assert any("'tag' looks like a serial number" in text for text in cautions)


@pytest.mark.parametrize(("code", "share"), [(-999, 0.35), (9999, 0.6), (-99.9, 0.85)])
def test_a_code_for_unknown_is_named_however_common_it_is(code, share):
    with pytest.warns(lz.DataWarning, match=f"The value {code} in .*'u'"):
        lda().fit(NOISE.assign(u=NOISE["u"].mask(np.arange(120) % 20 < 20 * share, code)), SORTED)


@pytest.mark.parametrize("labels", [[-1, 0, 1], [-1.0, 0.0, 1.0, 2.0], ["-1", "1", "2"]])
def test_minus_one_beside_class_codes_is_questioned(labels):
    with pytest.warns(lz.DataWarning, match="The label -1 is taken as a class"):
        lda().fit(NOISE, np.resize(labels, 120))


@pytest.mark.parametrize("labels", [[-1, 1], [-1, 0], [-2, -1, 0, 1, 2]])
def test_minus_one_as_a_sign_or_on_a_scale_is_a_plain_class(labels):
    assert lda().fit(NOISE, np.resize(labels, 120)).schema_.doubts == []


@pytest.mark.parametrize(
    "use",
    [
        lambda score, y: lz.metrics.log_loss(y, score),
        lz.LogLinearCalibrator(inference="em").fit,
        lz.DirichletCalibrator(inference="em").fit,
    ],
)
def test_a_lone_score_that_runs_the_other_way_is_questioned(use):
    y = np.where(OUTCOME, "fraud", "ok")
    with pytest.warns(lz.DataWarning, match="read as that of 'ok', but runs the other way.*'p_fraud'"):
        use(pd.DataFrame({"score": expit(MARGIN)}), y)
    use(pd.DataFrame({"p_fraud": expit(MARGIN)}), y)


@pytest.mark.parametrize("unit", [60, 1e3, 1e6])
@pytest.mark.parametrize("inference", ["em", "gibbs"])
def test_large_margins_are_calibrated_to_the_true_curve(unit, inference):
    calibrator = lz.LogLinearCalibrator(scores="logit", inference=inference, draws=100, random_state=0)
    new = np.linspace(-2, 2, 9)
    found = calibrator.fit(unit * MARGIN, OUTCOME).predict_proba(unit * new)[:, 1]
    np.testing.assert_allclose(found, expit(2 * new), atol=0.1)  # three standard errors, from 400 rows


def test_a_classifier_with_vast_margins_is_calibrated_as_well_as_with_small_ones():
    X = 1000 * np.c_[MARGIN, RNG.normal(size=400)]
    frozen = FrozenEstimator(SGDClassifier(random_state=0).fit(X, OUTCOME))
    margins = frozen.decision_function(X)
    best = LogisticRegression().fit(margins[:, None] / margins.std(), OUTCOME)
    clf = lz.CalibratedClassifier(
        frozen, lz.LogLinearCalibrator(scores="logit", inference="em"), n_jobs=1
    ).fit(X, OUTCOME)
    assert np.abs(clf.predict_proba(X) - best.predict_proba(margins[:, None] / margins.std())).max() < 0.08


def test_a_fit_to_ones_own_draws_is_never_refitted_as_the_stock_model(tmp_path):
    stock = lz.GaussianClassifier("tied", draws=100, random_state=0)
    own = sklearn.clone(stock).fit_from_draws(NOISE, SORTED, stock.fit(NOISE, SORTED).idata_)
    for refit in (
        lambda: lz.held_out(own, NOISE, SORTED),
        lambda: lz.compare([own], NOISE, SORTED),
        lambda: lz.check_fit(own, NOISE, SORTED, cv=2),
        lambda: own.importance(NOISE, SORTED),
        lambda: lz.report(own, NOISE, SORTED, tmp_path / "report.html"),
    ):
        with pytest.raises(lz.InputError, match=r"fit_from_draws.*priors=.*test table"):
            refit()
    loss = lz.compare({"own": own, "stock": stock}, NOISE, SORTED, method="loo")["log_loss"]
    assert loss["own"] == pytest.approx(loss["stock"])


@pytest.mark.parametrize("wrapping", ["pipeline", "search", "routed"])
def test_weights_reach_every_step_inside_a_calibrated_classifier(wrapping):
    weight, routed = np.where(NOISE["u"] > 0, 5.0, 1.0), wrapping == "routed"
    with sklearn.config_context(enable_metadata_routing=routed):
        steps = [StandardScaler(), LogisticRegression()]
        steps = [step.set_fit_request(sample_weight=True) if routed else step for step in steps]
        member = make_pipeline(FunctionTransformer(), *steps)
        member = (
            GridSearchCV(member, {"standardscaler__with_std": [True]}, cv=2)
            if wrapping == "search"
            else member
        )
        calibrator = lz.LogLinearCalibrator(inference="em")
        fitted = lz.CalibratedClassifier(member, calibrator, 2, n_jobs=2).fit(NOISE, SORTED, weight)
    whole = getattr(fitted.estimator_, "best_estimator_", fitted.estimator_)
    np.testing.assert_allclose(whole[1].mean_, np.average(NOISE, axis=0, weights=weight))
    direct = LogisticRegression().fit(whole[:-1].transform(NOISE), SORTED, sample_weight=weight)
    np.testing.assert_allclose(whole[-1].coef_, direct.coef_, atol=1e-6)
