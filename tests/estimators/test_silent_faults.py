"""Tables that would give a wrong answer with no word of it."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.models.parts.generative import GenerativeModel
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error::latentzoo.DataWarning",
)
RNG = np.random.default_rng(0)
NOISE, SORTED = pd.DataFrame(RNG.normal(size=(120, 2)), columns=["u", "v"]), np.repeat(["a", "b"], 60)
MARGIN = RNG.normal(0, 1, 400)
OUTCOME = 1 * (RNG.random(400) < expit(2 * MARGIN))


def doubts(fitted):
    return [notice for notice in fitted.schema_.notices if notice.is_doubt]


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
    ids=["rising", "falling by 2", "with gaps", "shuffled", "with a blank"],
)
def test_a_serial_number_is_left_out(tag):
    with pytest.warns(lz.DataNotice, match="'tag' is left out"):
        assert lda().fit(NOISE.assign(tag=tag), SORTED).schema_.features == list(NOISE)


def test_a_measurement_that_the_rows_are_sorted_by_is_kept_and_questioned():
    with pytest.warns(lz.DataWarning, match="'size' looks like a serial number"):
        assert "size" in lda().fit(NOISE.assign(size=np.arange(1, 121) ** 4), np.arange(120) % 2).kinds_


def test_whole_measurements_are_not_taken_for_serial_numbers():
    table = NOISE.assign(income=RNG.integers(10**4, 10**7, 120), age=np.sort(RNG.integers(20, 80, 120)))
    assert table["income"].is_unique and not doubts(lda().fit(table, np.arange(120) % 2))


@pytest.mark.slow
def test_the_reports_opening_warns_of_a_serial_number(tmp_path):
    with pytest.warns(lz.DataWarning):
        path = lz.report(
            lda(),
            NOISE.assign(size=np.arange(1, 121) ** 4),
            np.arange(120) % 2,
            tmp_path / "r.html",
            cv=2,
            baseline=False,
        )
    page = Page(path)
    cautions = [
        "".join(item.itertext()) for item in page.sections["conclusion"].findall(".//li[@class='caution']")
    ]
    assert any("'size' looks like a serial number" in text for text in cautions)


@pytest.mark.parametrize(("code", "share"), [(-999, 0.35), (9999, 0.6), (-99.9, 0.85)])
def test_a_code_for_unknown_is_named_however_common_it_is(code, share):
    table = NOISE.assign(u=NOISE["u"].mask(np.arange(120) % 20 < 20 * share, code))
    with pytest.warns(lz.DataWarning, match=f"'u' has {code} in row 0 and"):
        assert lda().fit(table, SORTED).schema_.n_missing == round(120 * share)
    with pytest.warns(lz.DataWarning, match=f"The value {code} in .*'u'"):
        lda().set_params(kinds=None).fit(table, SORTED)


@pytest.mark.parametrize("labels", [[-1, 0, 1], [-1.0, 0.0, 1.0, 2.0], ["-1", "1", "2"]])
def test_minus_one_beside_class_codes_is_questioned(labels):
    with pytest.warns(lz.DataWarning, match="The label -1 is taken as a class"):
        lda().fit(NOISE, np.resize(labels, 120))


@pytest.mark.parametrize("labels", [[-1, 1], [-1, 0], [-2, -1, 0, 1, 2]])
def test_minus_one_as_a_sign_or_on_a_scale_is_a_plain_class(labels):
    assert not doubts(lda().fit(NOISE, np.resize(labels, 120)))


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


def written(path, template, labelled=True):
    table = NOISE.assign(v=[template.format(20 + value) for value in NOISE.v.round(1)])
    (table.assign(y=SORTED) if labelled else table).to_csv(path, index=False)
    return str(path)


@pytest.mark.parametrize(
    ("then", "now", "status", "words"),
    [
        ("{} g", "{} kg", 1, "'v' was written in 'g' in training, but is written in 'kg'"),
        ("${}", "€{}", 1, "in '$' in training, but is written in '€'"),
        ("{}%", "{}", 0, "'v' was written in '%' in training, but is written without a unit"),
        ("{}", "{}%", 0, "'v' was written without a unit in training, but is written in '%'"),
        ("{} g", "{}g", 0, None),
    ],
)
@pytest.mark.filterwarnings("default::latentzoo.DataWarning")
def test_a_saved_model_remembers_units(tmp_path, capsys, then, now, status, words):
    lda().fit(*lz.read_labelled(written(tmp_path / "train.csv", then))).save(model := str(tmp_path / "m.nc"))
    assert main(["predict", model, written(tmp_path / "new.csv", now, labelled=False)]) == status
    said = capsys.readouterr().err
    assert words in said if words else "was written" not in said


def test_a_row_of_units_is_remembered_too(tmp_path):
    for unit in ("g", "kg"):
        (tmp_path / unit).write_text(
            f"u,v,y\ncm,[{unit}],\n" + NOISE.assign(y=SORTED).to_csv(index=False, header=False)
        )
    with pytest.raises(lz.InputError, match=r"'v' was written in 'g' .* in 'kg'"):
        lda().fit(*lz.read_labelled(tmp_path / "g")).predict(lz.read_table(tmp_path / "kg"))


@pytest.mark.parametrize("model", [lda(), lz.LocalizedLDA(10, inference="em", standardize=False)])
@pytest.mark.parametrize("kinds", [None, "auto"])
@pytest.mark.parametrize(("name", "value"), [("fixed", 1e6), ("total", 50.0), ("lab", "south")])
def test_a_constant_or_a_total_that_changes_is_named(model, kinds, name, value):
    table = NOISE.assign(fixed=3.0, total=NOISE.u + NOISE.v, lab="north")
    model.set_params(kinds=kinds).fit(table, SORTED).predict(table.assign(u=table.u.mask(table.v > 1)))
    model.predict(NOISE)
    table.loc[7, name] = value
    with pytest.warns(lz.DataWarning, match=f"column '{name}'.* 1 of these rows, first in row 7"):
        model.predict_table(table)


@pytest.mark.filterwarnings("default::latentzoo.DataWarning")
def test_a_changed_constant_is_named_in_an_array_and_on_the_command_line(tmp_path, capsys):
    with pytest.warns(lz.DataWarning, match="column 'x2'"):
        lda().fit(NOISE.assign(c=0).to_numpy(), SORTED).predict(NOISE.assign(c=1).to_numpy())
    lda().fit(NOISE.assign(c=0), SORTED).save(model := str(tmp_path / "m.nc"))
    for new in (NOISE, NOISE.assign(c=1)):
        new.to_csv(tmp_path / "new.csv", index=False)
        assert main(["predict", model, str(tmp_path / "new.csv")]) == 0
        assert ("column 'c'" in capsys.readouterr().err) == ("c" in new)


def test_gaps_that_depend_on_the_class_point_to_a_model_that_uses_them():
    chance = np.random.default_rng(1).random(120)
    telling = NOISE.assign(u=NOISE.u.mask(chance < np.where(SORTED == "a", 0.9, 0.1)))
    process = lz.GPClassifier(inference="em")
    for model, table, expected in [
        (lda(), telling, 1),
        (lz.LogisticClassifier(inference="em"), telling, 1),
        (process, telling, 0),
        (lda(), NOISE.mask(NOISE > 1), 0),
    ]:
        notices = model.fit(table, SORTED).schema_.notices
        assert sum("depends on the class in 'u'" in notice.text for notice in notices) == expected
    assert process.score(telling, SORTED) > 0.8


def test_compare_notes_a_model_that_leaves_columns_out():
    table, plain = (
        NOISE.assign(total=NOISE.u + NOISE.v),
        make_pipeline(StandardScaler(), LogisticRegression()),
    )
    notes = lz.compare({"ours": lda(), "theirs": plain}, table, SORTED)["note"]
    assert "leaves out 'total'" in notes["ours"] and not notes["theirs"]
    assert not lz.compare({"one": lda(), "other": lda()}, table, SORTED)["note"].any()


def test_the_log_likelihood_is_on_the_frames_index_and_absent_under_weights():
    table = NOISE.sample(frac=1, random_state=0)
    model = lz.GaussianClassifier("tied", draws=100, random_state=0).fit(table, SORTED)
    xr.testing.assert_allclose(
        model.idata_.log_likelihood["joint"], model.log_likelihood(table, SORTED)["joint"]
    )
    model.fit(table, SORTED, np.tile([0.5, 1.5], 60))
    with pytest.warns(lz.DataWarning, match="log_likelihood is left out"):
        assert "log_likelihood" not in {*model.idata_.children, *model.to_idata(table, SORTED).children}


@pytest.mark.parametrize("shares", ["weighted", "equal"])
def test_tiny_weights_give_a_wide_interval(shares):
    model = lz.LocalizedLDA(local_shares=shares, random_state=0).fit(NOISE, SORTED, np.full(120, 1e-6))
    table = model.predict_table(NOISE)
    assert (table.upper - table.lower).min() > 0.3


@pytest.mark.parametrize("max_iter", [1, 2, 7, 200])
def test_em_counts_every_pass_and_keeps_to_its_limit(max_iter, monkeypatch):
    passes, em_step = [], GenerativeModel.em_step

    def counting(*arguments):
        step = em_step(*arguments)
        return lambda *given: passes.append(1) or step(*given)

    monkeypatch.setattr(GenerativeModel, "em_step", counting)
    model = lz.HierarchicalMixtureClassifier(3, inference="em", n_init=1, max_iter=max_iter, tol=0)
    assert model.fit(NOISE, SORTED).n_iter_ == len(passes) == max_iter


@pytest.mark.parametrize(
    ("model", "stated", "absent"),
    [
        (lda(), "x | y=k ~ Normal(mu_k, Sigma)", "Wishart"),
        (lda().set_params(covariance_type="pooled", df=4), "x | y=k ~ StudentT(4, mu_k, Sigma_k)", "tied"),
        (lz.MixtureDiscriminantClassifier(1, covariance_type="diag"), "each Sigma_s is diagonal", "rank"),
        (lz.HierarchicalMixtureClassifier(1, covariance_type="tied"), "Normal(centre_j, Sigma /", "Sigma_"),
    ],
)
def test_a_model_states_the_form_that_was_fitted(model, stated, absent):
    equations = "\n".join(model.set_params(inference="em").fit(NOISE, SORTED).fit_.statement()[1])
    assert stated in equations and absent not in equations


@pytest.mark.slow
def test_the_report_on_lda_has_nothing_of_the_pooled_model(tmp_path):
    text = Page(lz.report(lda(), NOISE, SORTED, tmp_path / "report.html", baseline=False)).source
    assert "Linear discriminant analysis" in text and "shrinkage" in text
    assert "pooling" not in text and "Wishart" not in text
