"""Columns that give the class away, and those that only number the rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import latentzoo as lz
from tests.reporting.page import Page
from tests.study.support import notices, quick_fit, risks, visits

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
X, Y = risks()
RNG = np.random.default_rng(1)
DAYS, CHANCE = RNG.integers(1, 300, 200), RNG.random(200)

LEAKS = {
    "a copy in words": np.where(Y, "ward", "home"),
    "a copy with slips": np.where(X.index < 3, 1 - Y, Y),
    "finer levels": np.where(Y, RNG.choice(list("abc"), 200), RNG.choice(list("xy"), 200)),
    "gaps": np.where(Y, DAYS, np.nan),
    "gaps, and some more": np.where((Y == 1) & (CHANCE < 0.8), DAYS, np.nan),
    "gaps in words": np.where(Y, None, RNG.choice(list("xy"), 200)),
    "zero for never": Y * DAYS,
    "what the class was cut from": np.where(Y, 6.5 + CHANCE, 6.5 - CHANCE),
    "a copy with noise": Y + 0.01 * CHANCE,
}


@pytest.mark.parametrize("form", LEAKS)
def test_a_leak_is_named(form):
    table = X.assign(later=LEAKS[form])
    with pytest.warns(lz.DataWarning, match="'later' may be a leak"):
        assert len(notices(quick_fit(table, Y), "leak")) == 1
    with pytest.warns(lz.DataWarning, match="'later' may be a leak"):
        lz.held_out(DummyClassifier(), table, Y)


@pytest.mark.parametrize("form", ["zero for never", "a copy with noise"])
def test_two_leaks_do_not_hide_each_other(form):
    with pytest.warns(lz.DataWarning):
        fitted = quick_fit(X.assign(days=LEAKS[form] + 20 * Y, cost=LEAKS[form] ** 2 + 900 * Y), Y)
    assert len(notices(fitted, "leak")) == 2


@pytest.mark.parametrize("name", lz.datasets.names())
def test_a_good_predictor_is_no_leak(name):
    assert not notices(quick_fit(*lz.datasets.load(name)), "leak")


def test_classes_that_are_far_apart_or_few_are_no_leak():
    flowers, species = lz.datasets.load("iris")
    assert not notices(quick_fit(flowers[:100], species[:100]), "leak")
    table, y, who = visits(8, 30)
    assert not notices(quick_fit(table.assign(patient_id=who, lucky=y + table["m0"] / 100), y), "leak")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_the_report_opens_with_the_leak(tmp_path):
    table, model = X.assign(later=LEAKS["gaps"]), lz.LogisticClassifier(inference="em")
    page = Page(lz.report(model, table, Y, tmp_path / "leak.html", baseline=False))
    assert "Column 'later' may be a leak: whether it is missing" in page.text("conclusion")
    assert next(page.root.iter("article")).get("class") == "caution"


SERIALS = {
    "shuffled": RNG.permutation(200) + 5000,
    "with dropouts": np.sort(RNG.permutation(260)[:200]),
    "by site": RNG.permutation(np.arange(200) % 50 + 1000 * (np.arange(200) // 50)),
    "ten digits": RNG.integers(2_000_000_000, 9_000_000_000, 200),
}


@pytest.mark.parametrize("form", SERIALS)
def test_a_serial_number_is_left_out_until_it_is_asked_for(form):
    table = X.assign(entry=SERIALS[form])
    with pytest.warns(lz.DataNotice, match="'entry' is left out"):
        assert "entry" not in quick_fit(table, Y).kinds_
    assert "entry" in quick_fit(table, Y, kinds={"entry": "continuous"}).kinds_


def test_whole_measurements_without_a_tie_stay():
    income = RNG.choice(np.arange(15_000, 90_000), 200, replace=False)
    assert {"income", "rank"} <= set(quick_fit(X.assign(income=income, rank=SERIALS["shuffled"]), Y).kinds_)
    with pytest.warns(lz.DataWarning, match="looks like a serial number"):
        fitted = quick_fit(X.assign(income=np.sort(income), rpm=100 * RNG.permutation(200)), Y)
    assert {"income", "rpm"} <= set(fitted.kinds_)


def passengers(n_rows, rng):
    """Most travel alone in third class, on one of a few fares, and many have no age."""
    deck = rng.choice(3, n_rows, p=[0.2, 0.2, 0.6])
    is_alone = rng.random(n_rows) < 0.45 + 0.15 * deck
    fare = np.array([60, 13, 7.9])[deck] + np.where(
        is_alone, rng.choice([0, 0, 0.15, -0.6], n_rows), rng.integers(40, size=n_rows)
    )
    age = np.where(is_alone & (rng.random(n_rows) < 0.2 * deck), np.nan, rng.normal(30, 10, n_rows).round())
    is_man = rng.random(n_rows) < 0.5 + 0.35 * is_alone
    columns = {
        "deck": deck,
        "man": is_man,
        "age": age,
        "kin": ~is_alone * rng.integers(1, 4, n_rows),
        "fare": fare,
    }
    return pd.DataFrame(columns), rng.random(n_rows) < np.where(is_man, 0.25 - 0.09 * deck, 0.9)


def test_rows_that_merely_look_alike_are_not_called_copies():
    rng = np.random.default_rng(0)
    blank = pd.DataFrame(rng.normal(size=(100, 5))).add_prefix("m")
    blank[80:] = np.nan
    nearly_empty = blank.assign(ward=rng.choice(list("ab"), 100)), (blank["m0"] + rng.normal(size=100) > 0)
    for table, y in (nearly_empty, passengers(900, rng)):
        assert table.duplicated().mean() > 0.1
        assert not any(notice.is_doubt for notice in notices(quick_fit(table, y), "repeats"))
