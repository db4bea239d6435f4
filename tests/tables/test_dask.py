"""Fits and predictions on Dask collections, held to the same calls in memory."""

import os
import subprocess
import sys
from dataclasses import is_dataclass
from pathlib import Path

import arviz as az
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.fitting.foreign import spec_of
from latentzoo.numerics.row_pass import Components
from latentzoo.numerics.statistics import row_sampler
from latentzoo.parallel import parallel_map
from latentzoo.tables import distributed, rows, training
from latentzoo.tables.cells import Reading
from latentzoo.tables.dataset import Dataset
from tests.tables.mixed import KINDS, mixed_table

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore:Not converged")

SAMPLE_SIZE = 60
EM = {"inference": "em", "n_init": 1, "max_iter": 4, "random_state": 0}
GIBBS = {"chains": 2, "draws": 20, "tune": 10, "thin": 1, "n_init": 1, "random_state": 0}
MIXTURES = {
    "lcm": lz.LatentClassifier(2, **EM),
    "lcm-mixture": lz.LatentClassifier(2, 2, **EM),
    "gaussian": lz.GaussianClassifier(**EM),
    "student": lz.GaussianClassifier("diag", df=5, **EM),
    "cc": lz.CommonComponentsClassifier(4, **EM),
    "hm": lz.HierarchicalMixtureClassifier(2, **EM),
    "mda": lz.MixtureDiscriminantClassifier(2, **EM),
    "mda-rank": lz.MixtureDiscriminantClassifier(2, rank=2, **EM),
}
LONG = GIBBS | {"draws": 150}
SAMPLED = {
    "cc": lz.CommonComponentsClassifier(2, **LONG),
    "hm": lz.HierarchicalMixtureClassifier(2, **LONG),
    "mda": lz.MixtureDiscriminantClassifier(2, **LONG),
    "student": lz.GaussianClassifier(df=4, **LONG),
    "lcm": lz.LatentClassifier(1, 2, **LONG),
    "logistic": lz.LogisticClassifier(draws=100, tune=20, thin=1, random_state=0),
}
ONE_PASS = {"lcm": lz.LatentClassifier(2, **GIBBS), "gaussian": lz.GaussianClassifier(**GIBBS)}


