"""Write one very small saved model for each estimator class, with the probabilities that it gives.

    python -m tests.saved.make

The files go in the folder of the current format version. Once that version is released they are the
record of what later releases must still open, so they are not written again.
"""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import latentzoo as lz
from latentzoo.estimators.base import Classifier
from latentzoo.storage.netcdf import FORMAT_VERSION
from tests.tables.mixed import ONE_OF_EACH_STYLE
from tests.zoo import CLASSIFIERS

FOLDER = Path(__file__).parent / f"v{FORMAT_VERSION}"
TINY = {"chains": 1, "draws": 3, "tune": 20, "n_init": 1, "random_state": 0, "n_jobs": 1}
CLASSES = ["blue", "green", "red"]


def estimator_classes() -> set[type]:
    """The public classes that can be saved."""
    public = (getattr(lz, name) for name in lz.__all__ if name[0].isupper())
    return {item for item in public if isinstance(item, type) and issubclass(item, Classifier)}


def shrunk(estimator: Any) -> Any:
    """A copy with the fewest draws, in itself and in its members."""
    settings = {name: TINY.get(name.rpartition("__")[2]) for name in estimator.get_params()}
    return clone(estimator).set_params(
        **{name: value for name, value in settings.items() if value is not None}
    )


def jobs() -> Iterator[tuple[str, Any, pd.DataFrame, Any]]:
    """A name, an unfitted estimator, and its table and labels."""
    rng, numbers = np.random.default_rng(0), np.arange(30) % 3
    margins = pd.DataFrame(2 * np.eye(3)[numbers] - 1 + rng.normal(size=(30, 3)), columns=CLASSES)
    features = (10 * margins + 50).set_axis(["length", "mass", "depth"], axis=1)
    features.iloc[0, 1] = np.nan
    y = np.take(CLASSES, numbers)
    for name, estimator in CLASSIFIERS.items():
        yield name, estimator, features, y
    mixed = features.assign(
        mass=np.exp(margins["green"]), depth=margins["red"].clip(lower=-1), grade=np.arange(30) % 4,
        colour=np.take(["dark", "pale", "plain"], np.maximum(numbers - np.arange(30) % 2, 0)),
    )  # fmt: skip
    for name, estimator in ONE_OF_EACH_STYLE.items():
        yield f"{name}-mixed", estimator, mixed, y
    terms = {"formula": "cr(length, df=3) + log(mass) * colour", "site": "grade", "shrinkage": "horseshoe"}
    ordinal = lz.OrdinalClassifier(**terms, coef_priors={"log(mass)": (0.5, 1)})
    mixed.iloc[1, 0] = np.nan
    yield "ordinal", ordinal, mixed, pd.Categorical(y, CLASSES[::-1], ordered=True)
    yield "loglinear", lz.LogLinearCalibrator(), pd.DataFrame(softmax(margins, axis=1), columns=CLASSES), y
    yield "dirichlet", lz.DirichletCalibrator(), margins, y
    yield "coupling", lz.CouplingCalibrator(), margins, y
    yield "coupling-assignment", lz.CouplingCalibrator(method="assignment"), margins, y


def main() -> None:
    for category in (lz.DataNotice, ConvergenceWarning):
        warnings.simplefilter("ignore", category)
    if absent := estimator_classes() - {type(job[1]) for job in jobs()}:
        raise SystemExit(
            f"Enrol {', '.join(sorted(kind.__name__ for kind in absent))} in tests/zoo.py first."
        )
    FOLDER.mkdir(exist_ok=True)
    for name, estimator, X, y in jobs():
        model, rows = shrunk(estimator).fit(X, y), X.iloc[:4]
        model.save(FOLDER / f"{name}.nc")
        expected = {
            "class": type(model).__name__,
            "rows": rows.astype(object).where(rows.notna(), None).to_dict("list"),
            "probabilities": dict(zip(CLASSES, model.predict_proba(rows).T.tolist(), strict=True)),
        }
        (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
