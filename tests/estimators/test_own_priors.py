"""Priors of one's own: a concentration for each class, and PyMC distributions by name."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from sklearn.base import clone

import latentzoo as lz
from latentzoo.tables.dataset import Dataset
from tests.estimators.support import CLASSES, Case, assert_same_answers, new_rows, noticed, refused, specimens
from tests.harness.cases import INTERPRETED
from tests.harness.test_graphs import pymc_density
from tests.reporting.page import Page

X, Y = specimens()
COUNTS = Y.value_counts()[CLASSES].to_numpy()
KNOWN = np.array([10.0, 30.0, 160.0])
NUTS = {"inference": "nuts", "chains": 2, "draws": 500, "tune": 400, "random_state": 0}


def known_shares(name, dims):
    return pm.Dirichlet(name, KNOWN, dims=dims)


def means_around_a_guess(name, dims):
    """In the table's units, under a level that the model lacks."""
    doubt = pm.LogNormal("doubt", 0, 0.3)
    return pm.Normal(name, X.mean().to_numpy(), doubt * X.std().to_numpy(), dims=dims)


def assert_mean_is(draws, expected):
    """Within 4.5 standard errors, from the means of ten batches of each chain."""
    batches = draws.to_numpy().reshape(10 * draws.sizes["chain"], -1, *draws.shape[2:]).mean(axis=1)
    assert (np.abs(batches.mean(axis=0) - expected) < 4.5 * stats.sem(batches)).all()


def test_a_concentration_for_each_class_gives_the_conjugate_shares(generative):
    kind = generative.fitted.fit_.spec.prior_type
    fitted = generative.make(
        prior=kind(concentration=dict(zip(CLASSES[::-1], KNOWN[::-1], strict=True))), draws=200
    )
    shares = fitted.fit(X, Y).predict_draws(X[:1] * np.nan).isel(obs=0)
    expected = (COUNTS + KNOWN) / (COUNTS + KNOWN).sum()
    if generative.engine == "em":
        assert_same_answers(shares[0, 0], expected)
    else:
        assert_mean_is(shares, expected)


@pytest.mark.slow
def test_a_concentration_is_read_in_any_form_and_is_scaled_and_saved(tmp_path):
    forms = [KNOWN, KNOWN.tolist(), pd.Series(KNOWN, CLASSES)[::-1]]
    fits = [Case("hm", "em").make(prior=lz.MixturePrior(concentration=form)).fit(X, Y) for form in forms]
    for fitted in fits:
        assert fitted.fit_.model.alpha.tolist() == KNOWN.tolist()
        assert (
            fitted.fit_.with_scaled_prior(4).fit(Dataset.read(X, Y)).model.alpha.tolist()
            == (4 * KNOWN).tolist()
        )
        fitted.save(tmp_path / "model.nc")
        assert lz.load(tmp_path / "model.nc").prior == fitted.prior
    published = (
        clone(fits[0]).set_params(algorithm="two-stage", first_stage="unsupervised", n_components=6).fit(X, Y)
    )
    assert_same_answers(published.predict_proba(X[:1] * np.nan)[0], (COUNTS + KNOWN) / (COUNTS + KNOWN).sum())


def test_a_concentration_that_does_not_suit_the_classes_is_refused():
    with refused("2 numbers", "'red'"):
        lz.GaussianClassifier(prior=lz.MixturePrior(concentration=[9, 1])).fit(X, Y)
    with refused("lacks the class 'green'"):
        lz.LatentClassifier(prior=lz.LatentPrior(concentration={"blue": 1, "red": 2})).fit(X, Y)
    with refused("Each entry of concentration"):
        lz.MixturePrior(concentration=[1, 0, 2])
    for unordered in ({80, 15, 5}, np.array(2.0)):
        with refused("concentration must be"):
            lz.MixturePrior(concentration=unordered)
    with refused("concentration_sd"):
        lz.DirichletPrior(concentration_sd=[1, 2])


