"""scikit-learn's own checks of its estimator contract."""

import pytest
from sklearn.utils import estimator_checks

from tests.estimators.support import ENGINES, Case, cases
from tests.zoo import CLASSIFIERS

WEIGHTS = "check_sample_weight_equivalence_on_dense_data"

# test_weights.py shows weights equal to repeats, for every model, when the rows keep their order.
RANDOM_START = {WEIGHTS: "The check shuffles the weighted rows, which moves the mixture's random start."}
ROW_LATENTS = {WEIGHTS: "The check shuffles the weighted rows, which gives each row other random numbers."}
ONE_AXIS = {"check_classifiers_train": "Three blobs in a triangle cannot be told apart along one axis."}

EXPECTED_FAILURES = {
    **{f"{name}-{engine}": RANDOM_START for name in ("lcm-mixture", "cc", "hm", "mda") for engine in ENGINES},
    **{f"mda-rank-{engine}": RANDOM_START | ONE_AXIS for engine in ENGINES},
    "nb-t-gibbs": ROW_LATENTS,
}

# The models share nearly all the code that these checks reach.
QUICK = ["lcm-em", "gaussian-gibbs", "mda-em"]


@pytest.mark.slow
@pytest.mark.parametrize("case", cases(CLASSIFIERS, quick=QUICK))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore::latentzoo.DataWarning")
def test_estimator_checks(case):
    results = estimator_checks.check_estimator(case.brief(), on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert len(results) > 40
    assert set(failed) == set(EXPECTED_FAILURES.get(str(case), {})), failed


@pytest.mark.parametrize("name", [name for name, item in CLASSIFIERS.items() if hasattr(item, "transform")])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_transformers_name_their_output(name, check):
    check(name, Case(name, "em").make())
