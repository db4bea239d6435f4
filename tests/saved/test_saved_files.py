"""Files that earlier releases wrote still open, and give the probabilities that they gave then."""

import json
from pathlib import Path

import pandas as pd
import pytest

import latentzoo as lz
from tests.saved.make import FOLDER, estimator_classes

FILES = sorted(Path(__file__).parent.glob("v*/*.nc"))


def record(path):
    return json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_file_gives_its_recorded_probabilities(path):
    model, expected = lz.load(path), record(path)
    assert type(model).__name__ == expected["class"]
    probability = pd.DataFrame(model.predict_proba(pd.DataFrame(expected["rows"])), columns=model.classes_)
    pd.testing.assert_frame_equal(probability, pd.DataFrame(expected["probabilities"]), rtol=0, atol=1e-8)


def test_the_current_format_has_a_file_for_every_estimator_class():
    saved = {record(path)["class"] for path in FOLDER.glob("*.nc")}
    assert saved == {kind.__name__ for kind in estimator_classes()}, "Run python -m tests.saved.make."
