"""The selector on data whose informative columns are known, and the map errors against MiniSom's."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from minisom import MiniSom
from sklearn.feature_selection import f_classif
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import latentzoo as lz
from benchmarks.kernels import clusters_with_noise
from latentzoo.som.maps import measure_map

rng = np.random.default_rng(0)
GROUPS = rng.integers(3, size=150)
SIGNAL = np.array([[0, 0], [14, 0], [7, 12]])[GROUPS] + rng.normal(size=(150, 2))
TABLE = pd.DataFrame(
    {"hum": rng.normal(size=150), "a": SIGNAL[:, 0], "$\\cost$": rng.normal(size=150), "b": SIGNAL[:, 1]}
)


def quick(**settings):
    return lz.SOMSelector(**{"n_init": 1, "n_steps": 500, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(TABLE)


def test_the_clustered_columns_are_kept(fitted):
    assert fitted.get_feature_names_out().tolist() == ["a", "b"]
    np.testing.assert_array_equal(fitted.transform(TABLE), SIGNAL)
    assert fitted.path_["weakest"].tolist() == TABLE.columns[np.argsort(-fitted.ranking_)].tolist()


def test_a_stage_reports_the_silhouette_and_variance_shares_of_the_true_groups(fitted):
    assert fitted.path_.loc[2, "n_groups"] == 3
    assert fitted.path_.loc[2, "silhouette"] == pytest.approx(silhouette_score(scale(SIGNAL), GROUPS))
    odds = f_classif(SIGNAL, GROUPS)[0] * 2 / 147
    np.testing.assert_allclose(fitted.discrimination_.loc[2, ["a", "b"]], odds / (1 + odds))


def test_the_map_errors():
    som = MiniSom(4, 3, 2, sigma=1, random_seed=0)
    rows, codebook = scale(SIGNAL), som.get_weights()
    measured = measure_map(codebook, rows)
    assert measured.quantization_error == pytest.approx(som.quantization_error(rows))
    assert measured.topographic_error == pytest.approx(som.topographic_error(rows))
    distortions = [
        np.average(((codebook - row) ** 2).sum(axis=2), weights=som.neighborhood(som.winner(row), 1))
        for row in rows
    ]
    assert measured.distortion == pytest.approx(np.mean(distortions))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_informative", "n_clusters", "noise"),
    [(2, 4, "normal"), (4, 3, "uniform"), (5, 5, "normal")],
)
def test_noise_goes_first_in_nine_seeds_of_ten(n_informative, n_clusters, noise):
    settings = {"n_init": 1} if n_informative == 2 else {}
    rankings = [
        lz.SOMSelector(random_state=seed, **settings)
        .fit(clusters_with_noise(n_informative, n_clusters, noise, seed))
        .ranking_
        for seed in range(10)
    ]
    assert sum(ranking[:n_informative].max() == n_informative for ranking in rankings) >= 9


def test_units_and_a_constant_column_change_nothing(fitted):
    changed = (TABLE * [1e-200, 5, 1e200, 1] + [0, 1e3, 0, -7]).assign(still=0.1)
    with pytest.warns(lz.DataNotice, match="'still'"):
        other = quick().fit(changed)
    pd.testing.assert_frame_equal(other.path_.iloc[:3], fitted.path_.iloc[:3])
    assert other.ranking_.tolist() == [*fitted.ranking_, 5]


def test_a_long_sorted_table_is_seen_whole():
    generator = np.random.default_rng(1)
    rows = generator.normal(size=(5000, 2))
    rows[2500:, 1] += 10
    assert quick(n_features_to_select=1, n_groups=2).fit(rows).support_.tolist() == [False, True]


def test_a_column_of_two_values_makes_two_groups():
    path = quick().fit(np.tile([[0], [1]], (20, 1))).path_
    assert path.loc[1, ["n_groups", "silhouette"]].tolist() == [2, 1]


def test_the_plot_shows_the_path_and_keeps_names_literal(fitted):
    figure = fitted.plot()
    figure.savefig(io.BytesIO(), format="png")  # an unknown formula would raise here
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), fitted.path_["silhouette"])
    assert any(label.get_text().startswith("$\\cost$") for label in figure.axes[1].get_xticklabels())


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({"n_features_to_select": 5}, TABLE, "from 1 to 4"),
        ({"n_groups": 1}, TABLE, "n_groups"),
        ({"map_shape": 5}, TABLE, "height and a width"),
        ({"map_shape": (2000, 2000)}, TABLE, "GB"),
        ({"n_init": 0}, TABLE, "n_init"),
        ({"n_init": True}, TABLE, "n_init must be .* not True"),
        ({"n_features_to_select": True}, TABLE, "from 1 to 4, not True"),
        ({"random_state": True}, TABLE, "random_state must be .* not True"),
        ({}, TABLE[:5], "at least 10 rows"),
        ({}, TABLE.assign(a=np.nan), "Row 0 of column 'a'"),
        ({}, np.ones((20, 2)), "Every column is constant"),
    ],
)
def test_bad_input_is_refused(settings, table, message):
    with pytest.raises(lz.InputError, match=message):
        quick(**settings).fit(table)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minisom", None)
    with pytest.raises(ImportError, match=r"latentzoo\[som\]"):
        quick().fit(TABLE)


@pytest.mark.slow
def test_scikit_learn_contract():
    results = check_estimator(quick(n_steps=50, n_groups=2), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
