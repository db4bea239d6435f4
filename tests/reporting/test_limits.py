"""Subgroups by a measurement that has cells beyond a limit."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from tests.reporting.page import Page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_the_measured_cells_are_cut_at_their_quartiles_and_the_others_stand_apart(tmp_path):
    rng = np.random.default_rng(0)
    cells = [">1000"] * 40 + ["<0.05"] * 25 + ["< 0.05"] * 5 + [None, " "] * 5 + [*range(1, 61)]
    cells += [str(number) for number in range(61, 121)]
    X, y = pd.DataFrame({"x": rng.normal(size=200)}, np.arange(200)[::-1]), rng.integers(0, 2, 200)
    by = {"v": pd.Series(cells, X.index), "few": pd.Series(["<1", 2.0, 3.0, "ND"] * 50, X.index)}
    model = lz.GaussianClassifier("tied", inference="em")
    lz.report(model, X, y, tmp_path / "r.html", by=by, cv=2, baseline=False)
    bands, few = Page(tmp_path / "r.html").tables("subgroups")
    quarters = [f"{low} to {low + 29}".replace(" ", "\N{NO-BREAK SPACE}") for low in (1, 31, 61, 91)]
    assert bands.index.tolist() == ["<0.05", *quarters, ">1000", "(no value)"]
    assert bands["Rows"].astype(int).tolist() == [30, 30, 30, 30, 30, 40, 10]
    assert sorted(few.index) == ["2", "3", "<1", "ND"]
