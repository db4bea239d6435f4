"""The command line, held to what the same calls give in Python."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.special import softmax

import latentzoo as lz
from latentzoo.catalogue import CALIBRATORS, CLASSIFIERS
from latentzoo.cli import main
from latentzoo.cli.building import build_model, build_models
from latentzoo.cli.options import Recipe

LDA = ["--model", "lda", "--inference", "em"]
SHORT = ["--set", "chains=2", "--set", "draws=300", "--set", "tune=30", "--set", "thin=1"]
COMMAND = [sys.executable, "-m", "latentzoo.cli"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with iris as a file, and a model of it."""
    folder = tmp_path_factory.mktemp("prepared")
    X, y = lz.datasets.load("iris")
    X.assign(species=y).set_axis([f"P{i}" for i in X.index]).to_csv(folder / "iris.csv", index_label="tag")
    lz.GaussianClassifier("tied", chains=2, draws=200, random_state=0).fit(X, y).save(folder / "model.nc")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def iris():
    return lz.datasets.load("iris")


@pytest.fixture
def run(capsys):
    """Runs a command that should end with this status, and gives its standard output and standard error."""

    def run(*words, expected=0):
        status, streams = main(words), capsys.readouterr()
        assert status == expected, streams.err
        return streams

    return run


def figure(heading, text):
    return float(re.search(rf"^{heading}: +([\d.]+)", text, re.MULTILINE)[1])


def files_here():
    return sorted(path.name for path in Path().iterdir())


def test_help_and_version(run):
    assert run("--version").out == f"latentzoo {lz.__version__}\n"
    assert all(command in run().out for command in ("fit", "predict", "compare", "report", "calibrate"))
    assert {*CLASSIFIERS, *CALIBRATORS} <= set(re.findall(r"\w+", run("report", "--help").out))


def test_fit_prints_the_leave_one_out_figures_of_the_model_that_it_saves(run, iris):
    out = run("fit", "iris.csv", "--id", "tag", "--model", "lda", *SHORT, "--out", "new.nc").out
    expected = lz.loo(lz.load("new.nc"), *iris, refits=4)
    assert "PSIS-LOO" in out
    assert lz.load("new.nc").diagnose().verdict in out
    assert figure("Accuracy", out) == round(expected.accuracy, 3)
    assert figure("Log loss", out) == round(expected.log_loss, 3)
    worst = expected.pointwise["log_probability"].nsmallest(5).index
    assert [line.split()[0] for line in out.splitlines()[-5:]] == [f"P{row}" for row in worst]


def test_fit_cross_validates_a_point_estimate_and_names_the_size_chosen(run):
    out = run("fit", "iris", "--inference", "em", "--set", "n_init=1", "--cv", "2", "--out", "new.nc").out
    assert f"n_factors={lz.load('new.nc').n_factors_} (chosen" in out
    assert "2-fold stratified cross-validation" in out


def test_fit_holds_out_groups_and_does_not_classify_by_them(run, iris):
    X, y = iris
    groups = np.arange(150) % 6
    X.assign(species=y, plot=groups, a=X.index**2, b=X.index**3).to_csv("plots.csv", index=False)
    out = run("fit", "plots.csv", *LDA, "--groups", "Plot", "--ignore", "a,b", "--seed", "3").out
    expected = lz.held_out(
        lz.GaussianClassifier("tied", inference="em", kinds="auto"), X, y, groups=groups, random_state=3
    )
    assert "4 features" in out
    assert figure("Log loss", out) == round(expected.log_loss, 3)


