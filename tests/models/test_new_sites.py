"""A point estimate predicts a new site by integrating over the sites' distribution."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
NEW = pd.DataFrame({"dose": [2.0, 2.0, 2.0], "clinic": ["new", None, "c3"]})


def trial(n_classes):
    rng = np.random.default_rng(0)
    clinic, dose = rng.integers(30, size=900), rng.normal(size=900)
    latent = dose + 1.5 * rng.normal(size=30)[clinic] + rng.logistic(size=900)
    X = pd.DataFrame({"dose": dose, "clinic": [f"c{number}" for number in clinic]})
    return X, np.digitize(latent, [0, 1.5][: n_classes - 1])


def at_the_mode(fitted):
    return {name: values.to_numpy()[0, 0] for name, values in fitted.idata_["posterior"].items()}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_softmax_is_averaged_over_zero_sum_effects(n_classes):
    fitted = lz.LogisticClassifier(site="clinic", inference="em").fit(*trial(n_classes))
    mode, (nodes, weights) = at_the_mode(fitted), np.polynomial.hermite_e.hermegauss(20)
    logits = mode["intercept"] + (2.0 - fitted.schema_.location[0]) * mode["slope"][0]
    # A shift of every class cancels, so independent effects serve for zero-sum ones.
    effects = mode["site_scale"] * np.sqrt(0.5) * np.array([*product(nodes, repeat=n_classes)])
    weight = np.prod([*product(weights, repeat=n_classes)], axis=1)
    expected = np.average(softmax(logits + effects, axis=1), axis=0, weights=weight)
    known = softmax(logits + mode["site"][fitted.fit_.model.levels["site"].index("c3")])
    np.testing.assert_allclose(fitted.predict_proba(NEW), [expected, expected, known], atol=3e-3)
    assert np.abs(expected - softmax(logits)).max() > 0.03


def test_a_cumulative_logit_is_averaged_too():
    X, y = trial(3)
    fitted = lz.OrdinalClassifier(site="clinic", inference="em").fit(X, pd.Categorical(y, ordered=True))
    mode, (nodes, weights) = at_the_mode(fitted), np.polynomial.hermite_e.hermegauss(40)
    shift = (2.0 - fitted.schema_.location[0]) * mode["slope"][0, 0] + mode["site_scale"] * nodes
    expected = np.average(expit(mode["cutpoints"][:, None] - shift), axis=1, weights=weights)
    np.testing.assert_allclose(fitted.predict_proba(NEW)[0].cumsum()[:2], expected, atol=1e-3)