@pytest.fixture(scope="module", autouse=True)
def small_sample():
    """A sample far smaller than the table, so that a fit to the sample alone cannot pass."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (rows, distributed, training):
            patch.setattr(module, "SAMPLE_SIZE", SAMPLE_SIZE)
        yield


@pytest.fixture(scope="module")
def crabs():
    X, y = lz.datasets.load("crabs")  # sorted by class, so that no partition has them all
    index = pd.Index(np.arange(len(X)) + 1000, name="tag")
    return X.set_axis(index), y.set_axis(index)


@pytest.fixture(scope="module")
def untidy(crabs):
    """Gaps, unlabelled rows, and columns that are text, constant, empty or a total."""
    X, y = crabs
    rng = np.random.default_rng(0)
    X = X.assign(total=X.iloc[:, 0] + X.iloc[:, 1]).mask(rng.random((len(X), 6)) < 0.03)
    return X.assign(site="2024-05-01", one=1.0, blank=np.nan), y.mask(rng.random(len(y)) < 0.1)


@pytest.fixture(scope="module")
def fitted(crabs):
    return clone(ONE_PASS["gaussian"]).fit(*crabs)


def partitioned(X, y, npartitions=3):
    table = dd.from_pandas(pd.concat([X, y], axis=1), npartitions=npartitions)
    return table[list(X.columns)], table[y.name]


def two_clusters_a_class(gaps):
    """The classes share two clusters that lie far apart."""
    rng, number = np.random.default_rng(0), np.arange(400)
    X = pd.DataFrame(
        rng.normal(size=(400, 2)) + np.c_[8 * (number % 2) - 4, number // 2 % 2], columns=["u", "v"]
    )
    return X.mask(gaps & (rng.random(X.shape) < 0.1)), pd.Series(number // 2 % 2, name="y")


def assert_same_fit(found, expected):
    for name, values in expected.fit_.posterior.draws.items():
        np.testing.assert_allclose(
            found.fit_.posterior.draws[name], values, rtol=1e-6, atol=1e-7, err_msg=name
        )
    np.testing.assert_allclose(found.history_, expected.history_, rtol=1e-8)


def assert_alike(found, expected):
    if is_dataclass(expected):
        assert_alike(vars(found), vars(expected))
    elif isinstance(expected, dict):
        assert_alike(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, atol=1e-9)
    else:
        np.testing.assert_equal(found, expected)


def test_the_schema_and_the_sample_are_those_in_memory(untidy):
    weight = np.random.default_rng(1).integers(3, size=200).astype(float)
    weight[50:100] = 0  # a whole partition
    spec = spec_of(lz.GaussianClassifier())
    schema, data = spec.rows_to_fit(distributed.Partitioned(*partitioned(*untidy, 4), weight, None))
    expected, in_memory = spec.rows_to_fit(Dataset.read(*untidy, weight))
    assert list(schema.left_out) == ["total", "site", "one", "blank"]
    assert_alike(vars(schema), vars(expected) | {"digest": np.full(3, np.nan)})  # it would take a pass
    for name in ("x", "y", "weight"):
        np.testing.assert_allclose(getattr(data.sample, name), getattr(in_memory.sample, name), atol=1e-12)
    assert (data.total_weight, data.is_complete) == (weight.sum(), False)


@pytest.mark.parametrize("name", ["lcm", "lcm-mixture", "gaussian", "hm", "lda"])
def test_em_on_columns_of_every_kind_equals_the_fit_in_memory(name):
    X, y = mixed_table(200, gaps=0.05)
    model = clone(MIXTURES.get(name, lz.GaussianClassifier("tied", **EM))).set_params(kinds="auto")
    expected, (table, labels) = clone(model).fit(X, y), partitioned(X, y)
    found = model.fit(table, labels)
    assert found.kinds_ == expected.kinds_ == KINDS
    assert_same_fit(found, expected)
    np.testing.assert_allclose(found.predict_proba(table).compute(), expected.predict_proba(X), atol=1e-6)


def test_em_with_gaps_and_unlabelled_rows_equals_the_fit_in_memory(untidy):
    model = MIXTURES["mda"]
    assert_same_fit(clone(model).fit(*partitioned(*untidy)), clone(model).fit(*untidy))


@pytest.mark.parametrize("name", ONE_PASS)
def test_a_one_pass_model_gives_the_same_posterior(crabs, name):
    assert_same_fit(clone(ONE_PASS[name]).fit(*partitioned(*crabs)), clone(ONE_PASS[name]).fit(*crabs))


@pytest.mark.parametrize("labels", [list, np.asarray, lambda y: da.from_array(y, chunks=33)])
def test_an_array_may_be_cut_any_way_and_need_not_be_kept(crabs, labels, monkeypatch):
    monkeypatch.setattr(distributed, "_ROOM_TO_KEEP", 0)
    X, y = crabs[0].to_numpy(), pd.factorize(crabs[1])[0]
    blocks = da.from_array(X, chunks=((70, 0, 130), (2, 3)))
    assert_same_fit(clone(MIXTURES["lcm"]).fit(blocks, labels(y)), clone(MIXTURES["lcm"]).fit(X, y))


@pytest.mark.parametrize(
    "model",
    [
        lz.LatentClassifier(2, kinds={"frontal_lobe": "floored"}, **GIBBS),
        lz.GPClassifier(),
        lz.HierarchicalMixtureClassifier(2, algorithm="two-stage", **EM),
        lz.LocalizedLDA(),
    ],
)
def test_a_fit_that_needs_every_row_is_refused(crabs, model):
    with pytest.raises(lz.InputError, match=r"Dask collection.*compute\(\)"):
        model.fit(*partitioned(*crabs))


@pytest.mark.parametrize("settings", [{"inference": "em"}, {"draws": 4, "tune": 3, "thin": 1}])
def test_logistic_regression_equals_the_fit_in_memory(settings, monkeypatch):
    for module in (rows, distributed, training):  # the filling of gaps is learnt from the sample
        monkeypatch.setattr(module, "SAMPLE_SIZE", 200)
    X, y = mixed_table(200, gaps=0.05)
    X, y = X.assign(ward=np.array(list("abcd"))[np.arange(200) % 4]), y.mask(np.arange(200) < 70)
    model = lz.LogisticClassifier(site="ward", kinds="auto", random_state=0, **settings)
    assert_same_fit(clone(model).fit(*partitioned(X, y)), clone(model).fit(X, y))


def test_equal_partitions_draw_their_own_components():
    X, y = pd.DataFrame({"u": np.tile(np.linspace(-1, 1, 100), 2)}), pd.Series(np.arange(200) % 2, name="y")
    _, data = distributed.read_partitioned(
        distributed.Partitioned(*partitioned(X, y, 2), None, None), Reading(None), "tables"
    )
    alike = Components(np.full((2, 2), 0.25), np.zeros((2, 1)), np.ones((1, 1, 1)), np.inf, np.empty((2, 0)))
    sampler, rng, counts = row_sampler(data), np.random.default_rng(0), []
    for _ in range(20):
        sampler.draw(alike, rng)
        counts.append(sampler.tally(2, 1).counts)
    assert (np.sum(counts, axis=2) == 100).all() and (np.array(counts) % 2).any()


def test_bad_partitions_are_refused(crabs):
    (X, y), model = crabs, MIXTURES["lcm"]
    infinite = X.copy()
    infinite.loc[1150, X.columns[1]] = np.inf
    with pytest.raises(lz.InputError, match="partition 2: X holds infinity in row 1150"):
        clone(model).fit(*partitioned(infinite, y))
    with pytest.raises(lz.InputError, match="different pandas indexes"):
        clone(model).fit(partitioned(X, y)[0], y.iloc[::-1])
    with pytest.raises(lz.InputError, match="200 rows and y has 199"):
        clone(model).fit(partitioned(X, y)[0], y.iloc[1:])
    with pytest.raises(lz.InputError, match="in memory"):
        lz.compare(["lda"], *partitioned(X, y))


def test_predictions_equal_those_in_memory(crabs, fitted):
    X = crabs[0].iloc[:, ::-1]
    keep = X.index >= 1070  # empties the first partition
    parts = dd.from_pandas(X.assign(keep=keep), npartitions=3).query("keep")
    options = {"class_prior": [0.7, 0.1, 0.1, 0.1]}
    np.testing.assert_allclose(
        fitted.predict_proba(parts, **options).compute(), fitted.predict_proba(X[keep], **options)
    )
    np.testing.assert_equal(fitted.predict(parts).compute(), fitted.predict(X[keep]))
    lazy, expected = fitted.predict_table(parts, 0.5), fitted.predict_table(X[keep], 0.5)
    pd.testing.assert_frame_equal(lazy.compute(), expected, check_dtype=False)
    assert list(lazy.columns) == list(expected.columns)


def test_an_arrays_predictions_are_lazy_and_outlive_a_refit(crabs, fitted):
    X, reads = crabs[0].to_numpy(), []
    blocks = da.from_array(X, chunks=(80, 5)).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    model = clone(fitted).fit(*crabs)
    table, probability = model.predict_table(blocks), model.predict_proba(blocks)
    assert (reads, probability.shape) == ([], (200, 4))
    model.fit(X[::-1], crabs[1].to_numpy())
    pd.testing.assert_frame_equal(table.compute(), fitted.predict_table(X), check_dtype=False)
    with pytest.raises(lz.InputError, match="has 4 features"):
        fitted.predict(blocks[:, :4])


@pytest.mark.slow
def test_the_command_line_reads_and_writes_a_parquet_folder(crabs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = crabs
    dd.from_pandas(X.assign(kind=y).reset_index(), npartitions=11).to_parquet("parts", write_index=False)
    common = ["parts", "--dask", "--id", "tag"]
    assert main(["fit", *common, "--model", "lda", "--inference", "em", "--out", "model.nc"]) == 0
    assert main(["predict", "model.nc", *common, "--out", "out.parquet"]) == 0
    expected = lz.GaussianClassifier("tied", inference="em").fit(X, y).predict_table(X)
    found = pd.read_parquet("out.parquet").sort_index()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)
    assert sorted(path.name for path in Path().iterdir()) == ["model.nc", "out.parquet", "parts"]

    monkeypatch.setitem(sys.modules, "dask", None)
    capsys.readouterr()
    assert main(["fit", *common]) == 1
    assert "pip install 'latentzoo[dask]'" in capsys.readouterr().err


@pytest.mark.slow
def test_work_in_memory_never_imports_dask():
    script = (
        "import sys, latentzoo as lz; X, y = lz.datasets.load('iris');"
        "lz.GaussianClassifier(inference='em').fit(X, y).predict_table(X); print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.slow
class TestOnACluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        from distributed import Client, LocalCluster

        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        cluster = LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **options)
        with cluster, Client(cluster) as client:
            client.run(lambda size: setattr(rows, "SAMPLE_SIZE", size), SAMPLE_SIZE)
            yield client

    @pytest.mark.parametrize("name", MIXTURES)
    def test_em_equals_the_fit_in_memory(self, client, crabs, name):
        model = clone(MIXTURES[name]).set_params(n_init=2)
        assert_same_fit(clone(model).fit(*partitioned(*crabs)), model.fit(*crabs))

    @pytest.mark.parametrize("name", SAMPLED)
    def test_the_posterior_is_the_one_in_memory(self, client, name, monkeypatch):
        X, y = two_clusters_a_class(gaps=name == "student")
        expected = clone(SAMPLED[name]).set_params(draws=2000, random_state=1).fit(X, y)
        if name == "cc":
            # Its start gives each class a component. Only a short table's collapsed moves leave that mode.
            start = expected.fit_.posterior.at(0)
            monkeypatch.setattr(type(expected.fit_.spec), "start", lambda *_: lambda rng: start)
        found = clone(SAMPLED[name]).fit(*partitioned(X, y, 2))
        between = pd.DataFrame({"u": [-4, 0, 3, 4.0], "v": [0.3, 0.5, 0.8, 0.2]})
        draws = [each.predict_draws(between).isel(label=0) for each in (found, expected)]
        for method, summary in (("mean", "mean"), ("sd", "std")):
            first, second = (getattr(each, summary)(("chain", "draw")) for each in draws)
            error = np.hypot(*(az.mcse(each, method=method) for each in draws))
            assert (abs(first - second) < 4 * error).all()

    def test_predictions_equal_those_in_memory(self, client, crabs, fitted):
        table = fitted.predict_table(partitioned(*crabs)[0]).compute()
        pd.testing.assert_frame_equal(table, fitted.predict_table(crabs[0]), check_dtype=False)

    def test_folds_and_chains_spread_through_joblib(self, client, crabs, fitted):
        mixture = clone(MIXTURES["mda"]).set_params(n_init=2)
        with joblib.parallel_config(backend="dask"):
            assert os.getpid() not in parallel_map(lambda _: os.getpid(), range(4), -1)
            chains, folds = clone(fitted).fit(*crabs), lz.held_out(fitted, *crabs)
            both = [clone(model).fit(*partitioned(*crabs)) for model in (fitted, mixture)]
        assert_same_fit(chains, fitted)
        pd.testing.assert_frame_equal(folds.probabilities, lz.held_out(fitted, *crabs).probabilities)
        assert_same_fit(both[0], fitted)
        assert_same_fit(both[1], mixture.fit(*crabs))

    def test_so_do_the_members_of_a_pool_and_the_folds_of_a_calibrator(self, client, crabs):
        pool = lz.AutoClassifier(["lda", "qda"], cv=2, ranks=False, inference="em", random_state=0)
        for model in (pool, lz.CalibratedClassifier(MIXTURES["gaussian"], cv=2, random_state=0)):
            with joblib.parallel_config(backend="dask"):
                spread = clone(model).fit(*crabs)
            expected = model.fit(*crabs).predict_proba(crabs[0])
            np.testing.assert_allclose(spread.predict_proba(crabs[0]), expected)

    @pytest.mark.parametrize(
        "model",
        [
            MIXTURES["mda"],
            lz.MixtureDiscriminantClassifier(2, **GIBBS | {"draws": 4, "tune": 2}),
            lz.LogisticClassifier(draws=4, tune=2, thin=1, random_state=0),
        ],
    )
    def test_a_fit_survives_the_loss_of_a_worker(self, client, crabs, monkeypatch, model):
        import psutil

        client.wait_for_workers(2)
        expected = clone(model).fit(*partitioned(*crabs, 6))
        add_each, passes, killed = distributed.PartitionedRows.add_each, [], []

        def with_a_crash(self, functions):
            passes.append(functions)
            if len(passes) == 3:
                held = client.has_what()
                busiest = max(held, key=lambda worker: len(held[worker]))
                assert held[busiest]
                killed.append(client.run(os.getpid, workers=[busiest])[busiest])
                psutil.Process(killed[0]).kill()
            return add_each(self, functions)

        monkeypatch.setattr(distributed.PartitionedRows, "add_each", with_a_crash)
        found = clone(model).fit(*partitioned(*crabs, 6))
        assert killed[0] not in client.run(os.getpid).values()
        assert_same_fit(found, expected)


@pytest.mark.parametrize("columns", [slice(None), slice(None, -1)])
def test_predictions_join_their_own_rows_where_the_parts_have_no_index(crabs, tmp_path, columns):
    X, y = crabs
    whole = X.assign(kind=y).sample(frac=1, random_state=0).reset_index(drop=True)
    for number, start in enumerate(range(0, 200, 70)):
        whole[start : start + 70].to_parquet(tmp_path / f"part.{number}.parquet", index=False)
    table, fitted = dd.read_parquet(tmp_path), clone(MIXTURES["gaussian"]).fit(X, y)
    joined = table.assign(p=fitted.predict_table(table[list(whole.columns[columns])])["label"]).compute()
    assert joined["p"].tolist() == fitted.predict(joined[X.columns]).tolist() and len(joined) == 200
    assert fitted.score(table, table["kind"]) == fitted.score(X, y)