def test_notices_are_single_lines_on_standard_error(run, iris):
    iris[0].assign(one=1, species=iris[1]).to_csv("odd.csv", index=False)
    out, err = run("fit", "odd.csv", "--model", "mda", "--inference", "em", "--no-held-out",
                   "--set", "n_components=2", "--set", "max_iter=2")  # fmt: skip
    assert "Note: Column 'one' is left out: it is constant." in err.splitlines()
    assert "Warning: Not converged" in err
    assert ".py" not in err
    assert "Note" not in out
    assert "Accuracy" not in out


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
    assert f"a pool of {lz.load('new.nc').weights_['weight'].idxmax()} " in out
    assert len(run("predict", "new.nc", "iris").out.splitlines()) == 151


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fit", "DATA"),
        ("fot iris", "fot"),
        ("fit iris --seed many", "--seed"),
        ("fit iris --jobs 0", "--jobs"),
        ("fit crab", "bundled data set"),
        ("fit absent.csv", "absent.csv does not exist"),
        ("fit model.nc", "not a table"),
        ("fit iris.csv --target spices", "spices"),
        ("fit iris --ignore colour", "no column 'colour'"),
        ("fit iris --sheet one", "--sheet"),
        ("fit iris --model forest", "no model 'forest'"),
        ("fit iris --inference fast", "inference='fast'"),
        ("fit iris --set n_factor=2", "Did you mean 'n_factors'"),
        ("fit iris --set n_factors", "NAME=VALUE"),
        ("fit iris --set n_factors=two", "n_factors must be"),
        ("fit iris --set prior.offset_sd=wide", "offset_sd"),
        ("fit iris --cv 3 --no-held-out", "--no-held-out"),
        ("fit iris --kind colour=skewed", "no column 'colour'"),
        ("fit iris.csv --kind species=categorical", "no column 'species' among its features"),
        ("fit iris.csv --kind petal_width=wide", "The kinds are continuous, skewed"),
        ("fit iris --kind continuous --kind petal_width=skewed", "on its own"),
        ("fit iris --kind petal_width=skewed --kind petal_width=auto", "twice"),
        ("fit titanic --kind sex=ordinal:male,other", "'female'"),
        ("report iris --model loglinear --kind petal_width=skewed", "calibrator"),
        ("fit iris --dask", "Parquet"),
        ("fit absent.csv --out nowhere/model.nc", "nowhere does not exist"),
        ("fit iris --out table.csv", "not a table"),
        ("predict iris.csv model.nc", "not a latentzoo model"),
        ("predict model.nc crabs", "no column 'sepal_length'"),
        ("predict model.nc iris.csv --out iris.csv", "overwrite"),
        ("predict model.nc iris --out table.doc", ".xlsx"),
        ("predict model.nc iris --ci-prob 90", "--ci-prob"),
        ("predict model.nc iris --class-prior setosa=1", "versicolor"),
        ("predict model.nc iris --class-prior setosa=half", "pairs"),
        ("predict model.nc iris --loss setosa:rose=2", "setosa:rose"),
        ("compare iris --method waic", "--method"),
        ("report iris --out nowhere/report.html", "nowhere does not exist"),
        ("calibrate iris.csv --model lda", "no calibrator"),
        ("calibrate iris.csv --id tag", "4 columns"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(capsys, words, cause):
    assert main(words.split()) in (1, 2)
    out, err = capsys.readouterr()
    *progress, error = err.splitlines()
    assert error.startswith("Error: ")
    assert cause in error
    assert all(line.startswith("Fitting") for line in progress)
    assert (out, files_here()) == ("", ["iris.csv", "model.nc"])


def test_ctrl_c_while_saving_leaves_the_earlier_model_whole(monkeypatch, capsys):
    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    earlier = Path("model.nc").read_bytes()
    monkeypatch.setattr("pathlib.Path.write_bytes", interrupted)
    assert main(["fit", "iris", *LDA, "--out", "model.nc"]) == 130
    assert capsys.readouterr().err.endswith("Interrupted.\n")
    assert (Path("model.nc").read_bytes(), files_here()) == (earlier, ["iris.csv", "model.nc"])


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    script = "import sys; from latentzoo.cli import main; main(['fit', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert "typer" in modules
    assert not {"numpy", "pandas", "sklearn", "numba", "pymc", "dask"} & set(modules)


@pytest.mark.slow
@pytest.mark.parametrize("words", [["predict", "model.nc", "iris"], ["--help"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *words], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert result.returncode == 141
    assert not re.search("Error|Exception|Traceback", result.stderr)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_fit_that_would_take_hours():
    words = ["fit", "iris", "--model", "lda", "--set", "tune=10000000", "--set", "progressbar=true"]
    process = subprocess.Popen(
        [*COMMAND, *words, "--jobs", "2", "--out", "new.nc"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},  # so that the bar shows when sampling runs
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    try:
        frames = (line for line in process.stderr if "Sampling" in line)
        for _ in range(15):
            next(frames)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        err = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert "Traceback" not in err
    assert not any(worker.is_running() for worker in workers)
    assert files_here() == ["iris.csv", "model.nc"]


@pytest.fixture
def wards():
    """A file whose wards are numbers, and so would not be taken for a category."""
    rng, ward = np.random.default_rng(0), np.arange(240) % 12
    X = pd.DataFrame({"x": rng.normal(size=240), "Ward": ward})
    y = np.where(rng.logistic(size=240) < X["x"] + rng.normal(0, 1.5, 12)[ward], "ill", "well")
    X.assign(state=y).to_csv("wards.csv", index=False)
    return X, y


@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_site_is_the_models_argument_and_can_be_held_out_whole(run, wards):
    words = [
        "--model",
        "logistic",
        "--inference",
        "em",
        "--site",
        "ward",
        "--groups",
        "ward",
        "--out",
        "m.nc",
    ]
    out, (X, y) = run("fit", "wards.csv", *words).out, wards
    model = lz.LogisticClassifier(site="Ward", kinds="auto", inference="em", random_state=0).fit(X, y)
    assert "12 in 'Ward'" in out
    assert f"{lz.held_out(model, X, y, groups=X['Ward']).log_loss:.3f} (standard" in out
    predicted = pd.read_csv(io.StringIO(run("predict", "m.nc", "wards.csv").out))
    np.testing.assert_allclose(predicted["p_ill"], model.predict_proba(X)[:, 0], atol=1e-4)


def test_site_needs_a_model_that_pools_sites(run, wards, capsys):
    assert main(["fit", "wards.csv", "--site", "Ward"]) == 1
    assert "--model logistic" in capsys.readouterr().err
    out = run("compare", "wards.csv", "--site", "Ward", "--model", "lda,logistic", "--inference", "em").out
    assert "lda" in out and "logistic" in out
