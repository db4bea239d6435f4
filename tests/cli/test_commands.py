"""The command line, held to what the same calls give in Python."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import latentzoo as lz
from latentzoo.catalogue import CALIBRATORS, CLASSIFIERS
from latentzoo.cli.building import build_model, build_models
from latentzoo.cli.options import Recipe
from tests.cli.support import LDA, SHORT, figure


def test_help_and_version(run):
    assert run("--version").out == f"latentzoo {lz.__version__}\n"
    assert all(command in run().out for command in ("fit", "predict", "compare", "report", "calibrate"))
    assert {*CLASSIFIERS, *CALIBRATORS} <= set(re.findall(r"\w+", run("report", "--help").out))


@pytest.mark.slow
def test_fit_prints_the_leave_one_out_figures_of_the_model_that_it_saves(run, iris):
    out = run("fit", "iris.csv", "--id", "tag", "--model", "lda", *SHORT, "--out", "new.nc").out
    expected = lz.loo(lz.load("new.nc"), *iris, refits=4)
    assert "PSIS-LOO" in out
    assert lz.load("new.nc").diagnose().verdict in out
    assert figure("Accuracy", out) == round(expected.accuracy, 3)
    assert figure("Log loss", out) == round(expected.log_loss, 3)
    worst = expected.pointwise["log_probability"].nsmallest(5).index
    assert [line.split()[0] for line in out.splitlines()[-5:]] == [f"P{row}" for row in worst]


@pytest.mark.slow
def test_fit_cross_validates_a_point_estimate_and_names_the_size_chosen(run):
    out = run(
        "fit",
        "iris",
        "--model",
        "lcm",
        "--inference",
        "em",
        "--set",
        "n_init=1",
        "--cv",
        "2",
        "--out",
        "new.nc",
    ).out
    assert f"n_factors={lz.load('new.nc').n_factors_} (chosen" in out
    assert "2-fold stratified cross-validation" in out


def test_notices_are_single_lines_on_standard_error(run, iris):
    iris[0].assign(one=1, species=iris[1]).to_csv("odd.csv", index=False)
    out, err = run("fit", "odd.csv", "--model", "mda", "--inference", "em", "--no-held-out",
                   "--set", "n_components=2", "--set", "max_iter=2")  # fmt: skip
    assert "Note: Column 'one' is left out: it is constant." in err.splitlines()
    assert "Warning: Not converged" in err
    assert ".py" not in err
    assert "Note" not in out
    assert "Accuracy" not in out


@pytest.mark.slow
def test_users_text_is_neither_markup_nor_terminal_codes(run, iris):
    names = {"setosa": "=1+1", "versicolor": "[/red] :smile:", "virginica": "a\x1b[2Jb"}
    iris[0].assign(kind=iris[1].map(names)).to_csv("odd.csv", index=False)
    out = run("fit", "odd.csv", *LDA, "--out", "new.nc").out
    assert "[/red] :smile:" in out
    assert "\x1b" not in out
    assert run("predict", "new.nc", "odd.csv").out.splitlines()[1].startswith("'=1+1,")


def test_settings_reach_the_constructor():
    settings = ["n_components=[2, 3]", "df=4.5", "rank=None", "covariance_type=diag", "progressbar=false"]
    found = build_model("mda", Recipe("em", settings, seed=7, jobs=1))
    expected = lz.MixtureDiscriminantClassifier(
        [2, 3],
        df=4.5,
        covariance_type="diag",
        progressbar=False,
        kinds="auto",
        inference="em",
        random_state=7,
        n_jobs=1,
    )
    assert found.get_params() == expected.get_params()
    models = build_models(["lcm", "cc", "lda"], Recipe(None, ["n_components=2", "cc.n_components=5"], 0, 1))
    assert (models["lcm"].n_components, models["cc"].n_components) == (2, 5)
    assert build_model("lcm", Recipe(None, ["prior.offset_sd=3"], 0, 1)).prior == lz.LatentPrior(offset_sd=3)


@pytest.mark.parametrize("name", [*CLASSIFIERS, *CALIBRATORS])
def test_every_name_builds_a_seeded_model(name):
    assert build_model(name, Recipe(None, [], seed=5, jobs=1)).random_state == 5


def test_predict_writes_the_prediction_table(run, iris):
    options = [
        "--ci-prob",
        "0.5",
        "--class-prior",
        "virginica=0.7,setosa=0.1",
        "--class-prior",
        "versicolor=.2",
    ]
    out = run(
        "predict", "model.nc", "iris.csv", "--id", "tag", *options, "--loss", "versicolor:virginica=50"
    ).out
    loss = [[0, 1, 1], [1, 0, 50], [1, 1, 0]]
    expected = lz.load("model.nc").predict_table(iris[0], 0.5, class_prior=[0.1, 0.2, 0.7], loss=loss)
    found = pd.read_csv(io.StringIO(out), index_col="tag")
    pd.testing.assert_frame_equal(found, expected.set_axis(found.index))
    assert found.index[3] == "P3"


def test_predict_names_the_next_measurement(run, iris):
    X = iris[0].iloc[[60, 120, 0]].reset_index(drop=True)
    X.iloc[0, 2:], X.iloc[1, 1:] = np.nan, np.nan
    X.to_csv("few.csv", index=False)
    words = ["predict", "model.nc", "few.csv", "--next-measurement"]
    costs = ["--loss", "versicolor:virginica=5", "--class-prior", "setosa=0.1,versicolor=0.2,virginica=0.7"]
    same = {"loss": [[0, 1, 1], [1, 0, 5], [1, 1, 0]], "class_prior": [0.1, 0.2, 0.7]}
    for options, arguments, column in (([], {}, "information"), (costs, same, "cost_saved")):
        found = pd.read_csv(io.StringIO(run(*words, *options).out))
        worth = lz.load("model.nc").next_measurement(X, **arguments).mean
        assert found["next_measurement"].fillna("").tolist() == [*worth[:2].idxmax(axis=1), ""]
        np.testing.assert_allclose(found[column], worth.max(axis=1))

    lz.LogisticClassifier(inference="em").fit(*iris).save("model.nc")
    assert "needs a model of the features" in run(*words, expected=1).err
    Path("parts").mkdir()
    assert "in memory" in run("predict", "model.nc", "parts", "--dask", words[-1], expected=1).err


def test_the_readers_options_reach_it(run, iris):
    X = iris[0].iloc[::10, ::-1].assign(note="é")
    Path("odd.txt").write_text("Survey\n" + X.to_csv(sep="|", decimal=",", index=False), encoding="cp850")
    options = ["--delimiter", "|", "--decimal", ",", "--encoding", "cp850", "--header-line", "2"]
    with pd.ExcelWriter("odd.xlsx") as book:
        iris[0].to_excel(book, sheet_name="all", index=False)
        X.to_excel(book, sheet_name="some", index=False)
    for source in (["odd.txt", *options], ["odd.xlsx", "--sheet", "some"]):
        assert run("predict", "model.nc", *source, "--out", "out.parquet").out == ""
        found = pd.read_parquet("out.parquet").filter(like="p_")
        np.testing.assert_allclose(found.iloc[:, -3:], lz.load("model.nc").predict_proba(X))


def test_a_model_fitted_without_names_reads_by_position(run, iris):
    X, y = iris[0].to_numpy(), pd.factorize(iris[1])[0]
    model = lz.GaussianClassifier(inference="em").fit(X, y)
    model.save("new.nc")
    out, err = run("predict", "new.nc", "iris.csv", "--class-prior", "0=0.1,1=0.1,2=0.8")
    assert "by position" in err
    assert (
        pd.read_csv(io.StringIO(out))["label"].tolist()
        == model.predict(X, class_prior=[0.1, 0.1, 0.8]).tolist()
    )


@pytest.fixture
def wells():
    """A mixed table, also saved as a file with decimal commas."""
    rng = np.random.default_rng(0)
    y = pd.Series(rng.choice(["safe", "unsafe"], 120), name="class")
    lead = np.exp(rng.normal(y == "safe")).round(2)
    X = pd.DataFrame(
        {
            "lined": np.where(rng.random(120) < 0.2 + 0.6 * (y == "safe"), "yes", "no"),
            "depth": rng.choice(["1", "2", ">=3"], 120),
            "lead": pd.Series(lead, dtype=object).mask(lead < 0.5, "<0.5"),
            "ph": rng.normal(7, 1, 120).round(2),
        }
    )
    Path("wells.csv").write_text(X.join(y).to_csv(sep=";", index=False).replace(".", ","))
    return X, y


DEPTH = ["--kind", "Depth=ordinal:1,2,>=3"]


@pytest.mark.slow
def test_fit_says_the_kinds_once_and_predict_reads_them(run, wells):
    X, y = wells
    out, err = run("fit", "wells.csv", *LDA, *DEPTH, "--cv", "2", "--out", "new.nc")
    assert "categorical: lined; ordinal: depth; floored: lead; continuous: ph" in out
    assert "lined" not in err
    kinds = dict.fromkeys(X, "auto") | {"depth": ["1", "2", ">=3"]}
    model = lz.GaussianClassifier("tied", inference="em", kinds=kinds, random_state=0).fit(X, y)
    found = pd.read_csv(io.StringIO(run("predict", "new.nc", "wells.csv").out))
    np.testing.assert_allclose(found[["p_safe", "p_unsafe"]], model.predict_proba(X), atol=1e-6)

    Path("few.csv").write_text("PH,lead,depth\n7.5,ND,2\n")
    assert "has no column 'lined'" in run("predict", "new.nc", "few.csv", expected=1).err
    Path("few.csv").write_text("PH,lead,depth,lined\n7.5,ND,2,\n")
    out, err = run("predict", "new.nc", "few.csv")
    row = pd.DataFrame({"lined": [None], "depth": ["2"], "lead": ["ND"], "ph": [7.5]})
    assert pd.read_csv(io.StringIO(out))["p_safe"][0] == pytest.approx(model.predict_proba(row)[0, 0])


@pytest.mark.parametrize("data", ["titanic", "titanic.csv"])
def test_kinds_can_be_switched_off_or_set(run, data):
    X, y = lz.datasets.load("titanic")
    X.join(y).to_csv("titanic.csv", index=False)

    def kinds(*options):
        run("fit", data, *LDA, *options, "--no-held-out", "--out", "new.nc")
        return lz.load("new.nc").kinds_

    assert kinds("--kind", "continuous") == dict.fromkeys(["age", "sibsp", "parch"], "continuous")
    found = kinds("--kind", "AGE=floored")
    assert (found["sex"], found["age"]) == ("categorical", "floored") and found["sibsp"] != "continuous"
    assert kinds("--kind", "age=floored", "--set", "kinds={'age': 'skewed'}")["age"] == "skewed"


def test_compare_uses_the_categories_and_says_so_once(run):
    err = run(
        "compare", "titanic", "--model", "lda,nb", "--inference", "em", "--cv", "2", "--out", "out.csv"
    ).err
    assert err.count("'sex'") == 1
    assert pd.read_csv("out.csv")["log_loss"].max() < 0.6  # the class shares alone give 0.665


@pytest.mark.slow
def test_a_partitioned_folder_keeps_its_categories(run):
    X, y = lz.datasets.load("titanic")
    for folder, table in (("all", X.join(y)), ("some", X.assign(sex=X["sex"].where(X["age"] > 30)))):
        Path(folder).mkdir()
        for part in range(2):
            table[part::2].to_parquet(f"{folder}/{part}.parquet", index=False)
    run("fit", "all", "--dask", *LDA, "--kind", "Age=continuous", "--cv", "2", "--out", "new.nc")
    model = lz.load("new.nc")
    assert [model.kinds_[name] for name in ("pclass", "sex", "age")] == [
        "ordinal",
        "categorical",
        "continuous",
    ]
    for folder in ("all", "some"):
        run("predict", "new.nc", folder, "--dask", "--out", f"{folder}.parquet")
        expected = model.predict_proba(pd.read_parquet(folder))[:, 0]
        np.testing.assert_allclose(pd.read_parquet(f"{folder}.parquet")["p_died"], expected)


def test_compare_prints_and_writes_the_ranking(run):
    out, err = run("compare", "crabs", "--model", "nb,lda", "--model", "mda", "--inference", "em",
                   "--set", "mda.rank=99", "--set", "n_components=1", "--cv", "3",
                   "--out", "out.csv")  # fmt: skip
    models = {
        name: lz.GaussianClassifier(kind, inference="em", kinds="auto")
        for name, kind in [("lda", "tied"), ("nb", "diag")]
    }
    expected = lz.compare(models, *lz.datasets.load("crabs"), cv=3)
    found = pd.read_csv("out.csv", index_col="model")
    np.testing.assert_allclose(found["log_loss"], [*expected["log_loss"], np.nan])
    assert re.search(rf"1 +lda +{expected['log_loss'].iloc[0]:.3f}", out)
    assert "'mda' failed" in err


@pytest.mark.parametrize(
    "options", [["--scores", "logit"], ["--model", "dirichlet"], ["--model", "coupling"]]
)
def test_calibrate_mends_overconfident_scores_and_predict_applies_it(run, options):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(300, 3))
    truth, classes = softmax(logits, axis=1), np.array(["c", "a", "b"])
    labels = classes[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    pd.DataFrame(5 * logits, columns=classes).assign(label=labels).to_csv("scores.csv", index=False)
    out = run("calibrate", "scores.csv", *options, "--inference", "em", "--out", "new.nc").out
    assert "held-out log loss went from" in out
    found = pd.read_csv(io.StringIO(run("predict", "new.nc", "scores.csv").out))[["p_c", "p_a", "p_b"]]
    assert np.abs(found - truth).mean(axis=None) < 0.75 * np.abs(softmax(5 * logits, axis=1) - truth).mean()


@pytest.mark.slow
def test_report_writes_a_page_with_the_new_rows(run):
    pd.read_csv("iris.csv").head(2).assign(tag=["fresh1", "fresh2"]).to_csv("new.csv", index=False)
    out = run("report", "iris.csv", "--id", "tag", "--model", "lda", *SHORT, "--new", "new.csv").out
    assert out == "report.html\n"
    assert "fresh2" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_fit_names_the_members_of_the_pool(run):
    out = run("fit", "iris", "--model", "auto", "--no-held-out", "--out", "new.nc").out
    assert f"a pool with the weights {lz.load('new.nc').weights_['weight'].idxmax()} " in out
    assert len(run("predict", "new.nc", "iris").out.splitlines()) == 151
