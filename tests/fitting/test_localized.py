"""Localized LDA against klaR, against a one-query NumPy version, and against SciPy's samplers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import latentzoo as lz
from benchmarks.coverage import judge_intervals, tables
from latentzoo.numerics.localized import search
from latentzoo.numerics.localized.completion import complete
from latentzoo.numerics.localized.draws import CommonNumbers
from latentzoo.numerics.localized.widening import widen
from latentzoo.tables.dataset import Dataset

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "error::RuntimeWarning")

REFERENCE = Path(__file__).parents[1] / "reference"
PRIOR = lz.LocalPrior(covariance_rows=3, mean_rows=0.5, share_rows=2, stray_rows=0)
KERNELS = {
    "exponential": lambda u: np.exp(-u),
    "gaussian": lambda u: np.exp(-(u**2)),
    "triangular": lambda u: 1 - u / 1.01,
    "epanechnikov": lambda u: 1 - (u / 1.01) ** 2,
    "tricube": lambda u: (1 - (u / 1.01) ** 3) ** 3,
}


def model(*args, **settings):
    return lz.LocalizedLDA(*args, **{"inference": "em", "random_state": 0, "n_jobs": 1} | settings)


def untuned(**settings):
    fixed = {"gamma": 2, "df": None, "temperature": 1, "prior": PRIOR, "standardize": False}
    return model(**{"n_neighbors": 25} | fixed | settings)


def unwidened(fitted):
    """The same classifier, with the draws of its local posteriors as they are."""
    return fitted._hold(replace(fitted.fit_, rule=replace(fitted.fit_.rule, widening=1.0)))


def blobs(n=90, p=4, seed=0, gap=1.5, n_classes=3):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return rng.standard_normal((n, p)) + gap * np.eye(n_classes, p)[y], y


def posterior_by_hand(x, y, query, kernel="exponential", n_neighbors=25, gamma=2):
    """The textbook update under PRIOR, from raw second moments: (alpha, kappa, means, nu, Psi)."""
    seen = ~np.isnan(query)
    x, query, member = x[:, seen], query[seen], np.eye(y.max() + 1)[y]
    centre = member.T @ x / member.sum(axis=0)[:, None]
    within = (((x - centre[y]) ** 2).sum(axis=0) + x.var(axis=0)) / (len(x) + 1)
    distance = np.linalg.norm(x - query, axis=1)
    u = distance / np.sort(distance)[n_neighbors - 1]
    w = np.where(u <= 1, KERNELS[kernel](np.minimum(u, 1)) ** gamma, 0)
    w *= w.sum() / (w @ w)
    kappa = PRIOR.mean_rows + w @ member
    means = (PRIOR.mean_rows * centre + (member.T * w) @ x) / kappa[:, None]
    psi = PRIOR.covariance_rows * np.diag(within) + (x.T * w) @ x
    psi += PRIOR.mean_rows * centre.T @ centre - (means.T * kappa) @ means
    alpha = PRIOR.share_rows * member.mean(axis=0) + w @ member
    return alpha, kappa, means, PRIOR.covariance_rows + w.sum() + seen.sum() + 1, psi


@pytest.mark.parametrize(
    ("case", "n_neighbors", "gamma", "shares"),
    [
        ("default", 125, 1, "weighted"),
        ("gamma5", 125, 5, "weighted"),
        ("flat", 125, 0, "weighted"),
        ("k60", 60, 1, "weighted"),
        ("k60_equal", 60, 1, "equal"),
        ("k30", 30, 1, "weighted"),
    ],
)
def test_flat_prior_reproduces_klar(case, n_neighbors, gamma, shares):
    expected = pd.read_csv(REFERENCE / f"loclda_b3_{case}.csv", index_col="row")
    X, y = lz.datasets.load("b3")
    fitted = model(n_neighbors, gamma=gamma, prior="flat", standardize=False, local_shares=shares)
    fitted.fit(X.drop(expected.index), y.drop(expected.index))
    probability = fitted.predict_proba(X.loc[expected.index])
    np.testing.assert_allclose(probability, expected[fitted.classes_], rtol=0, atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("df", "temperature"), [(None, 1), (5, 2)])
def test_plug_in_equals_the_textbook_update(kernel, df, temperature):
    x, y = blobs()
    queries = blobs(4, seed=1)[0]
    queries[1, 0] = queries[2, 1:] = np.nan
    found = untuned(kernel=kernel, df=df, temperature=temperature).fit(x, y).predict_proba(queries)
    for query, probability in zip(queries, found, strict=True):
        alpha, _, means, nu, psi = posterior_by_hand(x, y, query, kernel)
        covariance, seen = psi / (nu - len(psi) - 1), query[~np.isnan(query)]
        density = [stats.multivariate_t(m, covariance, df=df or np.inf).logpdf(seen) for m in means]
        np.testing.assert_allclose(probability, softmax((np.log(alpha) + density) / temperature), atol=1e-10)


@pytest.mark.parametrize(("p", "missing"), [(6, []), (6, [0, 4]), (4, [0, 1, 3]), (2, [])])
def test_draws_follow_the_conjugate_posterior(p, missing):
    x, y = blobs(p=p, gap=1)
    query, n_draws, rng = np.full(p, 0.4), 8000, np.random.default_rng(1)
    query[missing] = np.nan
    fitted = unwidened(untuned(inference="gibbs", chains=1, draws=n_draws).fit(x, y))
    ours = fitted.predict_draws(query[None]).to_numpy()[0, :, 0]

    alpha, kappa, means, nu, psi = posterior_by_hand(x, y, query)
    covariance = stats.invwishart(nu, psi).rvs(n_draws, random_state=rng).reshape(-1, *psi.shape)
    noise = np.linalg.cholesky(covariance) @ rng.standard_normal((n_draws, len(psi), 3))
    gap = (query[~np.isnan(query)] - means).T - noise / np.sqrt(kappa)
    distance = (gap * np.linalg.solve(covariance, gap)).sum(axis=1)
    theirs = softmax(np.log(rng.dirichlet(alpha, n_draws)) - distance / 2, axis=1)
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3
    assert stats.ks_2samp(ours[:, 1] / ours[:, 2], theirs[:, 1] / theirs[:, 2]).pvalue > 1e-3


def test_common_numbers_give_gamma_variates_of_any_shape():
    shapes = np.array([0.02, 0.7, 1.0, 9.5, 4000.0])
    variates = CommonNumbers(0, 20_000, len(shapes)).log_shares(shapes[None])[0]
    for shape, logs in zip(shapes, variates, strict=True):
        assert stats.kstest(logs, stats.loggamma(shape).cdf).pvalue > 1e-3


@pytest.mark.slow
def test_intervals_cover_when_the_model_is_true():
    covered = []
    for seed in range(60):
        x, y = blobs(300, 3, seed, n_classes=2)
        query = blobs(2, 3, 1000 + seed, n_classes=2)[0][:1]
        draws = untuned(inference="gibbs", n_neighbors=300, gamma=1, chains=1, random_state=seed).fit(x, y)
        lower, upper = np.quantile(unwidened(draws).predict_draws(query)[..., 0], [0.1, 0.9])
        covered.append(lower < softmax(1.5 * query[0, :2])[0] < upper)
    assert abs(np.mean(covered) - 0.8) < 3 * np.sqrt(0.8 * 0.2 / len(covered))


def test_draws_carry_the_doubt_about_the_temperature_and_the_stray_rows():
    x, y = blobs(n_classes=2)
    certain = lz.LocalPrior(1e9, 1e9, 1e9, stray_rows=0)  # every draw of the local fit is the same
    fixed = untuned(prior=certain).fit(x, y).predict_proba(x)
    log_odds = np.log(fixed[:, 0] / fixed[:, 1])
    tempered = untuned(prior=certain, inference="gibbs", temperature="auto").fit(x, y)
    first = unwidened(tempered).predict_draws(x[:1]).to_numpy().reshape(-1, 2)
    log_temperature = np.log(log_odds[0] / np.log(first[:, 0] / first[:, 1]))
    # Laplace's approximation to a logistic regression on the log odds, with a Normal(0, 0.5) prior.
    scaled = log_odds / tempered.temperature_
    precision = (scaled**2 * stats.logistic.pdf(scaled)).sum() + 4
    assert log_temperature.std() == pytest.approx(precision**-0.5, rel=0.25)

    strays = untuned(prior=lz.LocalPrior(1e9, 1e9, 1e9, stray_rows=2), inference="gibbs").fit(x, y)
    hopeless = unwidened(strays).predict_draws([[50, -50, 0, 0]]).sel(label=1).to_numpy().ravel()
    assert stats.kstest(2 * hopeless, stats.beta(2, 90).cdf).pvalue > 1e-3


@pytest.mark.parametrize("prior", [PRIOR, "flat"])
def test_search_reports_the_loss_of_refitting_without_each_row(prior):
    x, y = blobs(40, 2, gap=1, n_classes=2)
    # The prior's variances and shares are not refitted for each row, so they are made to matter little.
    prior = prior if prior == "flat" else lz.LocalPrior(1e-6, 0.5, 1e-6, 0)
    fitted = untuned(gamma="auto", prior=prior).fit(x, y)
    refit = untuned(gamma=fitted.gamma_, prior=prior)
    held_out = [refit.fit(np.delete(x, i, 0), np.delete(y, i)).predict_proba(x[[i]])[0] for i in range(40)]
    chosen = fitted.search_[fitted.search_.chosen].iloc[0]
    assert chosen.log_loss == pytest.approx(log_loss(y, held_out), abs=1e-5)
    assert chosen.log_loss == fitted.search_.log_loss.min()


@pytest.mark.parametrize("inference", ["em", "gibbs"])
def test_tuning_solves_a_chequerboard(inference):
    x = np.random.default_rng(0).uniform(0, 3, (800, 2))
    y = np.floor(x).sum(axis=1) % 2
    fitted = model(inference=inference, draws=50).fit(x[:500], y[:500])
    assert fitted.score(x[500:], y[500:]) > 0.9
    assert log_loss(y[500:], fitted.predict_proba(x[500:])) < 0.25


def test_completion_is_the_gaussian_conditional_at_its_own_fixed_point():
    x, y = blobs(120)
    x = x @ np.tril(np.ones((4, 4)))
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    rows = complete(x, y, np.ones(120), np.ones(4), 1000, 1e-10)
    centre = pd.DataFrame(rows.x).groupby(y).transform("mean").to_numpy()
    covariance = (
        (rows.x - centre).T @ (rows.x - centre) + rows.total_covariance(np.ones(120)) + np.eye(4)
    ) / 121
    for i, m in enumerate(np.isnan(x)):
        slope = np.linalg.solve(covariance[np.ix_(~m, ~m)], covariance[np.ix_(~m, m)])
        np.testing.assert_allclose(rows.x[i, m], centre[i, m] + (x[i] - centre[i])[~m] @ slope, atol=1e-7)
        expected = covariance[np.ix_(m, m)] - covariance[np.ix_(m, ~m)] @ slope
        np.testing.assert_allclose(rows.total_covariance(np.eye(120)[i])[np.ix_(m, m)], expected, atol=1e-7)


def test_missing_cells_beat_mean_imputation():
    X, y = lz.datasets.load("crabs")
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    filled = X.fillna(X[::2].mean())
    with pytest.warns(lz.DataNotice, match="Missing cells"):
        ours, imputed = (
            log_loss(y[1::2], model().fit(t[::2], y[::2]).predict_proba(t[1::2])) for t in (X, filled)
        )
    assert ours < 0.8 * imputed
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not untuned(max_iter=2).fit(X, y).diagnose().converged


@pytest.mark.parametrize("inference", ["em", "gibbs"])
def test_an_empty_row_gets_the_class_prior(inference):
    x, y = blobs()
    y[:30], x[0] = 0, np.nan
    fitted, empty = untuned(inference=inference).fit(x, y), np.full((1, 4), np.nan)
    error = 1e-12 if inference == "em" else 4 * np.sqrt(0.25 / 90 / 1000)
    np.testing.assert_allclose(fitted.predict_proba(empty)[0], np.bincount(y) / 90, atol=error)
    np.testing.assert_allclose(fitted.predict_proba(empty, class_prior=[0.1, 0.2, 0.7])[0], [0.1, 0.2, 0.7])
    assert not fitted.predict_table(empty).novel[0]


def test_class_prior_follows_bayes_rule():
    x, y = blobs()
    y[:30] = 0
    shifted = untuned().fit(x, y).predict_proba(x) * [0.1, 0.2, 0.7] / np.bincount(y)
    found = untuned(class_prior=[0.1, 0.2, 0.7]).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(found, shifted / shifted.sum(axis=1, keepdims=True))


def test_unlabelled_rows_are_familiar_but_are_not_neighbours():
    x, y = blobs()
    more = blobs(40, seed=1)[0] + 20
    with pytest.warns(lz.DataNotice, match="without a label: 40"):
        fitted = untuned(prior="flat").fit(np.r_[x, more], [*y, *[None] * 40])
    plain = untuned(prior="flat").fit(x, y)
    np.testing.assert_allclose(fitted.predict_proba(x), plain.predict_proba(x))
    assert plain.typicality(more[:1] + 0.1) < 0.01 < fitted.typicality(more[:1] + 0.1)


@pytest.mark.parametrize(("missing", "n_compared"), [([], 1500), ([0, 2], 500)])
def test_typicality_is_uniform_for_ordinary_rows(missing, n_compared):
    x, y = blobs(3000, 5)
    x[1500:, missing] = np.nan
    typicality = untuned().fit(x[:1500], y[:1500]).typicality(x[1500:])
    # Both the training rows and the new ones are samples, so the two-sample critical values apply.
    spread = np.sqrt(1 / 1500 + 1 / n_compared)
    assert stats.kstest(typicality, "uniform").statistic < 1.95 * spread
    assert abs((typicality < 0.01).mean() - 0.01) < 3 * np.sqrt(0.01) * spread


@pytest.mark.parametrize(("n", "distance"), [(15, 50), (60, 12), (600, 9.5), (60, 1e200)])
def test_far_rows_are_novel_with_finite_probabilities(n, distance):
    direction = np.random.default_rng(1).standard_normal((30, 5))
    far = distance * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    table = untuned(inference="gibbs", prior=lz.LocalPrior(), draws=25).fit(*blobs(n, 5)).predict_table(far)
    assert table.novel.all()
    assert (table.filter(like="p_") > 0).all(axis=None)
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1)


@pytest.mark.slow
def test_unwidened_intervals_cover_gaussian_classes_at_their_stated_rate():
    coverage = []
    for seed in range(30):
        x, y = blobs(600, 5, seed, gap=2)
        fitted = model(inference="gibbs", random_state=seed).fit(x[:300], y[:300])
        table = unwidened(fitted).predict_table(x[300:])
        truth = softmax(2 * x[300:, :3], axis=1)[np.arange(300), table.label]
        coverage.append(((table.lower < truth) & (truth < table.upper)).mean())
    assert abs(np.mean(coverage) - 0.9) < 3 * stats.sem(coverage)


@pytest.mark.slow
@pytest.mark.parametrize("truth", ["gaussian", "wavy", "heavy tails", "categories"])
def test_default_intervals_cover_where_one_lda_is_wrong(truth):
    widened, plain = [], []
    for seed in range(100, 124):
        X, y, new, probability = tables(truth, seed)
        fitted = model(inference="gibbs", random_state=seed).fit(X, y)
        widened.append(judge_intervals(fitted.predict_table(new), probability))
        plain.append(judge_intervals(unwidened(fitted).predict_table(new), probability))
    widened, plain = pd.DataFrame(widened), pd.DataFrame(plain)
    assert abs(widened.coverage.mean() - 0.9) < 3 * widened.coverage.sem()
    assert plain.coverage.mean() < 0.9 - 3 * plain.coverage.sem()
    assert widened.score.mean() < plain.score.mean()


@pytest.mark.parametrize(("spread", "factor"), [(0.05, 1.7), (2, 1.7), (30, 3), (1000, 1e6)])
def test_widening_keeps_the_mean_probabilities(spread, factor):
    rng = np.random.default_rng(0)
    plain = softmax(rng.normal(0, 5, (20, 3, 1)) + rng.normal(0, spread, (20, 3, 50)), axis=1)
    plain[0] = [[1], [0], [0]]
    widened = widen(plain, factor)
    assert (widened >= 0).all()
    np.testing.assert_allclose(widened.sum(axis=1), 1)
    np.testing.assert_allclose(widened.mean(axis=2), plain.mean(axis=2), rtol=1e-9, atol=1e-15)


def test_widening_multiplies_the_spread_of_the_log_odds():
    plain = softmax(np.random.default_rng(0).normal([[0], [1], [-2]], 0.3, (5, 3, 50)), axis=1)
    before, after = (np.diff(np.log(each), axis=1).std(axis=2) for each in (plain, widen(plain, 1.7)))
    np.testing.assert_allclose(after, 1.7 * before, rtol=1e-4)


def test_too_wide_a_neighbourhood_is_widened_more():
    x = np.random.default_rng(0).uniform(0, 3, (600, 2))
    straight, curved = (
        untuned(inference="gibbs", n_neighbors=300, prior=lz.LocalPrior()).fit(x, y).widening_
        for y in (x[:, 0] + np.random.default_rng(1).logistic(size=600) > 1.5, np.floor(x).sum(axis=1) % 2)
    )
    assert 1 < straight < curved / 1.5
    assert untuned().fit(x, x[:, 0] > 1).widening_ == 1


def test_a_spec_may_keep_the_plain_draws():
    x, y = blobs()
    fit = model(inference="gibbs").fit(x, y).fit_
    plain = replace(fit.spec, widen_draws=False).fit(Dataset.read(x, y))
    assert fit.rule.widening > 1
    assert plain.rule == replace(fit.rule, widening=1.0)
    np.testing.assert_allclose(fit.probabilities(x), plain.probabilities(x), rtol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"inference": "gibbs"}, {"prior": "flat"}])
def test_a_settled_spec_searches_for_nothing(settings, monkeypatch):
    x, y = blobs()
    fit = model(**settings).fit(x, y).fit_
    monkeypatch.delattr(search.Search, "run")
    again = fit.settled().fit(Dataset.read(x, y))
    assert again.tuned == fit.tuned
    assert again.search.empty
