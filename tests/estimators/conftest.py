"""Fixtures that run a test across the zoo, under each engine."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

import latentzoo as lz
from tests.estimators.support import ENGINES, cases
from tests.zoo import CLASSIFIERS, GENERATIVE


def across(names, engines=ENGINES, quick=None):
    return pytest.fixture(params=cases(names, engines, quick))(lambda request: request.param)


case = across(CLASSIFIERS)
sampled = across(CLASSIFIERS, ["gibbs"])
point = across(CLASSIFIERS, ["em"])
generative = across(GENERATIVE)
sampled_generative = across(GENERATIVE, ["gibbs"])

# For tests that make several fits: the default run takes a cross-section, and the slow run the rest.
costly = across(
    CLASSIFIERS, quick=["lcm-mixture-gibbs", "hm-gibbs", "lcm-em", "nb-t-em", "mda-em", "llda-em", "gp-gibbs"]
)


@pytest.fixture(autouse=True)
def expected_warnings_only():
    """The zoo's chains are too short to converge. Overflow and NaN are never expected."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", lz.DataNotice)
        warnings.simplefilter("error", RuntimeWarning)
        yield
