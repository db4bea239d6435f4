"""The calculator against `predict_table`, in a real browser."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.exporting import assembly
from tests.exporting.browser import as_typed, figures, gaps_from_python, use
from tests.models.clinic import FORMULA, QUICK, patients
from tests.reporting.page import needs_chromium
from tests.tables.mixed import MIXED, MIXED_GENERATIVE, mixed_table
from tests.zoo import SHORT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
MARKUP = '</script><img src=x onerror="document.body.remove()"> & \'é'
CARRIED = MIXED_GENERATIVE | {
    "logistic": MIXED["logistic"],
    "logistic with kinds": lz.LogisticClassifier(kinds={"income": "skewed", "lead": "floored"}, **SHORT),
    "logistic formula": lz.LogisticClassifier(
        formula="cr(height, df=4) + log(income) * smoker + colour + stage "
        "+ I(rating**2) + dose + I(lead > 1)",
        **SHORT,
    ),
    "student hm": lz.HierarchicalMixtureClassifier(2, df=4, **SHORT),
    "lcm by em": lz.LatentClassifier(2, inference="em", n_init=1, max_iter=20),
    "cc with shares": lz.CommonComponentsClassifier(4, class_prior="uniform", **SHORT),
    "logistic with shares": lz.LogisticClassifier(class_prior={"a": 0.1, "b": 0.1, "c": 0.8}, **SHORT),
}


def in_browser(test):
    return pytest.mark.slow(needs_chromium(test))


def with_limits(X, seed):
    dose = np.random.default_rng(seed).lognormal(2, 0.7, len(X)).round(2)
    words = np.select([dose < 4, dose > 20], ["<4", ">20"], dose.astype(str))
    return X.assign(dose=pd.Series(words, X.index).mask(X["height"].isna()))


def check(classifier, X, folder, **options):
    path = lz.calculator(classifier, folder / "model.html", **options)
    seen = use(path, as_typed(X))
    gap, at_ends = gaps_from_python(classifier, X, seen["typed"], options.get("ci_prob", 0.9))
    assert gap < 0.005 and at_ends < 0.01
    assert path.stat().st_size < 2_000_000
    assert seen["overflow"] == 0 and seen["reachable"]
    return seen


@in_browser
@pytest.mark.parametrize("name", CARRIED)
def test_every_model_and_kind_of_column_agrees_with_python(name, tmp_path):
    X, y = mixed_table(gaps=0.05)
    classifier = clone(CARRIED[name]).set_params(random_state=0).fit(with_limits(X, 0), y)
    new = pd.concat([mixed_table(12, gaps, seed=1)[0] for gaps in (0, 0.3, 0.8)], ignore_index=True)
    new = with_limits(new, 1).reindex(range(len(new) + 1))  # the last row is empty
    new.loc[:2, ["height", "income", "dose"]] = [[210, 40_000, "<2"], [130, 5, ">50"], [170, 900, "1.5"]]
    check(classifier, new, tmp_path)


@in_browser
@pytest.mark.parametrize("inference", ["gibbs", "em"])
@pytest.mark.parametrize("make", [lz.LogisticClassifier, lz.OrdinalClassifier])
def test_formulas_sites_and_many_levels_agree_with_python(make, inference, tmp_path):
    (X, latent), rng = patients(400), np.random.default_rng(0)
    X = X.assign(ward=[f"w{n}" for n in rng.integers(25, size=400)])
    X.loc[::9, "ward"], X.loc[::7, "creatinine"] = None, np.nan
    y = np.digitize(latent + X["hospital"], [1.5, 3.5])
    classifier = make(formula=f"{FORMULA} + ward", site="hospital", inference=inference, **QUICK).fit(X, y)
    new = X[:30].mask(rng.random((30, X.shape[1])) < 0.25)
    new.loc[:1, "age"] = [15, 110]
    check(classifier, new, tmp_path, ci_prob=0.95)


@in_browser
def test_more_columns_than_rows_agree_with_python(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 25)) + rng.normal(size=(30, 1))).add_prefix("x")
    classifier = lz.LogisticClassifier(**QUICK).fit(X[:20], X["x0"][:20] > 0)
    check(classifier, X[20:].mask(rng.random((10, 25)) < 0.3), tmp_path)


@in_browser
@pytest.mark.parametrize("make", [lz.GaussianClassifier, lz.LatentClassifier])
def test_default_fits_to_crabs_and_to_twenty_features_agree_with_python(make, tmp_path):
    X, y = lz.datasets.load("crabs")
    rng = np.random.default_rng(0)
    check(make(random_state=0).fit(X, y), X[::8].mask(rng.random((25, 5)) < 0.15), tmp_path)
    y = rng.choice(3, 300, p=[0.5, 0.3, 0.2])
    X = (rng.normal(size=(300, 3)) + np.eye(3)[y]) @ rng.normal(size=(3, 20)) + rng.normal(size=(300, 20))
    X = pd.DataFrame(X).add_prefix("x")
    check(make(random_state=0).fit(X, y), X[:20].mask(rng.random((20, 20)) < 0.1), tmp_path)


@pytest.fixture(scope="module")
def clinic():
    X, latent = patients(300)
    return lz.LogisticClassifier(formula="age + sex + log(creatinine)", **QUICK).fit(X, latent > 0), X


@in_browser
def test_a_link_opens_a_case_and_typing_makes_one(clinic, tmp_path):
    path = lz.calculator(clinic[0], tmp_path / "model.html")
    seen = use(path, [{"age": "70", "sex": "male"}], link={"age": 61, "sex": "Female"})
    row = clinic[1][:1].assign(age=61, sex="female", creatinine=np.nan)
    assert gaps_from_python(clinic[0], row, [seen["opened"]]) < (0.001, 0.001)
    assert seen["typed"][0]["link"] == "#age=70&sex=male"
    assert seen["labels"] == ["age", "sex", "creatinine"]


@in_browser
def test_a_bad_entry_is_named_at_its_field_and_gives_no_result(clinic, tmp_path):
    path, (low, high) = (
        lz.calculator(clinic[0], tmp_path / "model.html"),
        clinic[1]["age"].agg(["min", "max"]),
    )
    rows = [{"age": "6l"}, {"age": "61,5"}, {"age": "1e999"}, {"age": ">90"}, {"creatinine": "-1"}]
    seen = use(path, [*rows, {"age": f"{high + 1}"}, {"age": f"{low}"}], link={"sex": "x"})
    *refused, outside, inside = seen["typed"]
    causes = [
        "not one of",
        "not a number",
        "point for decimals",
        "not a number",
        "no such limit",
        "log(creatinine)",
    ]
    for view, field, cause in zip([seen["opened"], *refused], [1, 0, 0, 0, 0, 2], causes, strict=True):
        assert view["notes"][field][0] == "error" and cause in view["notes"][field][1]
        assert not figures(view).size
    assert outside["notes"][0] == ["warning", f"Outside the training range, {low:g} to {high:g}."]
    assert figures(outside).size and inside["notes"][0][0] == ""
    misspelt = use(path, link={"agee": 61})["opened"]
    assert '"agee"' in misspelt["status"] and not figures(misspelt).size


@in_browser
def test_users_text_stays_text(tmp_path):
    X, y = mixed_table(120)
    X = X[["height", "smoker"]].replace({"yes": MARKUP}).set_axis([MARKUP * 3, "__proto__"], axis=1)
    classifier = lz.GaussianClassifier(**SHORT).fit(X, y.replace({"a": MARKUP}).rename(MARKUP))
    path = lz.calculator(classifier, tmp_path / "model.html", title=MARKUP)
    link = dict(zip(X, [170, MARKUP], strict=True))
    seen = use(path, link=link)
    assert "img" not in seen["tags"] and seen["overflow"] == 0
    assert seen["labels"] == list(X) and seen["opened"]["cells"][0][0] == MARKUP
    assert gaps_from_python(classifier, pd.DataFrame([link]), [seen["opened"]])[0] < 0.001


@pytest.mark.parametrize("name", ["logistic", "hm", "lcm"])
def test_the_file_holds_no_row_and_fetches_nothing(name, tmp_path):
    X, y = lz.datasets.load("wine")
    X = (X + np.random.default_rng(0).random(X.shape) / 100).set_axis([f"patient{n}" for n in range(len(X))])
    page = lz.calculator(clone(MIXED[name]).fit(X, y.to_numpy()), tmp_path / "model.html").read_text()
    assert (
        "patient" not in page
        and "default-src 'none'" in page
        and "http" not in page.replace("http-equiv", "")
    )
    model = json.loads(re.search('id="model">(.*?)</script>', page)[1])
    model.pop("draws")
    held = np.array(re.findall(r"-?\d+\.\d+", json.dumps(model)), float)
    is_held = np.isclose(X.to_numpy()[..., None], held, rtol=1e-9, atol=0).any(axis=2)
    assert (is_held <= ((X.min() == X) | (X.max() == X))).all(axis=None) or is_held.sum(axis=0).max() <= 3


@in_browser
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_large_mixture_keeps_every_draw_and_so_agrees_with_python(tmp_path, monkeypatch):
    X, y = lz.datasets.make_waveform(310, random_state=0)
    X = pd.DataFrame(X).add_prefix("x")
    model = lz.CommonComponentsClassifier(16, kinds=None, tune=10, thin=1, random_state=0)
    path = lz.calculator(model.fit(X[:300], y[:300]), tmp_path / "model.html")
    gap, at_ends = gaps_from_python(model, X[300:], use(path, as_typed(X[300:]))["typed"])
    assert gap < 0.005 and at_ends < 0.01
    monkeypatch.setattr(assembly, "_MOST_BYTES", 3_000_000)
    with pytest.raises(lz.InputError, match=r"would take \d MB. Fit it with fewer draws"):
        lz.calculator(model, path)


@pytest.mark.parametrize(
    "other", [lz.AutoClassifier(), lz.GPClassifier(), lz.LocalizedLDA(), LogisticRegression()]
)
def test_other_models_are_refused_with_the_names_of_those_that_work(other, tmp_path):
    with pytest.raises(
        lz.InputError, match=f"needs a LogisticClassifier, .*LatentClassifier.* {type(other).__name__} is not"
    ):
        lz.calculator(other, tmp_path / "model.html")
    with pytest.raises(lz.InputError, match="Call fit"):
        lz.calculator(lz.LogisticClassifier(), tmp_path / "model.html")
    assert not list(tmp_path.iterdir())


@in_browser
@pytest.mark.parametrize("saved", ["v1/lcm.nc", "v2/hm-mixed.nc"])
def test_the_command_takes_a_model_from_an_earlier_release(saved, tmp_path):
    source, out = Path(__file__).parents[1] / "saved" / saved, tmp_path / "model.html"
    assert main(["calculator", str(source), "--out", str(out), "--ci-prob", "0.8"]) == 0
    classifier = lz.load(source)
    X = classifier.simulate(8, random_state=0)[0]
    gap, at_ends = gaps_from_python(classifier, X, use(out, as_typed(X))["typed"], 0.8)
    assert gap < 0.005 and at_ends < 0.01
