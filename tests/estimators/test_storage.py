"""A saved model comes back whole, and a bad file is refused."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import skops.io
import xarray as xr
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import latentzoo as lz
from latentzoo.storage import codec, migrations, netcdf
from tests.estimators.support import ENGINES, Case, new_rows, refused, specimens, with_gaps
from tests.zoo import CLASSIFIERS

PREDICT_FROM_EACH_FILE = """
import pathlib, sys
import numpy as np
import latentzoo as lz

folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.nc"):
    np.save(path.with_suffix(".npy"), lz.load(path).predict_draws(np.load(folder / "rows.npy")))
"""


class Stranger:
    """A class that no saved file may ask for."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


@pytest.fixture
def saved(path):
    Case("gaussian", "gibbs").fitted.save(path)
    return path


def reloaded(classifier, path):
    classifier.save(path)
    return lz.load(path)


def write_described(path, description, arrays=None):
    """A file with a right checksum around any description."""
    arrays = (arrays or {}) | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}
    attributes = {"format": "latentzoo", "format_version": 1, "sha256": netcdf._checksum(arrays)}
    dataset = xr.Dataset({name: (f"{name}_item", array) for name, array in arrays.items()}, attrs=attributes)
    dataset.to_netcdf(path, engine="h5netcdf")


def test_a_round_trip_changes_no_result(case, path):
    classifier, X = case.fitted, with_gaps(new_rows(), 0.1)
    copy = reloaded(classifier, path)
    assert repr(copy) == repr(classifier)
    assert repr(copy.diagnose()) == repr(classifier.diagnose())
    assert copy.feature_names_in_.tolist() == X.columns.tolist()
    pd.testing.assert_frame_equal(copy.predict_table(X), classifier.predict_table(X), check_exact=True)
    pd.testing.assert_frame_equal(copy.summary(), classifier.summary())
    if hasattr(classifier, "idata_"):
        xr.testing.assert_identical(copy.idata_["posterior"], classifier.idata_["posterior"])
    if hasattr(classifier, "simulate"):
        assert copy.simulate(5)[0].equals(classifier.simulate(5)[0])
    if hasattr(classifier, "search_"):
        pd.testing.assert_frame_equal(copy.search_, classifier.search_)


@pytest.mark.slow
def test_a_saved_model_predicts_identically_in_a_new_process(tmp_path):
    cases = [Case(name, engine) for name in CLASSIFIERS for engine in ENGINES]
    rows = with_gaps(new_rows()).to_numpy()
    np.save(tmp_path / "rows.npy", rows)
    for case in cases:
        case.fitted.save(tmp_path / f"{case}.nc")
    subprocess.run([sys.executable, "-c", PREDICT_FROM_EACH_FILE, tmp_path], check=True)
    for case in cases:
        np.testing.assert_array_equal(np.load(tmp_path / f"{case}.npy"), case.fitted.predict_draws(rows))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lcm", {"n_factors": "auto", "prior": lz.LatentPrior(loading_sd=0.7), "max_iter": 5}),
        ("cc", {"n_components": "auto", "prior": lz.MixturePrior(pooling=9), "max_iter": 2}),
        ("mda", {"n_components": {"red": 1, "blue": 2, "green": np.int64(2)}, "prior": "flat"}),
        ("hm", {"algorithm": "two-stage", "init": np.arange(90) % 2, "df": 4}),
        ("gaussian", {"class_prior": pd.Series({"red": 0.5, "blue": 0.25, "green": 0.25})}),
        ("llda", {"prior": lz.LocalPrior(), "n_neighbors": 30, "gamma": 1, "df": None, "temperature": 1}),
    ],
)
def test_arguments_priors_and_search_tables_are_kept(name, settings, path):
    classifier = Case(name, "em").make(**settings).fit(*specimens())
    copy = reloaded(classifier, path)
    for argument, value in settings.items():
        assert np.all(getattr(copy, argument) == value)
    if hasattr(classifier, "search_"):
        pd.testing.assert_frame_equal(copy.search_, classifier.search_, check_index_type=False)
    expected = classifier.predict_proba(new_rows())
    np.testing.assert_array_equal(copy.predict_proba(new_rows()), expected)
    np.testing.assert_array_equal(copy.fit(*specimens()).predict_proba(new_rows()), expected)


@pytest.mark.parametrize(
    "labels",
    [[False, True], np.array([3, 250], np.uint8), [1.0, 2.0], ["NaN", "größe/\n$"], [-1, 2**60]],
    ids=str,
)
def test_labels_and_column_names_keep_their_type_and_spelling(labels, path):
    X, y = specimens()
    X = X.set_axis([0, "a/b", "größe", ""], axis=1)
    classifier = Case("gaussian", "em").make().fit(X, np.take(labels, (y == "red").to_numpy(int)))
    np.testing.assert_array_equal(reloaded(classifier, path).predict(X), classifier.predict(X), strict=True)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0), np.random.RandomState(0)], ids=type)
@pytest.mark.parametrize("name", ["gaussian", "llda"])
def test_a_model_without_a_number_for_its_seed_keeps_its_draws(name, seed, path):
    classifier = Case(name, "gibbs").brief(random_state=seed).fit(*specimens())
    copy = reloaded(classifier, path)
    assert copy.random_state is None
    np.testing.assert_array_equal(copy.predict_draws(new_rows()), classifier.predict_draws(new_rows()))


