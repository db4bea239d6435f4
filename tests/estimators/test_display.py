"""What a notebook shows."""

import html
import re

import numpy as np
import pytest
from sklearn.base import clone

import latentzoo as lz
from tests.tables.mixed import MIXED, mixed_table
from tests.zoo import CLASSIFIERS

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
X, Y = mixed_table(120, gaps=0.1)
X, Y = X.rename(columns={"height": "<b>height"}), Y.replace({"a": "<b>a"})


def text_of(page):
    assert "<table" in page and "<b>" not in page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize("name", ["lcm", "hm", "auto", "llda", "logistic", "gp", "calibrated"])
def test_a_fitted_classifier_shows_its_verdict_and_its_table(name):
    classifier = clone((CLASSIFIERS | MIXED)[name])
    assert "sk-" in classifier._repr_html_()
    shown = text_of(classifier.fit(X, Y)._repr_mimebundle_()["text/html"])
    assert classifier.diagnose().verdict in shown and "120 rows" in shown
    assert ("log odds of each class against <b>a" in shown) == (name == "logistic")
    assert name == "llda" or classifier.summary().index[0] in shown


@pytest.mark.slow
def test_results_show_their_figures():
    fitted = clone(MIXED["lda"]).fit(X, Y)
    held, check = lz.held_out(fitted, X, Y, cv=2), lz.check_fit(fitted, X, Y)
    assert f"Log loss {held.log_loss:.3f}" in text_of(held._repr_html_())
    assert check.verdict in text_of(check._repr_html_())
    assert f"{fitted.diagnose().r_hat:.3f}" in text_of(fitted.diagnose()._repr_html_())
    memberships = fitted.memberships(X)
    first = re.search(r"([\d.e-]+) \(([\d.e-]+) to ([\d.e-]+)\)", text_of(memberships._repr_html_())).groups()
    assert np.array(first, float) == pytest.approx([part.iloc[0, 0] for part in memberships], abs=0.006)
    shown = text_of(fitted.impute(X[:10])._repr_html_())
    assert f"Filled in {X[:10].isna().sum(axis=None)} missing cells" in shown
    assert shown.count("%]") == X[:10][["colour", "smoker", "insured", "stage", "rating"]].isna().sum(
        axis=None
    )
