"""Effects of a number that has only a few values."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore:Not converged")


@pytest.mark.parametrize("codes", [[1, 2, 3], [0, 0.5, 2.5, 10]])
@pytest.mark.parametrize("kind", [lz.LogisticClassifier, lz.GaussianClassifier])
def test_each_value_is_set_against_the_lowest(kind, codes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": rng.choice(codes, 300), "age": rng.integers(20, 80, 300)})
    fitted = kind(inference="em").fit(X, rng.random(300) < np.where(X["arm"] == codes[1], 0.7, 0.3))
    found = fitted.effects(X).query("label")
    arms, risks = (
        found.query("feature == 'arm'"),
        [fitted.predict_proba(X.assign(arm=c))[:, 1] for c in codes],
    )
    assert arms["value"].tolist() == codes[1:] and set(arms["reference"]) == {codes[0]}
    np.testing.assert_allclose(arms["effect"], np.mean(risks[1:], axis=1) - risks[0].mean(), atol=1e-9)
    assert (found["feature"] == "age").sum() == 1
