"""The report's figures against scikit-learn's, its findings against planted faults, and the page itself."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy import stats
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, recall_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import latentzoo as lz
from latentzoo.reporting import wording
from latentzoo.reporting.sections import data, sensitivity
from tests.reporting.page import Page, check_in_a_browser, needs_chromium, numbers
from tests.zoo import CLASSIFIERS, SHORT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)

MARKUP = r'<script>alert("$\x$")</script>'
FOLDS = KFold(3, shuffle=True, random_state=0)
QUICK = {"cv": 2, "n_jobs": 1}
LDA = lz.GaussianClassifier("tied", inference="em", prior="flat", n_jobs=1)
SECTIONS = [
    "conclusion", "data", "model", "parameters", "diagnostics", "performance", "reliability", "features",
    "adequacy", "checks", "rows",
]  # fmt: skip


def blobs(size=60, gap=2.5, n_classes=3):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(n_classes), size)
    x = rng.normal(size=(len(y), 3)) + gap * np.eye(3)[y]
    return pd.DataFrame(x, columns=["a", "b", "c"]), pd.Series(np.array(["x", "y", "z"])[y], dtype=object)


def awkward():
    """Missing cells, unlabelled rows, a class of one row, and columns that must be left out."""
    X, y = blobs(20)
    X.iloc[::9, 1], y.iloc[5::20], y.iloc[0] = np.nan, None, "lonely"
    return X.assign(constant=1.0, note="text"), y


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """One wrong label, one strange row, a skewed column, and markup in every name."""
    X, y = blobs()
    X = X.assign(c=1000 + 50 * X["c"], skewed=np.random.default_rng(1).lognormal(size=180), constant=1.0)
    X.loc[7, ["a", "b"]], y[7] = [5, -1], "y"
    X.loc[70, ["a", "b"]], y[100] = [-7, 9], None
    X = X.rename(index={7: MARKUP}, columns={"skewed": MARKUP})
    y = y.set_axis(X.index).replace({"z": f"={MARKUP}"})
    new = X.iloc[[1, 130, 2]].set_axis(["first", "second", "strange"]).assign(b=[0, 0, -40])
    classifier = lz.GaussianClassifier("tied", chains=2, draws=150, tune=20, thin=1, n_jobs=1, random_state=0)
    classifier.set_params(kinds=None)  # or a power would mend the skew
    path = tmp_path_factory.mktemp("report") / "report.html"
    assert lz.report(classifier.fit(X, y), X, y, str(path), new, title=MARKUP, cv=3, n_jobs=1) == path
    return Page(path), classifier, X, new


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    X, y = blobs()
    return (
        Page(lz.report(LDA, X, y, tmp_path_factory.mktemp("report") / "lda.html", cv=FOLDS, n_jobs=1)),
        X,
        y,
    )


@pytest.mark.slow
def test_the_conclusion_comes_first_and_answers_three_questions(planted):
    page = planted[0]
    assert list(page.sections) == [*SECTIONS, "sensitivity", "more-rows", "predictions", "record"]
    questions = ["".join(heading.itertext()) for heading in page.sections["conclusion"].iter("h2")]
    assert questions == ["How good is it?", "Can the sampler be trusted?", "Which rows need a second look?"]
    assert "Yes, it converged" in page.text("conclusion")
    assert f"latentzoo {lz.__version__}" in page.text("record")


@pytest.mark.slow
def test_the_scores_are_held_out_and_equal_scikit_learns(plain):
    page, X, y = plain
    expected = cross_val_predict(
        LinearDiscriminantAnalysis(solver="lsqr"), X, y, cv=FOLDS, method="predict_proba"
    )
    predicted = np.unique(y)[expected.argmax(axis=1)]
    scores, by_class = page.tables("performance")
    accuracy, loss, brier = (numbers(cell) for cell in scores.loc["This classifier"].iloc[:3])
    assert accuracy[0] == pytest.approx(100 * accuracy_score(y, predicted), abs=0.05)
    wilson = stats.binomtest(int((predicted == y).sum()), len(y)).proportion_ci(0.9, "wilson")
    assert accuracy[1:] == pytest.approx([100 * end for end in wilson], abs=0.4)
    losses = -np.log(expected[np.arange(len(y)), pd.factorize(y, sort=True)[0]])
    assert loss == pytest.approx(
        [log_loss(y, expected), *stats.ttest_1samp(losses, 0).confidence_interval(0.9)], abs=6e-4
    )
    assert brier[0] == pytest.approx(brier_score_loss(y, expected), abs=6e-4)
    recall = [numbers(cell)[0] / 100 for cell in by_class.iloc[:, 0]]
    assert recall == pytest.approx(recall_score(y, predicted, average=None), abs=6e-4)
    assert numbers(scores.loc["Class shares alone", "Log loss"])[0] == pytest.approx(np.log(3), abs=6e-4)


def test_a_sound_model_draws_no_caution(plain):
    page = plain[0]
    assert "taken at face value" in page.text("conclusion")
    assert "reproduces the distribution" in page.text("conclusion")
    assert "no prior" in page.text("sensitivity")
    assert not page.root.findall(".//*[@class='caution']")
    assert not hasattr(LDA, "classes_") and LDA.random_state is None
    assert not plt.get_fignums()


def test_planted_faults_are_found(planted):
    page = planted[0]
    mislabelled, unfamiliar, *_ = page.tables("rows")
    assert mislabelled.index[0] == MARKUP
    assert "70" in unfamiliar.index
    assert f"It fails on {MARKUP}." in page.text("conclusion")
    assert "Do not rely on the label of row strange" in page.text("conclusion")
    assert "'constant' is left out" in page.text("data")


def test_priors_and_fits_are_in_the_users_units(planted):
    page, _, X, _ = planted
    row = page.tables("model")[1].loc["c"].str.replace(",", "")
    assert numbers(row["Class mean, fitted"]) == pytest.approx([1000, 1125], abs=15)
    assert numbers(row["Class SD, fitted"])[0] == pytest.approx(50, abs=8)
    low, high = numbers(row["Class mean, prior"])
    assert low < 1000 and 1125 < high < X["c"].mean() + 10 * X["c"].std()


def test_new_rows_are_listed_and_embedded(planted):
    page, classifier, _, new = planted
    expected, (shown, unlabelled) = classifier.predict_table(new), page.tables("predictions")
    assert shown["Predicted"].to_dict() == expected["label"].to_dict()
    assert unlabelled.index.tolist() == ["100"]
    address = page.sections["predictions"].find(".//a").get("href")
    saved = pd.read_csv(io.BytesIO(base64.b64decode(address.partition(",")[2])), index_col=0)
    assert saved["probability"].to_dict() == pytest.approx(expected["probability"].to_dict())
    assert saved.loc["second", "label"].startswith("'=")  # no live formula


def test_user_text_is_escaped_and_nothing_is_fetched(planted):
    page = planted[0]
    assert "<script" not in page.source
    assert page.root.find(".//h1").text == MARKUP
    assert all(
        address.startswith(("#", "data:")) for address in re.findall(r'(?:src|href)="([^"]*)', page.source)
    )
    for image in page.root.iter("img"):
        drawing = ElementTree.fromstring(base64.b64decode(image.get("src").partition(",")[2]))
        assert image.get("alt") and not drawing.findall(".//{*}script")


@pytest.mark.slow
def test_labels_that_hang_on_the_prior_are_listed(tmp_path):
    X, y = blobs(6, gap=1.0)
    prior = lz.MixturePrior(shrinkage=20)
    classifier = lz.GaussianClassifier("full", inference="em", prior=prior, random_state=0, n_jobs=1)
    page = Page(lz.report(classifier, X, y, tmp_path / "r.html", **QUICK))
    labels = [clone(classifier).set_params(prior=prior.scaled(f)).fit(X, y).predict(X) for f in (1, 0.25, 4)]
    changed = np.flatnonzero((labels[0] != labels[1]) | (labels[0] != labels[2]))
    assert len(changed)
    assert sorted(map(int, page.tables("sensitivity")[1].index)) == changed.tolist()


@pytest.mark.slow
def test_copied_rows_count_once_when_they_are_grouped(tmp_path):
    X, y = blobs(8, gap=1.0, n_classes=2)
    groups = np.repeat(np.arange(16), 10)
    page = Page(
        lz.report(
            LDA, X.to_numpy()[groups], y.to_numpy()[groups], tmp_path / "r.html", groups=groups, **QUICK
        )
    )
    accuracy, lower, upper = numbers(page.tables("performance")[0].loc["This classifier", "Accuracy"])
    wilson = stats.binomtest(round(0.16 * accuracy), 16).proportion_ci(0.9, "wilson")
    assert [lower / 100, upper / 100] == pytest.approx(list(wilson), abs=0.03)
    assert "grouped cross-validation" in page.text("performance")
    assert "the rows are too few to tell" in page.text("conclusion")


@pytest.mark.slow
def test_a_calibrator_is_set_beside_its_raw_scores(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([1, 1, 1], 200)
    y = rng.multinomial(1, truth).argmax(axis=1)
    sharp = truth**4 / (truth**4).sum(axis=1, keepdims=True)
    page = Page(
        lz.report(
            lz.LogLinearCalibrator("temperature", floor=1e-15, **SHORT),
            sharp,
            y,
            tmp_path / "r.html",
            **QUICK,
        )
    )
    raw = page.tables("performance")[0].loc["Uncalibrated scores", "Log loss"]
    assert numbers(raw)[0] == pytest.approx(log_loss(y, sharp), abs=6e-4)
    assert "better than the uncalibrated scores" in page.text("conclusion")
    _, lower, upper = numbers(page.tables("model")[1].loc["log_temperature", "Fitted"])
    assert lower - 0.2 < np.log(4) < upper + 0.2
    assert numbers(page.tables("model")[1].loc["log_temperature", "Prior"]) == pytest.approx(
        stats.norm.interval(0.9, scale=lz.LogLinearPrior().temperature_sd), abs=0.25
    )


@pytest.mark.slow
def test_naive_bayes_on_copied_columns_is_called_too_confident(tmp_path):
    X, y = blobs(gap=1.0)
    copies = np.tile(X, 5) + np.random.default_rng(1).normal(0, 0.01, (180, 15))
    page = Page(
        lz.report(lz.GaussianClassifier("diag", inference="em"), copies, y, tmp_path / "r.html", **QUICK)
    )
    assert "The probabilities are too confident" in page.text("conclusion")
    assert "worse than logistic regression's" in page.text("conclusion")


def test_a_class_that_y_lacks_takes_no_other_classs_probability():
    rng = np.random.default_rng(0)
    y = np.tile(["a", "b"], 30)
    scores = pd.DataFrame(rng.dirichlet([2, 2, 1], 60), columns=["a", "b", "c"])
    calibrator, (train, test) = lz.LogLinearCalibrator(inference="em"), np.split(np.arange(60), 2)
    held = lz.held_out(calibrator, scores, y, cv=[(train, test)])
    with pytest.warns(lz.DataWarning, match="No calibration row"):
        expected = calibrator.fit(scores[:30], y[train]).predict_proba(scores[30:])[:, :2]
    np.testing.assert_allclose(held.probabilities, expected / expected.sum(axis=1, keepdims=True))


@pytest.mark.slow
def test_a_fit_to_other_rows_is_replaced_and_a_failed_section_is_named(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise MemoryError("no room")

    X, y = blobs(15)
    monkeypatch.setattr(sensitivity, "vary", fail)
    with pytest.warns(lz.DataWarning) as caught:
        page = Page(lz.report(clone(LDA).fit(X + 1, y), X, y, tmp_path / "r.html", **QUICK))
    assert [str(warning.message)[:30] for warning in caught] == [
        "The classifier was fitted to o",
        "The report's section 'Sensitiv",
    ]
    assert "fitted to other rows" in page.text("conclusion") and "is missing" in page.text("conclusion")
    assert "MemoryError: no room" in page.text("sensitivity")


def test_an_interrupted_run_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def interrupt(study):
        raise KeyboardInterrupt

    (tmp_path / "r.html").write_text("earlier")
    monkeypatch.setattr(data, "describe", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lz.report(LDA, *blobs(10), tmp_path / "r.html", **QUICK)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classifier": LogisticRegression()}, "Wrap any other classifier"),
        ({"classifier": lz.GaussianClassifier}, "not GaussianClassifier itself"),
        ({"path": "nowhere/r.html"}, "does not exist"),
        ({"path": "r.pdf"}, "End the name in .html"),
        ({"new": pd.DataFrame({"a": [1.0]})}, "rows in new.*lacks the columns 'b', 'c'"),
        ({"cv": 1}, "cv must be"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"ci_prob": 90}, "ci_prob"),
        ({"random_state": "x"}, "random_state"),
    ],
)
def test_bad_input_is_refused_in_a_sentence(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(10)
    with pytest.raises(lz.InputError, match=message):
        lz.report(**{"classifier": LDA, "X": X, "y": y} | change)
    assert not list(tmp_path.iterdir())


def test_rounding_never_claims_certainty_or_hides_a_difference():
    assert [wording.percent(share) for share in (0, 1e-5, 0.99999, 1)] == [
        "0.0%",
        "<0.1%",
        ">99.9%",
        "100.0%",
    ]
    assert [wording.chance(value) for value in (0.0, 0.5, 0.999)] == ["<0.01", "0.50", ">0.99"]
    for value, spread in [(1.5184, 0.003), (3e-12, 1e-13), (4e15, 1e12), (1200.0, 300.0)]:
        written = float(wording.measurement(value, spread).replace(",", "").replace("\N{MINUS SIGN}", "-"))
        assert abs(written - value) < spread / 20


def check_complete(classifier, X, y, folder):
    """Every section is made, for a classifier that is fitted already and must not be fitted again."""
    page = Page(lz.report(classifier.fit(X, y), X, y, folder / "r.html", X[:3], **QUICK))
    is_pool, takes_scores = isinstance(classifier, lz.AutoClassifier), classifier.fit_.spec.takes_scores
    absent = {"adequacy": is_pool, "features": takes_scores or np.ndim(X) == 1}
    absent["parameters"] = (classifier.summary()["kind"] == "constant").all()
    sections = [name for name in SECTIONS if not absent.get(name)]
    made = [name for name in page.sections if name != "decisions"]  # only two classes have those unasked
    more_rows = ["more-rows"] * (classifier.fit_.n_draws > 1)
    assert made == [*sections, "sensitivity", *more_rows, "predictions", "record"]
    assert len(page.sections["conclusion"].findall(".//article")) == 3
    assert "fitted to other rows" not in page.source
    assert not re.search(r"\b(nan|inf)\b", "".join(map(page.text, page.sections)))
    assert page.tables("predictions")[0]["Predicted"].tolist() == [str(k) for k in classifier.predict(X[:3])]
    return page


POOL = lz.AutoClassifier(
    {"qda": CLASSIFIERS["gaussian"], "llda": CLASSIFIERS["llda"]}, cv=2, chains=2, draws=40
)
EVERY_CLASSIFIER = (
    CLASSIFIERS
    | {f"{name}-em": clone(CLASSIFIERS[name]).set_params(inference="em") for name in ("lcm", "hm", "llda")}
    | {"pool": POOL, "pool-em": lz.AutoClassifier(cv=2, inference="em", ranks=False)}
)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_CLASSIFIER)
def test_every_classifier_gets_a_whole_report_on_an_awkward_table(name, tmp_path):
    page = check_complete(clone(EVERY_CLASSIFIER[name]).set_params(random_state=0), *awkward(), tmp_path)
    assert "Too few rows to judge the class lonely" in page.text("conclusion")
    assert "lonely (" not in page.text("rows").partition("Unfamiliar")[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No calibration row")
@pytest.mark.parametrize(
    "calibrator",
    [
        lz.LogLinearCalibrator(scores="logit", **SHORT),
        lz.LogLinearCalibrator(scores="logit", inference="em", classes=["x", "y", "z"]),
        lz.LogLinearCalibrator("temperature", scores="logit", inference="nuts", **SHORT),
        lz.DirichletCalibrator(**SHORT),
        lz.DirichletCalibrator(inference="moments"),
        lz.CouplingCalibrator("all_pairs", **SHORT),
        lz.CouplingCalibrator(method="assignment", **SHORT),
        lz.CouplingCalibrator(method="none"),
    ],
)
def test_every_calibrator_gets_a_whole_report(calibrator, tmp_path):
    X, y = blobs(20)
    y.iloc[41 if calibrator.classes is None else 40 :] = None  # one row of the last class, or none
    page = check_complete(calibrator, X.to_numpy() - 1, y, tmp_path)
    assert "Uncalibrated scores" in page.tables("performance")[0].index


@pytest.mark.slow
def test_foreign_classifiers_get_a_whole_report_through_calibration(tmp_path):
    X, y = blobs(20)
    frozen = FrozenEstimator(LogisticRegression().fit(*blobs(7)))
    page = check_complete(lz.CalibratedClassifier(frozen, lz.LogLinearCalibrator(**SHORT)), X, y, tmp_path)
    assert "never saw these rows" in page.text("conclusion")
    tasks = lz.CalibratedClassifier(LogisticRegression(), lz.CouplingCalibrator("all_pairs", **SHORT), cv=2)
    check_complete(tasks, X, y, tmp_path)

    words = [f"{column}{column} word" for column in X.idxmax(axis=1)]
    reader = make_pipeline(CountVectorizer(), LogisticRegression())
    page = check_complete(
        lz.CalibratedClassifier(reader, lz.LogLinearCalibrator(**SHORT)), words, y, tmp_path
    )
    assert "A baseline could not be fitted" in page.text("conclusion")


@pytest.mark.slow
@needs_chromium
def test_a_browser_shows_every_picture_fits_the_page_and_prints_it(planted, tmp_path):
    check_in_a_browser(planted[0], tmp_path)
