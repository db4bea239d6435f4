"""Copies of a row must not vouch for each other. On pure noise, honest figures are those of a guess."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import latentzoo as lz
from latentzoo.tables.copies import copy_groups
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
RNG = np.random.default_rng(0)
ORIGINAL = RNG.permutation(np.arange(180) % 60)
X, Y = pd.DataFrame(RNG.normal(size=(60, 12))[ORIGINAL]).add_prefix("x"), ORIGINAL % 2
CHANCE = 0.5 + 3 * 0.5 / np.sqrt(60)


def discrete(n_rows, n_columns, n_levels=2, related=0.0):
    rng = np.random.default_rng(1)
    latent = related * rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))
    return np.digitize(latent, np.quantile(latent, np.arange(1, n_levels) / n_levels))


COPIED = {
    "numbers": X,
    "an array": X.to_numpy(),
    "two columns": X.iloc[:, :2],
    "with an identifier": X.assign(id=[f"s{row}" for row in range(180)], number=range(180)),
    "with gaps and words": X.mask(X > 1).assign(side=np.where(X.x0 > 0, "left", "right")),
    "one number among flags": (X.iloc[:, :3] > 0).assign(size=X.x5),
    "many flags": X > 0,
}
COINCIDING = {
    "few flags": discrete(500, 5),
    "related flags": discrete(450, 16, related=2),
    "related grades": discrete(700, 9, 5, related=4),
    "one-hot codes": pd.get_dummies(pd.DataFrame(discrete(1000, 3, 4)).astype(str)).to_numpy(),
    "one rounded column": RNG.normal(size=(300, 1)).round(1),
    "two rounded columns": RNG.normal(size=(300, 2)).round(1),
}


@pytest.mark.parametrize("table", COPIED.values(), ids=COPIED)
def test_copies_are_found(table):
    np.testing.assert_array_equal(copy_groups(table, Y), pd.factorize(ORIGINAL)[0])


@pytest.mark.parametrize("table", COINCIDING.values(), ids=COINCIDING)
def test_rows_that_coincide_are_not_copies(table):
    assert pd.DataFrame(table).duplicated().mean() > 0.05
    assert copy_groups(table, 1 * (table[:, 0] > 0)) is None


def test_the_fit_warns_that_it_is_too_sure():
    with pytest.warns(lz.DataWarning, match=r"120 of 180 rows .* too sure .* ~X.duplicated\(\)"):
        lz.GaussianClassifier("tied", inference="em").fit(X, Y)


def test_folds_keep_copies_together_or_say_that_they_do_not():
    nearest = KNeighborsClassifier(1)
    held = lz.held_out(nearest, X, Y)
    assert held.accuracy < CHANCE and "copies" in held.method
    assert lz.compare([nearest], X, Y)["accuracy"].item() == held.accuracy
    with pytest.warns(lz.DataWarning, match="Copies of a row are in both"):
        assert lz.held_out(nearest, X, Y, cv=KFold(5)).accuracy > 0.9


def test_leave_one_out_leaves_out_the_copies_too():
    fitted = lz.GaussianClassifier("full", draws=100, random_state=0).fit(X, Y)
    assert fitted.score(X, Y) > 0.9
    assert lz.loo(fitted, X, Y, refits=4).accuracy < CHANCE


def test_the_size_search_and_the_pool_are_not_flattered():
    search = lz.MixtureDiscriminantClassifier(inference="em", random_state=0).fit(X, Y).search_
    assert search["accuracy"].max() < CHANCE
    pool = lz.AutoClassifier([lz.GaussianClassifier("full")], inference="em", random_state=0).fit(X, Y)
    assert pool.weights_["log_loss"].min() > np.log(2)


@pytest.mark.slow
def test_the_report_does_not_vouch_for_them(tmp_path):
    model = lz.GaussianClassifier("full", draws=100)
    text = Page(lz.report(model, X, Y, tmp_path / "report.html", baseline=False)).source
    assert "copies of a row held out together" in text and "too sure of itself" in text
