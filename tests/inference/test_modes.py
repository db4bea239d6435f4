"""Posteriors with many modes: exact weights where they are in reach, and repeatable averages elsewhere."""

import itertools
import warnings

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import latentzoo as lz
from latentzoo.inference import pace
from latentzoo.inference.gibbs import deal_runs
from latentzoo.inference.protocol import Posterior
from latentzoo.inference.schedule import Schedule

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")

GLASS2_HELD_OUT = [
    0, 1, 10, 14, 15, 21, 29, 39, 40, 41, 44, 47, 50, 54, 59, 62, 73, 76, 80, 81, 85, 88, 95, 105, 111, 116,
    118, 130, 135, 139, 144, 153, 157,
]  # fmt: skip
GLASS_HELD_OUT = [
    6, 19, 22, 24, 25, 28, 41, 43, 47, 48, 57, 59, 62, 66, 70, 87, 88, 90, 91, 103, 105, 107, 123, 128, 134,
    136, 139, 142, 144, 145, 147, 157, 162, 164, 169, 174, 181, 185, 191, 192, 209, 210, 212,
]  # fmt: skip


def gap(first, second):
    """The difference in a probability that 95% of rows stay within."""
    return np.quantile(np.abs(first - second).max(axis=1), 0.95)


def enumerate_allocations(model, x, y):
    """Every way to put rows of one feature in two components, and its posterior probability.

    A component's mean and precision integrate out in closed form. The centre and the shrinkage go on a grid.
    """
    prior = model.fitter.block_prior
    member = np.array(list(itertools.product([0.0, 1.0], repeat=len(x))))
    n, total, squares = member.sum(axis=1), member @ x, member @ x**2
    shape, rate = (prior.dof + n) / 2, prior.scatter[0, 0] / 2
    by_class = member @ np.eye(2)[y]
    one = special.gammaln(by_class + model.concentration[:, 0]).sum(axis=1) + special.gammaln(shape)
    chance = np.zeros(len(member))
    for centre, shrinkage in itertools.product(np.linspace(-5, 5, 501), np.geomspace(1e-5, 100, 30)):
        spread = squares + shrinkage * centre**2 - (total + shrinkage * centre) ** 2 / (n + shrinkage)
        part = one + np.log(shrinkage / (shrinkage + n)) / 2 - shape * np.log(rate + spread / 2)
        above = np.log(shrinkage) - prior.shrinkage_rate * shrinkage - prior.centre_precision * centre**2 / 2
        chance += np.exp(part + part[::-1] + above)  # reversed, the rows are those of the other component
    return member, chance / chance.sum()


@pytest.mark.slow
@pytest.mark.parametrize(("ridge", "thin"), [(0.01, 40), pytest.param(0.003, 400, marks=pytest.mark.slow)])
def test_two_modes_of_unequal_mass_get_their_exact_weights(ridge, thin):
    """Two components for three clumps: the middle one joins the left or the right.

    The components' centre is drawn to the lone clump, and holds the mode; the more so under a weak ridge.
    """
    x = np.repeat([-1.0, 0.08, 1.0], 4) + 0.02 * np.random.default_rng(0).normal(size=12)
    y, middle = np.arange(12) % 2, 5
    classifier = lz.CommonComponentsClassifier(
        2, covariance_type="full", prior=lz.MixturePrior(ridge=ridge), draws=2000, thin=thin, random_state=0
    ).fit(x[:, None], y)
    x = (x - classifier.schema_.location) / classifier.schema_.scale
    member, chance = enumerate_allocations(classifier.fit_.model, x, y)
    left, right = (
        chance[((member == member[:, :1]) == (np.arange(12) < n)).all(axis=1)].sum() for n in (8, 4)
    )
    assert left + right > 0.75 and 2 < right / left < 6

    draws = classifier.fit_.posterior.draws
    density = stats.norm.pdf(x[:, None, None], draws["mean"][..., 0], draws["precision"][..., 0, 0] ** -0.5)
    share = density * draws["weights"][:, y].swapaxes(0, 1)
    share /= share.sum(axis=2, keepdims=True)
    with_left = (share[0] * share[middle]).sum(axis=1).reshape(4, -1)
    error = array_stats.mcse(with_left, chain_axis=0, draw_axis=1)
    assert error < 0.02
    assert abs(with_left.mean() - chance[member[:, 0] == member[:, middle]].sum()) < 4 * error


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_common_components_converges_on_three_plain_clusters(seed):
    rng, y = np.random.default_rng(seed), np.arange(300) % 3
    X = rng.normal(size=(300, 2)) + np.array([[0, 0], [4, 0], [0, 4]])[y]
    classifier = lz.CommonComponentsClassifier(random_state=seed).fit(X, y)
    assert classifier.converged_, classifier.diagnose()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2])
