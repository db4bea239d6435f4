"""Every test runs in a folder of its own, with a table and a saved model."""

import shutil

import pytest

import latentzoo as lz
from latentzoo.cli import main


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
