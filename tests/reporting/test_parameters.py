"""The report's section on what the model found."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentzoo as lz
from tests.queries.test_summary import factor_table
from tests.reporting.page import Page, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error:The report's section"
)


def test_the_loadings_and_the_download_are_the_summarys(tmp_path):
    X, y = factor_table(np.random.default_rng(0), 150)
    fitted = lz.LatentClassifier(2, kinds=None, chains=2, draws=20, tune=5, thin=1, random_state=0).fit(X, y)
    page, table = Page(lz.report(fitted, X, y, tmp_path / "r.html", cv=2, baseline=False)), fitted.summary()
    own = table[(table["kind"] == "loading") & (table["detail"] == "varimax_1")]
    cells = page.tables("parameters")[1]["Varimax 1"]
    shown = [numbers(cell.replace("\N{DAGGER}", " "))[-1] for cell in cells]
    assert_allclose(shown, own["upper"], atol=0.0051)
    assert cells.str.contains("\N{DAGGER}").tolist() == (~own["chains_agree"]).tolist()
    assert page.sections["parameters"].find(".//img") is not None
    address = page.sections["parameters"].find(".//a[@download]").get("href")
    saved = pd.read_csv(io.BytesIO(base64.b64decode(address.partition(",")[2])), index_col=0)
    pd.testing.assert_series_equal(saved["estimate"], table["estimate"])
