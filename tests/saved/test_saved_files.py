"""Files that earlier releases wrote still open, and give the probabilities that they gave then."""

import json
from pathlib import Path

import pandas as pd
import pytest

import latentzoo as lz
from tests.saved.make import FOLDER, estimator_classes

FILES = sorted(Path(__file__).parent.glob("v*/*.nc"))
TYPICALITY = json.loads(Path(__file__).with_name("typicality.json").read_text())


def record(path):
    return json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_file_gives_its_recorded_probabilities(path):
    model, expected = lz.load(path), record(path)
    assert type(model).__name__ == expected["class"]
    probability = pd.DataFrame(model.predict_proba(pd.DataFrame(expected["rows"])), columns=model.classes_)
    pd.testing.assert_frame_equal(probability, pd.DataFrame(expected["probabilities"]), rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", TYPICALITY)
def test_a_file_of_an_earlier_format_gives_the_typicality_that_it_had(name, tmp_path):
    path = Path(__file__).parent / f"{name}.nc"
    lz.load(path).save(tmp_path / "again.nc")
    for model in map(lz.load, (path, tmp_path / "again.nc")):
        found = model.typicality(pd.DataFrame(record(path)["rows"]))
        assert found == pytest.approx(TYPICALITY[name], abs=1e-6)


def test_the_current_format_has_a_file_for_every_estimator_class():
    saved = {record(path)["class"] for path in FOLDER.glob("*.nc")}
    assert saved == {kind.__name__ for kind in estimator_classes()}, "Run python -m tests.saved.make."
