"""One use of each dependency, run by test_packaging.py under the lowest versions that are allowed."""

import dask.dataframe as dd
import pandas as pd
import pyreadstat
from sklearn.ensemble import RandomForestClassifier

import latentzoo as lz
from latentzoo.cli import main

X, y = lz.datasets.load("iris")
table = X.assign(species=y)
table.to_csv("table.csv.gz", index=False)
table.to_excel("table.xlsx", index=False)
table.to_excel("table.ods", index=False)
table.to_parquet("table.parquet")
pyreadstat.write_sav(table, "table.sav")
for suffix in ("csv.gz", "xlsx", "ods", "parquet", "sav"):
    pd.testing.assert_frame_equal(lz.read_labelled(f"table.{suffix}")[0], X)

assert main(["fit", "iris", "--model", "lda", "--out", "model.nc"]) == 0
assert main(["predict", "model.nc", "table.xlsx", "--out", "labels.csv"]) == 0
assert main(["report", "iris", "--model", "lda", "--baseline", "none", "--cv", "2"]) == 0
assert main(["fit", "--no-such-flag"]) == 2

lz.CalibratedClassifier(RandomForestClassifier(5), lz.LogLinearCalibrator(inference="em")).fit(X, y).save(
    "forest.nc"
)
assert lz.load("forest.nc").score(X, y) > 0.9
assert (
    lz.LogisticClassifier(formula=f"cr(`{X.columns[2]}`, df=3)", inference="em").fit(X, y).score(X, y) > 0.9
)
assert lz.GaussianClassifier("tied", inference="em").fit(dd.from_pandas(X, 2), y).score(X, y) > 0.9
assert lz.GaussianClassifier("diag", inference="nuts", draws=100, tune=100).fit(X, y).score(X, y) > 0.9
