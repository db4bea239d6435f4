"""The verdict and the Monte Carlo error, on draws whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from benchmarks.repeatability import report
from latentzoo.inference.advice import Advice
from latentzoo.inference.diagnostics import MC_ERROR_LIMIT, diagnose_draws
from latentzoo.inference.mixing import mc_error
from latentzoo.inference.pace import Pace
from latentzoo.inference.settings import Settings

ADVICE = Advice(Settings(draws=250, tune=150), Pace(1000, has_modes=True), thin=1)


def two_classes(first):
    return np.stack([first, 1 - first], axis=1)


def runs_in_modes(n_runs, spread, n_rows=50):
    """1,000 draws, in which each run has its own level for each row."""
    rng, runs = np.random.default_rng(0), np.arange(1000) * n_runs // 1000
    level = 0.5 + spread * rng.uniform(-1, 1, (n_runs, n_rows))
    return two_classes(level[runs] + 0.01 * rng.normal(size=(1000, n_rows))), rng.normal(size=1000), runs


@pytest.mark.parametrize("n_runs", [4, 20, 100])
def test_the_error_covers_95_percent_of_rows(n_runs):
    rng, runs, n_rows = np.random.default_rng(0), np.arange(200) * n_runs // 200, 20_000
    first = 0.5 + 0.1 * rng.normal(size=(n_runs, n_rows))[runs]
    covered = np.mean(np.abs(first.mean(axis=0) - 0.5) <= mc_error(two_classes(first), runs))
    # With a few runs the bound errs on the safe side, since it takes the noise in the rows' standard errors
    # for real differences. Integrating over their chi distribution says by how much.
    noise = stats.chi(n_runs - 1, scale=(n_runs - 1) ** -0.5).ppf(np.arange(0.5, n_rows) / n_rows)
    bound = optimize.brentq(lambda z: 2 * stats.t.sf(z / noise, n_runs - 1).mean() - 0.05, 1, 10)
    expected = 1 - 2 * stats.norm.sf(bound)
    assert covered == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / n_rows))
    assert covered > 0.95 - 4 * np.sqrt(0.05 * 0.95 / n_rows)


def test_pooling_runs_into_chains_does_not_hide_that_they_disagree():
    probability, density, runs = runs_in_modes(124, spread=0.12)
    found = diagnose_draws(probability, density, 4, runs=runs, advice=ADVICE)
    assert found.r_hat > 1.5 > diagnose_draws(probability, density, 4).r_hat
    assert (found.outcome, found.converged, found.repeatable, found.runs) == ("repeatable", False, True, 124)


def test_too_few_runs_are_neither_and_the_advice_asks_for_enough():
    probability, density, runs = runs_in_modes(16, spread=0.3)
    found = diagnose_draws(probability, density, 4, runs=runs, advice=ADVICE)
    assert found.outcome == "neither"
    asked = int(found.verdict.split("draws=")[1].split()[0])
    assert asked / 250 > (found.mc_error / MC_ERROR_LIMIT) ** 2


def test_four_chains_that_stand_apart_are_never_repeatable_however_close():
    probability, density, _ = runs_in_modes(4, spread=0.012)
    found = diagnose_draws(probability, density, 4, advice=ADVICE)
    assert found.mc_error < MC_ERROR_LIMIT and found.outcome == "neither"


def test_runs_that_differ_only_on_unseen_rows_are_not_repeatable():
    probability, density, runs = runs_in_modes(16, spread=0.02)
    unseen = runs_in_modes(16, spread=0.4)[0]
    assert diagnose_draws(probability, density, 4, runs=runs, advice=ADVICE).repeatable
    assert not diagnose_draws(probability, density, 4, runs=runs, unseen=unseen, advice=ADVICE).repeatable


def test_a_sticky_tail_is_not_converged():
    """Each half of a chain is in the tail for one stretch, so all agree, and the middle mixes at once."""
    rng = np.random.default_rng(0)
    first = rng.uniform(0.5, 0.6, (4, 250))
    first[:, 100:113] -= 0.1
    found = diagnose_draws(two_classes(first.reshape(-1, 1)), rng.normal(size=1000), 2)
    assert found.r_hat <= 1.05 and found.tail_ess < 100 < found.ess
    assert not found.converged and "end of some row's interval" in found.verdict


def test_the_benchmark_names_only_a_wide_gap_that_both_seeds_trusted():
    pairs = pd.DataFrame(
        {
            "dataset": ["close", "loose ends", "warned", "misled"],
            "gap": [0.01, 0.01, 0.2, 0.2],
            "gap_at_ends": [0.05, 0.2, 0.05, 0.05],
            "outcome_2": ["converged", "converged", "neither", "repeatable"],
        }
    ).assign(method="mda", rows=100, outcome_1="converged", r_hat_1=1.0, r_hat_2=1.3)
    words = report(pairs)
    assert "1 of 4 pairs agree" in words and "in 4 of 8 fits" in words
    assert "trusted under both seeds: mda on misled." in words
