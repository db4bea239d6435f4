import itertools
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss

import latentzoo as lz
from latentzoo.datasets import local_processes_design, make_local_processes, make_waveform

# Features and class sizes, as the sources describe them.
PUBLISHED = {
    "b3": (13, [24, 27, 47, 59]),
    "balance_scale": (4, [49, 288, 288]),
    "crabs": (5, [50, 50, 50, 50]),
    "glass": (9, [9, 13, 17, 29, 70, 76]),
    "glass2": (9, [76, 87]),
    "iris": (4, [50, 50, 50]),
    "thyroid": (5, [30, 35, 150]),
    "titanic": (5, [500, 809]),
    "wine": (13, [48, 59, 71]),
}


def test_names_lists_every_set():
    assert lz.datasets.names() == list(PUBLISHED)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_set_has_its_published_size_and_is_credited(name):
    n_features, class_sizes = PUBLISHED[name]
    X, y = lz.datasets.load(name)
    assert X.shape == (sum(class_sizes), n_features)
    assert sorted(y.value_counts()) == class_sizes
    numbers = X.drop(columns=["pclass", "sex", "age"]) if name == "titanic" else X
    assert (numbers.dtypes == "float64").all() and np.isfinite(numbers).all(axis=None)
    assert X.index.equals(y.index) and X.index.equals(pd.RangeIndex(len(X)))
    assert f"{len(X)} rows, {n_features} features, {len(class_sizes)} classes" in lz.datasets.describe(name)
    assert f"| `{name}` |" in files("latentzoo.datasets").joinpath("NOTICE.md").read_text(encoding="utf-8")


def test_iris_and_wine_agree_with_scikit_learn():
    np.testing.assert_allclose(lz.datasets.load("iris")[0], load_iris().data)
    X, y = lz.datasets.load("wine")
    np.testing.assert_array_equal(X, load_wine().data)
    np.testing.assert_array_equal(y.factorize(sort=True)[0], load_wine().target)


def test_titanic_has_its_categories_and_gaps():
    X, _ = lz.datasets.load("titanic")
    assert X["pclass"].dtype == pd.CategoricalDtype(["1st", "2nd", "3rd"], ordered=True)
    assert X["sex"].value_counts().to_dict() == {"male": 843, "female": 466}
    assert X.isna().sum().to_dict() == {"pclass": 0, "sex": 0, "age": 263, "sibsp": 0, "parch": 0}


def test_the_balance_tips_towards_the_greater_torque():
    X, y = lz.datasets.load("balance_scale")
    label = dict(zip(X.itertuples(index=False, name=None), y, strict=True))
    assert (label[2, 3, 5, 1], label[2, 2, 4, 1], label[1, 5, 2, 3]) == ("left", "balanced", "right")


def test_each_load_is_a_fresh_copy():
    X, _ = lz.datasets.load("crabs")
    X.iloc[0, 0] = -1
    assert lz.datasets.load("crabs")[0].iloc[0, 0] == 8.1


@pytest.mark.parametrize("function", [lz.datasets.load, lz.datasets.describe])
def test_an_unknown_name_lists_the_choices(function):
    with pytest.raises(lz.InputError, match=r"'crab'.*crabs"):
        function("crab")


def test_waveform_probabilities_match_adaptive_integration():
    X, _, probabilities = make_waveform(4, random_state=0, return_probabilities=True)
    h1, h2, h3 = (np.maximum(6 - abs(np.arange(1, 22) - 11 - shift), 0) for shift in (0, 4, -4))

    def density(u, x, a, b):
        return np.exp(-((x - u * a - (1 - u) * b) ** 2).sum() / 2)

    for x, row in zip(X.to_numpy(), probabilities.to_numpy(), strict=True):
        pairs = [(h1, h2), (h1, h3), (h2, h3)]
        joint = np.array([integrate.quad(density, 0, 1, (x, *pair), epsabs=0)[0] for pair in pairs])
        np.testing.assert_allclose(row, joint / joint.sum(), rtol=1e-7)


def test_waveform_has_the_published_bayes_error():
    _, y, probabilities = make_waveform(20_000, random_state=0, return_probabilities=True)
    assert (probabilities.idxmax(axis=1) != y).mean() == pytest.approx(0.14, abs=0.012)


@pytest.mark.parametrize("generator", [make_waveform, make_local_processes])
def test_a_seed_fixes_the_rows_with_or_without_probabilities(generator):
    X, y = generator(50, random_state=3)
    again, labels, probabilities = generator(50, random_state=3, return_probabilities=True)
    assert X.equals(again) and y.equals(labels)
    assert not X.equals(generator(50, random_state=4)[0])
    assert list(probabilities.columns) == sorted(y.unique())