def test_an_attribute_of_the_users_own_does_not_spoil_the_file(path):
    classifier = Case("gaussian", "em").make().fit(*specimens())
    classifier.remark = "first try"
    assert reloaded(classifier, path).get_params() == classifier.get_params()


def test_a_file_holds_nothing_for_each_training_row(generative, path):
    """Not even its log likelihoods, from which a row could be worked out."""
    sizes = []
    for n_rows in (50, 100):
        generative.brief(max_iter=1).fit(*specimens(n_rows)).save(path)
        with h5py.File(path) as file:
            sizes.append({name: file[name].size for name in file if name.startswith("array")})
    assert sizes[0] == sizes[1]


def test_another_packages_model_is_saved_without_pickle(path, monkeypatch):
    forest = RandomForestClassifier(3, random_state=0)
    classifier = lz.CalibratedClassifier(forest, lz.LogLinearCalibrator(inference="em"), 2, n_jobs=1)
    classifier.fit(*specimens()).save(path)
    with h5py.File(path) as file:
        assert all(item.dtype.kind in "fiu" for item in file.values())
        contents = [item[:].tobytes() for item in file.values()]
    archives = [zipfile.ZipFile(io.BytesIO(content)) for content in contents if content.startswith(b"PK")]
    assert archives and all(name.endswith((".json", ".npy")) for a in archives for name in a.namelist())
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    np.testing.assert_array_equal(
        lz.load(path).predict_proba(new_rows()), classifier.predict_proba(new_rows())
    )


def test_a_model_that_needs_code_is_refused_and_the_earlier_file_stays(saved):
    before = saved.read_bytes()
    member = make_pipeline(FunctionTransformer(with_gaps), Case("gaussian", "em").make())
    classifier = lz.CalibratedClassifier(member, lz.LogLinearCalibrator(inference="em"), 2, n_jobs=1)
    with refused("cannot be saved", "with_gaps"):
        classifier.fit(*specimens()).save(saved)
    with pytest.raises(NotFittedError):
        lz.GaussianClassifier().save(saved)
    assert saved.read_bytes() == before


def test_a_write_that_fails_halfway_leaves_the_earlier_file_and_no_other(saved, monkeypatch):
    def fill_the_disk(scratch, content):
        scratch.write_text("half")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(type(saved), "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        Case("lcm", "em").fitted.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_path_that_cannot_be_used_is_refused(tmp_path):
    with refused("does not exist"):
        Case("lcm", "em").fitted.save(tmp_path / "absent" / "model.nc")
    with refused("is a folder"):
        Case("lcm", "em").fitted.save(tmp_path)
    with refused("no model file", "absent.nc"):
        lz.load(tmp_path / "absent.nc")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with refused("model.nc", "damaged"):
        lz.load(saved)


def test_one_changed_bit_in_a_draw_is_caught(saved):
    content = bytearray(saved.read_bytes())
    content[content.index(Case("gaussian", "gibbs").fitted.fit_.posterior.draws["mean"].tobytes())] ^= 1
    saved.write_bytes(content)
    with refused("model.nc", "checksum"):
        lz.load(saved)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: specimens()[0].to_csv(path),
        lambda path: path.write_bytes(pickle.dumps(lz.GaussianClassifier())),
        lambda path: Case("gaussian", "gibbs").fitted.idata_.to_netcdf(path, engine="h5netcdf"),
        lambda path: h5py.File(path, "w").close(),
    ],
    ids=["table", "pickle", "ArviZ", "HDF5"],
)
def test_a_foreign_file_is_refused(path, write):
    write(path)
    with refused("model.nc is not a latentzoo model"):
        lz.load(path)


def test_a_file_from_a_later_release_asks_for_an_upgrade(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] = netcdf.FORMAT_VERSION + 1
    with refused(f"format version {netcdf.FORMAT_VERSION + 1}", "Upgrade"):
        lz.load(saved)


def test_a_file_from_an_earlier_release_is_migrated(saved, monkeypatch):
    def rename_the_target(name, state):
        return name, state | {"target": "colour"} if name == "Schema" else state

    monkeypatch.setitem(migrations.MIGRATIONS, netcdf.FORMAT_VERSION, rename_the_target)
    monkeypatch.setattr(netcdf, "FORMAT_VERSION", netcdf.FORMAT_VERSION + 1)
    assert lz.load(saved).simulate(1)[1].name == "colour"


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({"object": "pathlib.Path", "state": {"dict": []}}, "asks for 'pathlib.Path'"),
        ({"object": "GaussianClassifier", "state": {"dict": [["colour", 1]]}}, "colour"),
        ({"object": "GaussianClassifier", "state": [1]}, "damaged"),
        ({"call": "print"}, "unknown entry"),
        ([1, 2], "holds no model"),
    ],
)
def test_a_description_of_anything_but_a_model_is_refused(path, description, cause):
    write_described(path, description)
    with refused("model.nc", cause):
        lz.load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(skops.io.dumps(Stranger()), "Stranger"), (pickle.dumps([1]), "damaged")],
    ids=["untrusted class", "pickle"],
)
def test_an_untrusted_part_is_refused(path, content, cause):
    arrays = {}
    part = codec.encode(np.frombuffer(content, np.uint8), arrays)
    write_described(path, {"skops": part, "sklearn": "1"}, arrays)
    with refused("model.nc", cause):
        lz.load(path)
