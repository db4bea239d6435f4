"""Whatever a file holds, the result is a table, a model or an `InputError`."""

import gzip
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import latentzoo as lz
from latentzoo.files import read_features

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
TABLE = pd.DataFrame({"a": [1.5, np.nan, 5.25, 2], "b": [7, 2, 9, 4], "kind": pd.Categorical(list("uvuv"))})
ARFF = "@relation r\n@attribute a real\n@attribute class {u,v}\n@data\n1.5,u\n?,v\n2,u\n"
WRITERS = {
    "csv": TABLE.to_csv,
    "gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv().encode(), mtime=0)),
    "xlsx": TABLE.to_excel,
    "ods": TABLE.to_excel,
    "parquet": TABLE.to_parquet,
    "dta": TABLE.to_stata,
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "arff": lambda path: path.write_text(ARFF),
}
PIECES = [
    *',,;\t \n\n\r"#-.%<(\0é',
    "1",
    "2.5",
    "1,234",
    "a",
    "b",
    "NA",
    "id",
    "ND",
    "true",
    "1e9",
    "2024-01-31",
]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3), st.booleans()), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bytes")


def damaged(content, edits):
    for share, new, overwrites in edits:
        at = int(share * len(content))
        content = content[:at] + new + content[at + (len(new) if overwrites else 1) :]
    return content


def assert_tables_or_refusals(path, **options):
    readers = [
        lambda: lz.read_table(path, **options),
        lambda: lz.read_labelled(path, categories=True, **options)[0],
        lambda: read_features(path, ["a"], **options),
    ]
    for read in readers:
        with suppress(lz.InputError), warnings.catch_warnings(action="ignore", category=UserWarning):
            assert len(read())


@pytest.mark.slow
@settings(SEEDED, max_examples=300)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode), st.booleans()
)
def test_any_bytes(folder, content, transpose):
    (folder / "any.csv").write_bytes(content)
    assert_tables_or_refusals(folder / "any.csv", transpose=transpose)


@pytest.mark.parametrize("suffix", WRITERS)
@SEEDED
@given(EDITS)
def test_a_damaged_table(folder, suffix, edits):
    if not (whole := folder / f"whole.{suffix}").exists():
        WRITERS[suffix](whole)
    (path := folder / f"damaged.{suffix}").write_bytes(damaged(whole.read_bytes(), edits))
    assert_tables_or_refusals(path)


@SEEDED
@given(EDITS | st.binary())
def test_a_damaged_model(folder, edits):
    whole = min(Path(__file__).parents[1].rglob("*.nc"), key=lambda path: (path.stat().st_size, path))
    (folder / "model.nc").write_bytes(
        edits if isinstance(edits, bytes) else damaged(whole.read_bytes(), edits)
    )
    with suppress(lz.InputError):
        assert hasattr(lz.load(folder / "model.nc"), "get_params")


WORDS = st.from_regex(r'[=@]?[a-zé]{3,5}[ ,;"|\t]?[x-z]{3}', fullmatch=True).map(
    lambda word: " ".join(word.split())
)
NUMBERS = st.floats(-1e12, 1e12, allow_subnormal=False).map(lambda number: float(f"{number:.12g}"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
@SEEDED
@given(st.lists(st.tuples(NUMBERS, NUMBERS | st.just(np.nan), WORDS), min_size=2, max_size=12))
def test_a_written_table_reads_back_equal(folder, suffix, rows):
    table = pd.DataFrame([*rows, (0.5, 0.25, "last")], columns=["a", "b", "note"])
    lz.write_table(table, path := folder / f"written.{suffix}")
    assert_frame_equal(lz.read_table(path), table, check_exact=True)
