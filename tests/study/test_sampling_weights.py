"""A survey's weights count as their effective size, and counts as the rows that they stand for."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from tests.study.support import notices, risks

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
X, Y = risks(150)
PEOPLE = np.random.default_rng(0).integers(300, 9000, 150).astype(float)
KISH = PEOPLE.sum() ** 2 / (PEOPLE**2).sum()


def worth(table, y, weight):
    return lz.GaussianClassifier("diag", inference="em").fit(table, y, weight).schema_.class_counts.sum()


@pytest.mark.parametrize("weight", [PEOPLE, PEOPLE + 0.001, PEOPLE / PEOPLE.mean()])
@pytest.mark.parametrize("table", [X, X > 0, X.to_numpy(), dd.from_pandas(X, 3)])
def test_sampling_weights_count_as_their_effective_size(table, weight):
    with pytest.warns(lz.DataNotice, match=f"150 rows count as {KISH:.0f}"):
        assert worth(table, Y, weight) == pytest.approx(KISH, rel=1e-5)


def test_they_are_never_scaled_up():
    assert worth(X, Y, PEOPLE / PEOPLE.sum() * 20) == pytest.approx(20)


def test_counts_stay_counts():
    small = np.arange(150) % 4
    assert worth(X, Y, small) == small.sum()
    doses = pd.DataFrame({"dose": np.repeat(np.linspace(1.6, 1.9, 75), 2)})
    for table in (doses, dd.from_pandas(doses, 2)):
        assert worth(table, np.arange(150) % 2, PEOPLE) == PEOPLE.sum()
    for table in (X[:24] > 0, dd.from_pandas(X[:24] > 0, 2)):  # frequencies, less a column
        assert worth(table, Y[:24], PEOPLE[:24]) == PEOPLE[:24].sum()
    steep = np.r_[0:7, 5:12][:, None] / 2
    assert worth(steep, np.repeat([0, 1], 7), PEOPLE[:14]) == PEOPLE[:14].sum()


@pytest.mark.slow
def test_a_noise_column_gets_the_interval_of_the_effective_size():
    fitted = lz.LogisticClassifier(random_state=0).fit(X, Y, PEOPLE)
    found = fitted.odds_ratios().set_index("feature").loc["noise"]
    risk, design = fitted.predict_proba(X)[:, 1], np.c_[X, np.ones(150)]
    information = (design.T * (PEOPLE / PEOPLE.sum() * KISH * risk * (1 - risk))) @ design
    width = 2 * 1.645 * np.sqrt(np.linalg.inv(information)[1, 1])
    assert np.log(found["upper"] / found["lower"]) == pytest.approx(width, rel=0.15)
    assert "pseudo-posterior" in notices(fitted, "weights")[0].text


def test_scores_and_measures_do_not_depend_on_the_weights_scale():
    model = lz.LogisticClassifier(inference="em")
    whole, scaled = (lz.held_out(model, X, Y, sample_weight=w) for w in (PEOPLE, PEOPLE / 7.5))
    errors = [held.standard_error(held.pointwise["brier"]) for held in (whole, scaled)]
    assert errors[0] == pytest.approx(errors[1]) and errors[0] > 0.01
    tables = [lz.metrics.calibration(Y, whole.probabilities, sample_weight=w) for w in (PEOPLE, PEOPLE / 7.5)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.slow
def test_the_pool_finishes_and_scores_with_the_weights():
    pool = lz.AutoClassifier(["hm", "lda"], ranks=False, inference="em", random_state=0).fit(X, Y, PEOPLE)
    np.testing.assert_allclose(pool.held_out_.weights, PEOPLE / PEOPLE.sum() * KISH)


def test_weights_give_a_long_dask_table_no_groups():
    level = np.arange(1200) % 40
    table = dd.from_pandas(pd.DataFrame({"dose": level / 7, "size": level % 3 / 2}), 2)
    fitted = lz.GaussianClassifier("diag", inference="em").fit(table, level % 2, np.resize(PEOPLE, 1200))
    assert not fitted.schema_.n_groups