@pytest.mark.parametrize(
    ("priors", "fragments"),
    [
        ({"shares": known_shares}, ["'shares'", "class_prob"]),
        ({"x": known_shares}, ["'x'", "class_prob"]),
        ({"class_prob": lambda name, dims: pm.Dirichlet("other", KNOWN)}, ["must return", "of that name"]),
        ({"class_prob": lambda name, dims: pm.Dirichlet.dist(KNOWN)}, ["must return"]),
        ({"class_prob": lambda name, dims: pm.Dirichlet(name, [9, 1], dims=dims)}, ["(2,)", "(3,)"]),
        ({"centre": lambda name, dims: pm.Normal(name)}, ["()", "(4,)", "dims=dims"]),
        ({"centre": lambda name, dims: pm.Normal(name, np.zeros(5), dims=dims)}, ["(4,)", "columns"]),
        ({"centre": lambda name: pm.Normal(name)}, ["lambda name, dims"]),
        ({"class_prob": KNOWN}, ["function"]),
        (lz.MixturePrior(), ["goes in prior"]),
    ],
)
def test_bad_priors_are_refused(priors, fragments):
    with refused(*fragments):
        lz.GaussianClassifier(inference="nuts", priors=priors).fit(X, Y)


@pytest.mark.parametrize("engine", ["gibbs", "em"])
def test_no_other_engine_quietly_ignores_them(engine):
    with refused('inference="nuts"'):
        lz.GaussianClassifier(inference=engine, priors={"class_prob": known_shares}).fit(X, Y)


@pytest.mark.slow
def test_any_prior_of_any_model_can_be_replaced(sampled_generative):
    """By a flat one, which takes just that variable's term out of the density."""
    fitted = sampled_generative.briefly_fitted
    point = {name: draws[0, 0].to_numpy() for name, draws in fitted.raw_idata_["posterior"].items()}
    terms = fitted.to_idata(X, Y, prior_draws=2)["log_prior"]
    whole = pymc_density(fitted.to_pymc(X, Y))(point)
    for name, term in terms.items():
        own = sampled_generative.make(priors={name: lambda name, dims: pm.Flat(name, dims=dims)})
        assert pymc_density(own.to_pymc(X, Y))(point) == pytest.approx(whole - float(term[0, 0]), rel=1e-7)


@pytest.fixture(scope="module")
def own():
    priors = {"class_prob": known_shares, "mean": means_around_a_guess}
    return clone(lz.GaussianClassifier("diag", priors=priors, **NUTS)).fit(X, Y)


@pytest.mark.slow
def test_nuts_samples_them_in_the_tables_units_and_a_saved_fit_needs_no_function(own, tmp_path):
    posterior = own.idata_["posterior"]
    assert own.converged_
    assert_mean_is(posterior["class_prob"], (COUNTS + KNOWN) / (COUNTS + KNOWN).sum())
    # Given the rest, each mean is normal, so the draws must average to those conditional means.
    guess_precision = (posterior["doubt"] * xr.DataArray(X.std().to_numpy(), dims="feature")) ** -2
    row_precision = posterior["precision"] * xr.DataArray(COUNTS, dims="category")
    pull = guess_precision * X.mean().to_numpy() + row_precision * X.groupby(Y).mean().to_numpy()
    assert_mean_is(posterior["mean"] - pull / (guess_precision + row_precision), 0)

    tree = own.to_idata(X, Y, prior_draws=400)
    assert stats.kstest(tree["prior"]["doubt"][0], stats.lognorm(0.3).cdf).pvalue > 1e-3
    assert stats.kstest(tree["prior"]["class_prob"][0, :, 0], stats.beta(10, 190).cdf).pvalue > 1e-3
    assert_same_answers(tree["log_prior"]["doubt"], stats.lognorm(0.3).logpdf(posterior["doubt"]), 1e-5)

    own.save(tmp_path / "own.nc")
    loaded = lz.load(tmp_path / "own.nc")
    assert loaded.predict_table(new_rows()).equals(own.predict_table(new_rows()))
    assert loaded.idata_["posterior"].equals(posterior)
    assert loaded.fit_.stated_priors == own.fit_.stated_priors
    for use in (clone(loaded).fit, loaded.to_pymc):  # and never the stock prior in its place
        with refused("does not hold the functions"):
            use(X, Y)
    with noticed("does not hold the functions", lz.DataWarning):
        assert "prior" not in loaded.to_idata(X, Y).children
    with noticed("This fit had priors for", lz.DataWarning):
        assert "log_prior" not in loaded.set_params(priors=None).to_idata(X, Y).children
    assert loaded.set_params(priors=own.priors).to_idata(X, Y, prior_draws=400)["prior"].equals(tree["prior"])


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The report's section")
def test_compare_and_the_report_use_them_and_show_them(own, tmp_path):
    stock = lz.GaussianClassifier("diag", random_state=0)
    conjugate = clone(stock).set_params(prior=lz.MixturePrior(concentration=KNOWN))
    loss = lz.compare({"own": own, "stock": stock, "conjugate": conjugate}, X, Y, cv=2)["log_loss"]
    assert abs(loss["own"] - loss["conjugate"]) < (loss["own"] - loss["stock"]) / 4

    page = Page(lz.report(own, X, Y, tmp_path / "report.html", cv=2))
    assert "class_prob ~ Dirichlet([10, 30, 160])" in page.text("model")
    assert "doubt ~ LogNormal(0, 0.3)" in page.text("model")
    assert "Before the fit" in page.text("checks")
    assert "your own prior kept for class_prob and mean" in page.text("sensitivity")
    assert " at 0x" not in page.text("record")


