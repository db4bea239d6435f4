"""Which column is taken for the labels when none is named."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.cli import main

ROWS = np.arange(60)
TABLE = pd.DataFrame({"year": 2020 + ROWS % 3, "mass": np.sin(ROWS), "species": np.where(ROWS % 2, "a", "b")})


@pytest.mark.parametrize("by", ["year", "species"])
@pytest.mark.parametrize("flags", [[], ["--dask"]])
def test_a_folders_partition_is_the_target_only_if_the_parts_hold_none(by, flags, tmp_path):
    if flags:
        pytest.importorskip("dask")
    TABLE.to_parquet(tmp_path / "parts", partition_cols=[by], index=False)
    model = str(tmp_path / "model.nc")
    options = ["--model", "lda", "--inference", "em", "--cv", "2", "--out", model]
    assert main(["fit", str(tmp_path / "parts"), *options, *flags]) == 0
    assert lz.load(model).classes_.tolist() == ["a", "b"]


def test_a_partition_named_class_is_the_target(tmp_path):
    TABLE.rename(columns={"year": "class"}).to_parquet(tmp_path, partition_cols=["class"], index=False)
    with pytest.warns(lz.DataNotice):
        assert lz.read_labelled(tmp_path)[1].name == "class"


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(log, kind, tmp_path):
    TABLE.to_parquet(tmp_path / "part.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    with pytest.raises(lz.InputError, match=f"{kind} table"):
        lz.read_table(tmp_path)


@pytest.mark.parametrize("name", ["class", "Label"])
def test_a_count_is_not_the_target_beside_a_column_named_as_the_class(name, tmp_path):
    table, path = TABLE[["species", "mass"]].rename(columns={"species": name}), tmp_path / "table.csv"
    table.assign(spines=ROWS % 4).to_csv(path, index=False)
    with pytest.raises(lz.InputError, match=f"'spines'.*'{name}'. Set target"):
        lz.read_labelled(path)
    with pytest.warns(lz.DataNotice):
        assert lz.read_labelled(path, target="spines")[1].name == "spines"
    table.assign(survived=ROWS % 2).to_csv(path, index=False)
    with pytest.warns(lz.DataNotice):
        assert lz.read_labelled(path)[1].name == "survived"
