"""`summary()` against closed forms, R's estimates, brute force and simulated truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logsumexp
from sklearn.base import clone

import latentzoo as lz
from latentzoo.tables.powers import Power
from tests.models.test_mixtures import COVARIANCE, FLAT, LIKELIHOODS, REFERENCE
from tests.tables.mixed import KINDS, MIXED, mixed_table

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
QUICK = {"chains": 2, "draws": 150, "tune": 40, "thin": 2, "random_state": 0, "n_jobs": 1}
LOADINGS = np.array([[2, 0], [1.5, 0.3], [1, 0], [1.2, -0.4], [0, 1.5], [0.3, 1], [0, 0.8], [-0.4, 1.0]])
FACTOR_MEANS = np.array([[0, 0], [1, 0], [0, 1.5]])
SHARES = np.array([0.5, 0.3, 0.2])


def of(table, kind, **cells):
    rows = table[table["kind"] == kind]
    for column, cell in cells.items():
        rows = rows[rows[column] == cell]
    return rows


def covers(rows, truth):
    return list((rows["lower"] <= truth) & (truth <= rows["upper"]))


def factor_table(rng, n):
    y = rng.choice(3, n, p=SHARES)
    z = FACTOR_MEANS[y] + rng.normal(size=(n, 2))
    return pd.DataFrame(z @ LOADINGS.T + rng.normal(size=(n, 8)), columns=list("abcdefgh")), y


def brute_varimax(loadings):
    def turned(angle):
        return loadings @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    best = optimize.brute(lambda a: -(turned(a[0]) ** 2).var(axis=0).sum(), [(0, np.pi / 2)], Ns=2000)
    found = turned(best[0])
    found = found[:, np.argsort(-(found**2).sum(axis=0))]
    return found * np.sign(found[np.abs(found).argmax(axis=0), [0, 1]])


def standardised(loadings, noise, shares, means, variances):
    gaps = means - shares @ means
    common = loadings @ np.linalg.cholesky(np.diag(shares @ variances) + (gaps.T * shares) @ gaps)
    return common / np.sqrt((common**2).sum(axis=1) + noise)[:, None]


@pytest.mark.parametrize(
    "case", list(LIKELIHOODS.itertuples()), ids=lambda r: f"{r.dataset}-{r.model}-{r.subclasses}"
)
def test_the_printed_estimates_have_mclusts_likelihood(case):
    X, y = lz.datasets.load(case.dataset)
    start = pd.read_csv(REFERENCE / f"mixture_init_{case.dataset}.csv")["subclass"] * (case.subclasses - 1)
    table = (
        lz.MixtureDiscriminantClassifier(
            case.subclasses, covariance_type=COVARIANCE[case.model], init=start, n_init=1, tol=1e-13,
            max_iter=20_000, **FLAT,
        )
        .fit(X, y)
        .summary()
    )  # fmt: skip
    total = 0.0
    for label, rows in X.groupby(y, observed=True):
        terms = []
        for name in map(str, range(case.subclasses)):
            own = {"label": label} | ({"component": name} if case.subclasses > 1 else {})
            spread = {} if case.model == "shared_covariance" else own
            sd, correlation = of(table, "SD", **spread)["estimate"].to_numpy(), np.zeros((X.shape[1],) * 2)
            if len(listed := of(table, "correlation", **spread)):
                correlation[np.triu_indices(len(sd), 1)] = listed["estimate"]
            covariance = np.outer(sd, sd) * (np.eye(len(sd)) + correlation + correlation.T)
            share = of(table, "share", label=label)["estimate"].item()
            share *= of(table, "weight", **own)["estimate"].item() if case.subclasses > 1 else 1
            normal = stats.multivariate_normal(of(table, "mean", **own)["estimate"], covariance)
            terms.append(np.log(share) + normal.logpdf(rows))
        total += logsumexp(terms, axis=0).sum()
    assert total == pytest.approx(case.loglik_joint, abs=1e-6)
    assert table[["sd", "lower", "upper", "r_hat", "chains_agree"]].isna().all(axis=None)


def test_intervals_and_r_hat_are_arvizs():
    import arviz_stats

    fitted = lz.GaussianClassifier(kinds=None, **QUICK).fit(*lz.datasets.load("iris"))
    means = of(fitted.summary(0.8), "mean")
    expected = arviz_stats.eti(fitted.idata_, prob=0.8, var_names="mean")["mean"]
    assert_allclose(means[["lower", "upper"]], expected.to_numpy().reshape(-1, 2))
    assert_allclose(means["r_hat"], arviz_stats.rhat(fitted.idata_, var_names="mean")["mean"].values.ravel())


def test_only_the_parameter_on_which_the_chains_differ_is_marked():
    fitted = lz.GaussianClassifier(kinds=None, **QUICK).fit(*lz.datasets.load("iris"))
    posterior = fitted.fit_.posterior
    means = posterior.draws["mean"].copy()
    means[:150, 2, 1] += 0.5
    fitted.fit_ = replace(fitted.fit_, posterior=replace(posterior, draws=posterior.draws | {"mean": means}))
    table = fitted.summary()
    assert table.index[~table["chains_agree"]].tolist() == ["mean[virginica, sepal_width]"]


@pytest.mark.parametrize("exponent", [0.5, 0.0, -1.0])
@pytest.mark.parametrize("origin", [-0.123456, 0.0, 0.5, 9.87654])
def test_a_powers_name_is_its_formula(exponent, origin):
    power, x = Power(exponent, origin, 3.0, 1.0, 8.0), np.linspace(1, 8, 15)
    text, value, slope = power.formula("x")
    named = eval(text.replace("^", "**"), {"x": x, "log": np.log})
    assert slope > 0
    assert_allclose(named, value + slope * (power(x) - 3), rtol=2e-3, atol=2e-3)


def test_a_skewed_column_is_reported_under_its_named_power_and_in_its_own_units():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 3000, p=SHARES)
    X = pd.DataFrame({"x": 100 * np.exp(rng.normal(0.5 * y, 0.8))})
    table = lz.GaussianClassifier(inference="em").fit(X, y).summary()
    (name,) = of(table, "mean")["feature"].unique()
    by_class = eval(name.replace("^", "**"), {"x": X["x"], "log": np.log}).groupby(y)
    assert name.startswith("log(")
    assert_allclose(of(table, "mean")["estimate"], by_class.mean(), atol=0.01)
    assert_allclose(of(table, "SD")["estimate"], by_class.std(), rtol=0.02)
    assert_allclose(of(table, "back-transformed mean")["estimate"], 100 * np.exp([0, 0.5, 1]), rtol=0.1)


def test_student_t_classes_have_their_standard_deviation_and_not_their_scale():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 6000, p=SHARES)
    X = (3 * y + 2 * rng.standard_t(5, len(y)))[:, None]
    table = lz.GaussianClassifier("tied", df=5, kinds=None, inference="em").fit(X, y).summary()
    assert of(table, "SD")["estimate"].item() == pytest.approx(2 * np.sqrt(5 / 3), rel=0.04)
    heavy = lz.GaussianClassifier("tied", df=1, kinds=None, inference="em").fit(X, y).summary()
    assert set(heavy["kind"]) == {"share", "location", "scale"}


@pytest.mark.parametrize(
    "estimator",
    [
        lz.MixtureDiscriminantClassifier(5, kinds=None, **QUICK),
        lz.HierarchicalMixtureClassifier(5, kinds=None, **QUICK),
        lz.CommonComponentsClassifier(12, kinds=None, **QUICK),
    ],
    ids=["mda", "hm", "cc"],
)
def test_spare_components_are_not_findings(estimator):
    rng, centres = np.random.default_rng(0), np.array([[0, 0], [8, 0], [0, 8], [8, 8]])
    hidden = rng.choice(4, 400, p=[0.4, 0.2, 0.25, 0.15])
    table = estimator.fit(centres[hidden] + rng.normal(size=(400, 2)), np.array([*"aabc"])[hidden]).summary()
    means = of(table, "mean")["estimate"].to_numpy().reshape(-1, 2)
    assert_allclose(sorted(map(tuple, (means / 8).round())), sorted(map(tuple, centres / 8)))
    assert np.abs(means - 8 * (means / 8).round()).max() < 4 / np.sqrt(60)
    weights = of(table, "weight", label="a")["estimate"].nlargest(2)
    assert_allclose(weights, np.bincount(hidden)[:2] / (hidden < 2).sum(), atol=0.04)


def test_loadings_are_the_varimax_rotation_found_by_brute_force():
    X, y = factor_table(np.random.default_rng(0), 500)
    fitted = lz.LatentClassifier(2, kinds=None, inference="em", random_state=0).fit(X, y)
    table, point = fitted.summary(), fitted.idata_["posterior"].isel(chain=0, draw=0)
    names = ["loadings", "noise_variance", "class_prob", "factor_mean", "factor_variance"]
    expected = standardised(*(point[name].to_numpy() for name in names))
    found = of(table, "loading")["estimate"].to_numpy().reshape(2, 8).T
    assert_allclose(found, brute_varimax(expected), atol=2e-3)
    assert_allclose(of(table, "communality")["estimate"], (expected**2).sum(axis=1))
    # The factors' means carry the classes' means.
    means = of(table, "mean")["estimate"].to_numpy().reshape(3, 8)
    shares, sd = (
        point["class_prob"].to_numpy(),
        np.sqrt(point["noise_variance"] / (1 - (found**2).sum(axis=1))),
    )
    scores = of(table, "factor mean")["estimate"].to_numpy().reshape(3, 2)
    assert_allclose(scores @ found.T * sd.to_numpy(), means - shares @ means, atol=1e-8)


def test_spare_factors_are_left_out():
    X, y = factor_table(np.random.default_rng(1), 500)
    table = lz.LatentClassifier(2, kinds=None, **QUICK).fit(X, y).summary()
    assert of(table, "loading")["detail"].unique().tolist() == ["varimax_0", "varimax_1"]
    roomy = lz.LatentClassifier(4, kinds=None, **QUICK).fit(X, y).summary()
    strong = of(roomy, "variance explained")["estimate"]
    assert_allclose(strong[:2], of(table, "variance explained")["estimate"], atol=0.08)
    assert len(strong) < 4


@pytest.mark.parametrize(
    "estimator",
    [lz.LatentClassifier(2), lz.LatentClassifier(2, 2), lz.GaussianClassifier("pooled")],
    ids=["probit", "two analysers", "tables"],
)
def test_category_probabilities_are_those_of_simulated_rows(estimator):
    X, y = factor_table(np.random.default_rng(0), 300)
    X["a"] = np.array(["p", "q", "r", "s"])[X[["a", "b", "e", "f"]].to_numpy().argmax(axis=1)]
    X["g"] = np.digitize(X["g"], [-1, 0.5, 1.5])
    fitted = estimator.set_params(inference="em", n_init=1, tol=1e-3, random_state=0).fit(X, y)
    rows, labels = fitted.simulate(100_000)
    found = of(fitted.summary(), "probability")
    expected = [(rows[r.feature][labels == r.label] == r.detail).mean() for r in found.itertuples()]
    assert len(found) == 3 * 8
    assert_allclose(found["estimate"], expected, atol=4 * np.sqrt(0.25 / 15_000))


@pytest.mark.slow
def test_a_calibrators_summary_is_its_map():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(4 * SHARES, 400)
    y = (rng.random((400, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    fitted = lz.LogLinearCalibrator(**QUICK).fit(truth, y)
    table = fitted.summary()
    assert_allclose(of(table, "coefficient")["estimate"], fitted.coef_.to_numpy().ravel())
    assert_allclose(of(table, "intercept")["estimate"], fitted.intercept_)
    dirichlet = lz.DirichletCalibrator(**QUICK).fit(truth, y)
    posterior, table = dirichlet.idata_["posterior"].mean(("chain", "draw")), dirichlet.summary()
    for name in ("alpha", "beta", "shares", "concentration"):
        assert_allclose(of(table, name)["estimate"], posterior[name])


def test_a_couplers_slope_is_per_unit_of_the_margin():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 300, p=SHARES)
    margins = 7 * (rng.normal(size=(300, 3)) + 2 * np.eye(3)[y] - 1)
    table = lz.CouplingCalibrator(prior="flat", inference="em").fit(margins, y).summary()
    slope, intercept = (of(table, kind)["estimate"].to_numpy() for kind in ("slope", "intercept"))
    residuals = np.eye(3)[y] - expit(slope * margins + intercept)
    assert_allclose([residuals.mean(axis=0), (residuals * margins).mean(axis=0)], 0, atol=1e-3)


@pytest.mark.parametrize("inference", ["em", "gibbs"])
@pytest.mark.parametrize("columns", [list(KINDS), ["colour", "smoker"], ["lead"]], ids=" ".join)
@pytest.mark.parametrize("name", MIXED)
def test_every_kind_of_column_has_a_whole_summary(name, columns, inference):
    X, y = mixed_table(120, gaps=0.05)
    estimator = clone(MIXED[name]).set_params(inference=inference)
    if name == "mda-rank" and "lead" not in columns:
        estimator.set_params(rank=None)  # a rank counts dimensions of the numbers
    if name not in ("llda", "auto"):
        estimator.set_params(max_iter=10)
    table = estimator.fit(X[columns], y).summary()
    drawn = table[table["kind"] != "constant"]
    assert np.isfinite(table["estimate"]).all()
    assert (drawn["lower"] <= drawn["upper"]).eq(inference == "gibbs").all()
    assert drawn["chains_agree"].notna().eq(inference == "gibbs").all()
    assert of(table, "probability")["estimate"].between(0, 1).all()


@pytest.mark.slow
def test_intervals_cover_the_simulated_truth():
    centres, covariance = np.array([[0, 0], [50, 1], [0, 5], [50, 6]]), np.array([[100, 4], [4, 1]])
    chances = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5], [0.3, 0.4, 0.3], [0.5, 0.2, 0.3]])
    truth = standardised(LOADINGS, 1, SHARES, FACTOR_MEANS, np.ones((3, 2)))
    hits, n_tables = {}, 40
    for seed in range(n_tables):
        rng = np.random.default_rng(seed)
        hidden = rng.choice(4, 500, p=[0.3, 0.2, 0.3, 0.2])
        X = pd.DataFrame(
            centres[hidden] + rng.multivariate_normal([0, 0], covariance, 500), columns=["u", "v"]
        )
        X["c"] = np.array([*"pqr"])[(rng.random((500, 1)) > chances[hidden].cumsum(axis=1)).sum(axis=1)]
        mixture = lz.MixtureDiscriminantClassifier([2, 1, 1], kinds=None, **QUICK)
        table = mixture.fit(X, np.array([0, 0, 1, 2])[hidden]).summary()
        first = of(table, "mean", label=0, feature="u").sort_values("estimate")["component"].tolist()
        found = {"share": covers(of(table, "share"), SHARES), "SD": covers(of(table, "SD"), [10, 1])}
        found["correlation"] = covers(of(table, "correlation"), 0.4)
        found["weight"] = covers(of(table, "weight", label=0, component=first[0]), 0.6)
        for h, (label, component) in enumerate(zip([0, 0, 1, 2], [*first, "0", "0"], strict=True)):
            own = table[(table["label"] == label) & (table["component"] == component)]
            found.setdefault("mean", []).extend(covers(of(own, "mean"), centres[h]))
            levels = of(own, "probability").sort_values("detail")
            found.setdefault("probability", []).extend(covers(levels, chances[h]))
        table = lz.LatentClassifier(2, kinds=None, **QUICK).fit(*factor_table(rng, 400)).summary()
        loadings = of(table, "loading").sort_values(
            "detail", kind="stable", ascending=bool(table["estimate"]["loading[a, varimax_0]"] > 0.5)
        )
        found["loading"] = covers(loadings, brute_varimax(truth).T.ravel())
        found["communality"] = covers(of(table, "communality"), (truth**2).sum(axis=1))
        for kind, own in found.items():
            hits.setdefault(kind, []).append(np.mean(own))
    for kind, rates in hits.items():
        error = max(np.std(rates), 0.1) / np.sqrt(n_tables)
        assert np.mean(rates) == pytest.approx(0.9, abs=3.5 * error), kind