@pytest.mark.slow
def test_a_prior_that_excludes_the_usual_start_is_still_sampled():
    priors = {"log_temperature": lambda name, dims: pm.Uniform(name, 2, 3)}
    scores = pd.get_dummies(Y).astype(float) + np.random.default_rng(0).normal(size=(90, 3))
    fitted = lz.LogLinearCalibrator("temperature", scores="logit", priors=priors, **NUTS).fit(scores, Y)
    draws = fitted.idata_["posterior"]["log_temperature"]
    assert 2 < draws.min() < draws.max() < 3


def test_a_prior_is_put_in_words_without_drawing_from_it():
    def centre(name, dims):
        return pm.NormalMixture(name, [0.5, 0.5], [0, 5], pm.Data("width", 2.0), dims=dims)

    blank = lz.GaussianClassifier("diag", priors={"centre": centre, "mean": means_around_a_guess})
    graph = blank.to_pymc(X, Y)
    assert graph.in_words("centre") == "centre ~ Mixture(0.5, Normal([0, 5], 2))"
    assert graph.in_words("mean").endswith(", f(doubt))")
    assert "doubt" in blank.to_idata(X, Y, prior_draws=3)["prior"]


def test_a_term_that_forward_sampling_would_ignore_is_not_ignored():
    def ordered(name, dims):
        shares = known_shares(name, dims)
        pm.Potential("order", pm.math.log(shares[0] > shares[1]))
        return shares

    with refused("sampled forwards", "'order'"):
        lz.GaussianClassifier(priors={"class_prob": ordered}).to_idata(X, Y)


@pytest.mark.slow
def test_replacing_the_pooling_of_tied_columns_leaves_a_prior_that_is_normalised():
    priors = {"pooling": lambda name, dims: pm.Gamma(name, 5, 1)}
    graph = lz.GaussianClassifier(priors=priors).to_pymc(X.round(), Y)
    assert graph.in_words("shared_precision").startswith("shared_precision ~ Wishart")
    draws = pm.draw(graph["pooling"], 300, 0, **INTERPRETED)
    assert stats.kstest(draws, stats.gamma(5).cdf).pvalue > 1e-3


def test_added_variables_stay_in_idata_after_fit_from_draws(tmp_path):
    case = Case("cc", "gibbs")
    idata = case.fitted.raw_idata_.copy(deep=True)
    posterior = idata["posterior"]
    posterior["effect"] = posterior["mean"].mean("component").rename(feature="jobs")
    posterior["z"] = posterior["shrinkage"].expand_dims(obs=90, axis=-1)
    fitted = case.make().fit_from_draws(X, Y, idata)
    fitted.save(tmp_path / "model.nc")
    for tree in (fitted.idata_, fitted.raw_idata_, lz.load(tmp_path / "model.nc").idata_):
        assert tree["posterior"]["effect"].equals(posterior["effect"])
        assert "z" not in tree["posterior"]  # a fit keeps nothing of single rows
    assert not np.allclose(fitted.idata_["posterior"]["mean"], posterior["mean"])  # they were aligned

    posterior["reach"] = posterior["mean"].max("feature")  # this one must keep to its component
    tree = case.make().fit_from_draws(X, Y, idata).idata_["posterior"]
    assert_same_answers(tree["reach"], tree["mean"].max("feature"))