@pytest.mark.parametrize(("dependent", "non_normal"), list(itertools.product([False, True], repeat=2)))
def test_local_process_probabilities_are_calibrated(dependent, non_normal):
    _, y, probabilities = make_local_processes(
        40_000,
        process_distance=1.0,
        class_distance=1.0,
        useless_fraction=0.25,
        dependent=dependent,
        non_normal=non_normal,
        random_state=0,
        return_probabilities=True,
    )
    for label, probability in probabilities.items():
        bins = pd.qcut(probability, 8)
        surplus = ((y == label) - probability).groupby(bins).sum()
        standard_error = np.sqrt((probability * (1 - probability)).groupby(bins).sum())
        assert (surplus.abs() < 4 * standard_error).all()


def test_one_normal_process_has_the_probabilities_of_qda_fitted_to_other_rows():
    settings = {"n_processes": 1, "class_distance": 1.0, "dependent": True}
    qda = QuadraticDiscriminantAnalysis().fit(*make_local_processes(60_000, random_state=1, **settings))
    X, y, truth = make_local_processes(1000, random_state=2, return_probabilities=True, **settings)
    assert np.abs(qda.predict_proba(X) - truth.to_numpy()).mean() < 0.005

    X, y = make_local_processes(1000, random_state=2, population_seed=1, **settings)
    assert log_loss(y, qda.predict_proba(X)) > np.log(3)


def test_non_normal_noise_is_a_standardised_johnson_distribution():
    X, y = make_local_processes(30_000, n_processes=1, class_distance=0, non_normal=True, random_state=0)
    noise = X.x1[y == "class_1"]
    johnson = stats.johnsonsu(-1.0, 1.5)
    restored = np.sign(stats.skew(noise)) * noise * johnson.std() + johnson.mean()
    assert stats.kstest(restored, johnson.cdf).pvalue > 0.01


def test_distances_priors_and_useless_features_are_as_asked():
    X, y = make_local_processes(
        40_000,
        n_processes=1,
        n_classes=2,
        class_distance=3,
        n_features=8,
        useless_fraction=0.25,
        random_state=0,
    )
    gaps = X.groupby(y).mean().diff().iloc[1].to_numpy()
    assert np.sqrt(np.mean(gaps[:6] ** 2)) == pytest.approx(3, abs=0.03)
    np.testing.assert_allclose(gaps[6:], 0, atol=0.04)
    np.testing.assert_allclose(y.value_counts(normalize=True), [0.75, 0.25], atol=0.01)


def test_the_design_separates_all_main_effects_and_pairwise_interactions():
    signs = local_processes_design(coded=True).to_numpy()
    products = [signs[:, a] * signs[:, b] for a, b in itertools.combinations(range(10), 2)]
    effects = np.column_stack([np.ones(128), signs, *products])
    np.testing.assert_array_equal(effects.T @ effects, 128 * np.eye(56))
    levels = local_processes_design().to_numpy(dtype=float)
    np.testing.assert_allclose(np.abs(np.diag(np.corrcoef(signs.T, levels.T), 10)), 1)


def test_a_row_of_the_design_is_a_set_of_keywords():
    design = local_processes_design()
    for setting in (design.iloc[-1], design.to_dict("records")[-1]):
        X, y = make_local_processes(500, random_state=0, **setting)
        assert (X.shape[1], y.nunique()) == (12, 6)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_samples": 0},
        {"n_samples": 10**13},
        {"n_classes": 1},
        {"n_features": 2.5},
        {"useless_fraction": 25},
        {"class_distance": float("nan")},
        {"dependent": -1},
        {"population_seed": None},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(lz.InputError, match=next(iter(setting))):
        make_local_processes(**setting)


@pytest.mark.slow
def test_the_design_has_the_published_mean_errors():
    errors = []
    for run, setting in enumerate(local_processes_design().to_dict("records")):
        X, y, truth = make_local_processes(
            4000, population_seed=run, random_state=run, return_probabilities=True, **setting
        )
        lda = LinearDiscriminantAnalysis().fit(X[:3000], y[:3000])
        errors.append([(truth.idxmax(axis=1) != y).mean(), 1 - lda.score(X[3000:], y[3000:])])
    np.testing.assert_allclose(np.mean(errors, axis=0), [0.026, 0.148], rtol=0.2)
