"""Saving and scoring while a Dask cluster is open."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import latentzoo as lz
from latentzoo.cli import main

dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"key": np.arange(400), "y": rng.integers(0, 2, 400), "w": rng.integers(1, 4, 400)})
TABLE = TABLE.assign(a=rng.normal(2 * TABLE["y"]), b=rng.normal(size=400))
FEATURES = ["a", "b"]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    cluster = distributed.LocalCluster(
        2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def fitted():
    return lz.GaussianClassifier("tied", inference="em").fit(TABLE[FEATURES], TABLE["y"])


@pytest.fixture(params=["merged", "shuffled"])
def unsteady(request, client):
    """A table whose rows may come in another order each time it is computed."""
    if request.param == "merged":
        labels = dd.from_pandas(TABLE[["key", "y", "w"]], npartitions=3)
        return dd.from_pandas(TABLE[["key", *FEATURES]], npartitions=4).merge(labels, on="key")
    whole = dd.from_pandas(TABLE, npartitions=4)
    return whole.map_partitions(lambda part: part.sample(frac=1).reset_index(drop=True), meta=TABLE[:0])


def test_a_model_is_saved_and_loaded(client, fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    lazy = lz.load(tmp_path / "model.nc").predict_proba(dd.from_pandas(TABLE[FEATURES], npartitions=2))
    np.testing.assert_allclose(lazy.compute(), fitted.predict_proba(TABLE[FEATURES]))


@pytest.mark.slow
def test_the_command_line_saves_a_fit_made_on_a_cluster(client, fitted, tmp_path):
    dd.from_pandas(TABLE[[*FEATURES, "y"]], npartitions=2).to_parquet(tmp_path / "parts")
    command = ["fit", tmp_path / "parts", "--target", "y", "--model", "lda", "--inference", "em", "--dask"]
    assert (
        main([*map(str, command), "--scheduler", client.scheduler.address, "--out", f"{tmp_path}/m.nc"]) == 0
    )
    X = TABLE[FEATURES]
    np.testing.assert_allclose(
        lz.load(tmp_path / "m.nc").predict_proba(X), fitted.predict_proba(X), atol=1e-6
    )


def test_score_pairs_each_row_with_its_label_and_weight(unsteady, fitted):
    expected = accuracy_score(TABLE["y"], fitted.predict(TABLE[FEATURES]), sample_weight=TABLE["w"])
    assert fitted.score(unsteady[FEATURES], unsteady["y"], unsteady["w"]) == pytest.approx(expected)


def test_the_measures_pair_them_too(unsteady, fitted):
    X, y, risk = unsteady[FEATURES], unsteady["y"], fitted.predict_proba(TABLE[FEATURES])[:, 1]
    found = lz.metrics.scorer("log_loss")(fitted, X, y, sample_weight=unsteady["w"])
    assert -found == pytest.approx(log_loss(TABLE["y"], risk, sample_weight=TABLE["w"]))
    found = lz.metrics.discrimination(y, fitted.predict_table(X)).loc["auc", "estimate"]
    assert found == pytest.approx(roc_auc_score(TABLE["y"], risk))


def test_labels_in_another_order_are_refused(client, fitted):
    with pytest.raises(lz.InputError, match="different pandas indexes"):
        fitted.score(dd.from_pandas(TABLE[FEATURES], npartitions=2), TABLE["y"][::-1])


def test_a_kernel_machine_refuses_what_it_would_compute_apart(unsteady):
    machine, X, y = lz.LeastSquaresSVC(1.0, gamma=0.2), unsteady[FEATURES], unsteady["y"]
    with pytest.raises(lz.InputError, match="in memory"):
        machine.fit(X, y)
    with pytest.raises(lz.InputError, match="in memory"):
        machine.fit(TABLE[FEATURES], TABLE["y"]).score(X, y)