def test_common_components_takes_few_where_few_are_enough(seed):
    y = np.arange(300) % 3
    X = np.random.default_rng(seed).normal(size=(300, 2)) + np.array([[0, 0], [9, 0], [0, 9]])[y]
    assert lz.CommonComponentsClassifier(random_state=0).fit(X, y).n_components_ == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_trusted_fits_of_glass2_agree_whatever_the_seed():
    """Chains can linger here in a state far denser than the typical one, which predicts differently."""
    X, y = lz.datasets.load("glass2")
    held = np.isin(np.arange(len(y)), GLASS2_HELD_OUT)
    models = (lz.CommonComponentsClassifier(kinds=None, random_state=seed) for seed in range(10))
    fits = [model.fit(X[~held], y[~held]) for model in models]
    trusted = [fit.predict_proba(X[held]) for fit in fits if fit.diagnose().repeatable]
    assert len(trusted) >= 5
    assert max(gap(*pair) for pair in itertools.combinations(trusted, 2)) <= 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_seed_does_not_choose_between_chains_and_short_runs():
    """Chains come near each other here under some seeds only, and then predict unlike the short runs."""
    X, y = lz.datasets.load("glass")
    held = np.isin(np.arange(len(y)), GLASS_HELD_OUT)
    fits = [lz.CommonComponentsClassifier(random_state=seed).fit(X[~held], y[~held]) for seed in (3, 4)]
    assert len({fit.diagnose().runs > fit.chains for fit in fits}) == 1
    assert gap(*(fit.predict_proba(X[held]) for fit in fits)) <= 0.05


def rings(n_rows, seed):
    """Components can be laid round a ring in many ways, and a long table holds them where they fell."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    angle, radius = rng.uniform(0, 2 * np.pi, n_rows), 1 + 0.3 * y + 0.1 * rng.normal(size=n_rows)
    return np.c_[
        radius * np.cos(angle), radius * np.sin(angle), np.cos(3 * angle) + rng.normal(size=n_rows) / 9
    ], y


@pytest.fixture(scope="module")
def averaged():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        return [
            lz.MixtureDiscriminantClassifier(5, random_state=seed).fit(*rings(2000, 0)) for seed in (0, 1)
        ]


@pytest.mark.slow
def test_short_runs_repeat_within_their_stated_error_and_are_not_called_converged(averaged):
    X, _ = rings(1000, 1)
    first, second = (fit.diagnose() for fit in averaged)
    assert first.outcome == second.outcome == "repeatable"
    assert not averaged[0].converged_ and first.r_hat > 1.2
    assert "average over modes" in first.verdict
    found, stated = (
        gap(*(fit.predict_proba(X) for fit in averaged)),
        np.hypot(first.mc_error, second.mc_error),
    )
    assert stated / 2 < found < min(1.5 * stated, 0.05)


@pytest.mark.slow
def test_short_runs_keep_the_shape_of_the_draws_and_are_saved(averaged, tmp_path):
    classifier = averaged[0]
    run = classifier.idata_["sample_stats"]["run"]
    assert run.shape == classifier.predict_draws(rings(3, 1)[0]).shape[:2] == (4, 250)
    assert len(np.unique(run)) == classifier.diagnose().runs >= 16
    classifier.save(tmp_path / "model.lz")
    loaded = lz.load(tmp_path / "model.lz")
    assert loaded.diagnose() == classifier.diagnose()
    np.testing.assert_array_equal(loaded.fit_.posterior.runs, classifier.fit_.posterior.runs)


@pytest.mark.slow
def test_a_comparison_tells_an_average_from_convergence(averaged):
    folds = [(np.arange(1800), np.arange(1800, 2000))]
    row = lz.compare({"mda": averaged[0]}, *rings(2000, 0), cv=folds, random_state=0).iloc[0]
    assert not row["converged"] and row["note"] == "A repeatable average over modes in 1 of 1 fit."


def test_four_chains_in_different_modes_warn_and_say_what_would_help():
    with pytest.warns(ConvergenceWarning, match=r'chains disagree.*thin=\d+.*thin="auto".*about \d+ seconds'):
        classifier = lz.MixtureDiscriminantClassifier(5, thin=1, random_state=0).fit(*rings(2000, 0))
    assert classifier.diagnose().outcome == "neither"


def test_the_work_limit_ends_short_runs_with_a_warning(monkeypatch):
    monkeypatch.setattr(pace, "_WORK_OF_RUNS", 1)
    with pytest.warns(ConvergenceWarning, match=r"short runs disagree.*Try draws=\d+"):
        lz.MixtureDiscriminantClassifier(5, draws=32, random_state=0).fit(*rings(2000, 0))


def test_dealing_gives_each_chain_whole_runs_and_each_run_an_even_share():
    def runs(first, count, length):
        number, step = np.divmod(np.arange(count * length), length)
        return Posterior({"number": first + number, "step": step}, count, thin=1)

    dealt = deal_runs(deal_runs(None, runs(0, 4, 25), 2, 50), runs(4, 10, 8), 2, 50)
    assert (dealt.chains, dealt.size) == (2, 100)
    np.testing.assert_array_equal(dealt.draws["number"], dealt.runs)
    assert set(np.bincount(dealt.runs)) == {7, 8} and dealt.runs[49] != dealt.runs[50]
    assert len(set(zip(dealt.runs, dealt.draws["step"], strict=True))) == 100


@pytest.mark.slow
def test_chains_that_a_trial_misjudged_give_way_to_short_runs(monkeypatch):
    monkeypatch.setattr(Schedule, "_chains_are_in_reach", lambda *_: True)
    diagnosis = lz.MixtureDiscriminantClassifier(5, random_state=0).fit(*rings(2000, 0)).diagnose()
    assert diagnosis.outcome == "repeatable" and diagnosis.runs >= 16
