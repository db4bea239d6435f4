"""Draws go to NetCDF whatever names the rows have."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore:Not converged")
N = 30
DAYS = pd.date_range("2020-01-01", periods=N)
INDEXES = {
    "levels": (pd.MultiIndex.from_product([["a", "b"], range(N // 2)]), "a, 0"),
    "zoned": (DAYS.tz_localize("Asia/Tokyo"), "2020-01-01 00:00:00+09:00"),
    "periods": (DAYS.to_period(), "2020-01-01"),
    "dates": (pd.Index(DAYS.date), "2020-01-01"),
    "intervals": (pd.interval_range(0, N), "(0, 1]"),
    "mixed": (pd.Index(["a", None, *range(N - 2)]), "a"),
    "boxed": (pd.Index(range(N), dtype=object), 0),
    "times": (DAYS, DAYS[0]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_draws_are_written_and_read_back(name, tmp_path):
    index, first = INDEXES[name]
    X, y = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)), index, ["u", "v"]), np.arange(N) % 2 > 0
    fitted = lz.GaussianClassifier("tied", draws=20, tune=5, chains=2, random_state=0).fit(X, y)
    trees = {
        "log_likelihood": fitted.idata_,
        "observed_data": fitted.to_idata(X, y, prior_draws=4),
    }
    for group, tree in trees.items():
        tree.to_netcdf(tmp_path / f"{group}.nc")
        with xr.open_datatree(tmp_path / f"{group}.nc") as back:
            names = back[group]["obs"].to_index()
        assert names[0] == first and names.nunique() == N
    fitted.predict_draws(X).to_netcdf(tmp_path / "draws.nc")
    with xr.open_dataarray(tmp_path / "draws.nc") as back:
        assert back["obs"].to_index().equals(names)
        np.testing.assert_allclose(back.mean(["chain", "draw"]), fitted.predict_proba(X))
