"""One table, saved in the many ways that people save it, and the text files that must be refused."""

import bz2
import gzip
import lzma
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import latentzoo as lz

pytestmark = pytest.mark.usefixtures("either_parser")

HEADER = "length,mass,class\n"
ROWS = "1.5,1200,blue\n-2.25,35,red\n,1234567,blue\n0.125,4000,red\n"
CLEAN = HEADER + ROWS
X = pd.DataFrame({"length": [1.5, -2.25, np.nan, 0.125], "mass": [1200.0, 35, 1234567, 4000]})
Y = pd.Series(["blue", "red", "blue", "red"], name="class")
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")


def grouped(text, separator):
    return re.sub(r"\d{4,}", lambda digits: f"{int(digits[0]):,}".replace(",", separator), text)


def each_cell(template):
    return "".join(",".join(map(template.format, line.split(","))) + "\n" for line in CLEAN.splitlines())


def assert_clean(path, **options):
    features, labels = lz.read_labelled(path, **options)
    assert_frame_equal(features, X, check_exact=True)
    assert_series_equal(labels, Y)


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("\n,", "\nNA,").replace(",", "   "),
    "delimiter hint": "sep=;\n" + SEMICOLONS,
    "decimal commas": GERMAN,
    "quoted decimal commas": each_cell('"{}"').replace(".", ","),
    "thousands commas": grouped(SEMICOLONS, ","),
    "thousands points": grouped(GERMAN, "."),
    "thousands spaces": grouped(GERMAN, "\N{NARROW NO-BREAK SPACE}"),
    "thousands apostrophes": grouped(CLEAN, "'"),
    "lakhs": SEMICOLONS.replace("1234567", "12,34,567"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "comments with commas": "# one, two, three, four\n# a, b, c\n# v,1.5,2.5,3,4\n" + CLEAN,
    "comments above semicolons": "# one, two, three\n" * 9 + SEMICOLONS,
    **{kind.__name__: kind.compress(CLEAN.encode()) for kind in (gzip, bz2, lzma)},
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("blue\n", "blue\r\n").replace("red\n", "red\r"),
    "no final line end": CLEAN.rstrip(),
    "title": "Shore survey, spring 2024\n\n" + CLEAN,
    "padded title": "Shore survey,,\n,,\n" + CLEAN,
    "metadata": "Author,Ann\nRows,4\n# comment\n" + CLEAN,
    "grouped headings": "size,,\n" + CLEAN,
    "empty rows": CLEAN.replace("red\n", "red\n\n,,\n  \n"),
    "ruled lines": HEADER + "---,---,---\n" + ROWS + "==========\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in CLEAN.splitlines()),
    "rows end in a delimiter": HEADER + ROWS.replace("\n", ",\n"),
    "header ends in a delimiter": HEADER.replace("\n", ",\n") + ROWS,
    "spaces around cells": each_cell(" {} "),
    "spaces around quotes": each_cell(' "{}" '),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "exponents": CLEAN.replace("0.125", "1.25E-01"),
    "full-width digits": CLEAN.replace("35", "\uff13\uff15"),
    **{f"missing as {word}": CLEAN.replace("\n,", f"\n{word},") for word in ("NA", "N/A", "?", " na ", ".")},
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_the_same_table_saved_another_way(saved, content):
    assert_clean(saved(content))


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (HEADER + "cm,[g],\n" + ROWS, "line 2, which holds units"),
        (HEADER + "-,-,\n" + ROWS, "line 2, which holds units"),
        (CLEAN + "Total,1239802,\n", "from line 6 on"),
        (CLEAN + "\nSource: our survey\nSecond note\n", "from line 7 on"),
        (re.sub(r"(\d+),(blue|red)", r"\1 g,\2", CLEAN), "without their unit 'g'"),
        (re.sub(r"(\d+),(blue|red)", r"\g<1>00%,\2", CLEAN), "as fractions"),
        (re.sub(r"(\d+),(blue|red)", r"$\1,\2", CLEAN), "without their unit"),
    ],
)
def test_what_is_set_aside_is_announced(saved, content, notice):
    with pytest.warns(lz.DataNotice, match=notice):
        assert_clean(saved(content))


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Käfer", "crème brûlée"]),
        ("cp1252", ["é", "€"]),
        ("cp1251", ["здоровый пациент", "больной человек"]),
    ],
)
def test_windows_code_pages(saved, encoding, labels):
    path = saved(CLEAN.replace("blue", labels[0]).replace("red", labels[1]).encode(encoding))
    with pytest.warns(lz.DataNotice, match="read as cp1252. If .* looks wrong, set encoding"):
        assert (list(lz.read_labelled(path)[1]) == 2 * labels) == (encoding == "cp1252")
    assert list(lz.read_labelled(path, encoding=encoding)[1]) == 2 * labels


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_its_mark_is_read_once_it_is_named(saved, refusal, encoding):
    path = saved(CLEAN.encode(encoding))
    assert "set encoding" in refusal(path)
    assert_clean(path, encoding=encoding)


def test_damaged_utf8_is_shown_to_the_user(saved, refusal, monkeypatch):
    path = saved(CLEAN.replace("blue", "grün").encode() + b"1,2,gr\xfcn\n")
    with pytest.warns(lz.DataNotice, match="'grÃ¼n' looks wrong"):
        lz.read_labelled(path)
    assert "can't decode byte 0xfc" in refusal(path, encoding="utf-8")
    monkeypatch.setattr("latentzoo.files.records._DECODED_BYTES", 30)  # inside the first "ü"
    assert "can't decode byte 0xfc" in refusal(path)


REFUSED = {
    "stray word": (CLEAN.replace("35", "heavy"), "line 3, column 'mass': 'heavy' is not a number"),
    "stray word in the first row": (CLEAN.replace("1.5", "long"), "line 2, column 'length': 'long'"),
    "stray word below blanks": ("Title\n\n" + CLEAN.replace("0.125", "\n,,\nx"), "line 9, column 'length'"),
    "infinity": (CLEAN.replace("35", "-inf"), "line 3, column 'mass': '-inf' is infinite"),
    "overflow": (CLEAN.replace("35", "1e999"), "line 3, column 'mass'"),
    "two decimal marks": (SEMICOLONS.replace("2.25", "2,25"), "line 3, column 'length'"),
    "one cell with a unit": (CLEAN.replace("35", "35 kg"), "line 3, column 'mass'"),
    "short row": (CLEAN.replace("35,", ""), "line 3: the row has 2 cell(s) for 3"),
    "long row": (CLEAN.replace("2.25", "2,25"), "line 3: the row has 4 cell(s) for 3"),
    "unquoted decimal commas": ("a,class\n5,1,x\n4,9,y\n6,3,x\n", "line 2"),
    "cut off": (CLEAN[:-8], "line 5"),
    "note among the rows": (CLEAN.replace("red\n", "red\nsecond batch\n", 1), "line 4"),
    "unclosed quote": (CLEAN.replace("blue", '"blue', 1), "line 2: a quotation mark"),
    "two unclosed quotes": (CLEAN.replace("blue", '"blue'), "line 2: a quotation mark"),
    "repeated name": (CLEAN.replace("mass", "length"), "more than one column is called 'length'"),
    "header only": (HEADER, "no rows of data"),
    "empty": ("", "is empty"),
    "blank": ("\n ,\n", "is empty"),
    "vast cell": (CLEAN.replace("blue", "x" * 200_000, 1), "line 2: a cell is longer than 131,072"),
    "binary": (bytes(range(32)) * 50, "binary data"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "is damaged"),
    "cut workbook": (b"\xd0\xcf\x11\xe0\xa1\xb1", "is damaged"),
    "json": ('[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "JSON"),
    "header or data": ("5.1,3.5,0\n4.9,3.0,1\n4.7,3.2,0\n", "Set header_line to 1"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_flawed_file_is_refused_with_its_cause(saved, refusal, content, cause):
    assert cause in refusal(saved(content))


@pytest.mark.parametrize(("mark", "other"), [(".", ","), (",", ".")])
def test_three_decimals_or_thousands(saved, refusal, mark, other):
    path = saved(f"a;class\n12;x\n1{mark}234;y\n")
    assert "line 3, column 'a'" in refusal(path)
    assert list(lz.read_labelled(path, decimal=mark)[0].a) == [12, 1.234]
    assert list(lz.read_labelled(path, decimal=other)[0].a) == [12, 1234]
    settled_by_its_neighbour = saved(f"a;b;class\n12;0{other}5;x\n1{mark}234;7;y\n")
    assert list(lz.read_labelled(settled_by_its_neighbour)[0].a) == [12, 1234]


def test_a_stated_decimal_mark_is_enforced(saved, refusal):
    assert "line 2, column 'length'" in refusal(saved(SEMICOLONS), decimal=",")


def test_a_lone_column_of_decimal_commas(saved):
    assert list(lz.read_table(saved("a\n1,5\n2,25\n")).a) == [1.5, 2.25]


def test_a_row_of_missing_cells_is_kept_and_an_empty_one_is_not(saved):
    table = lz.read_table(saved("a,b,c\n1,2,3\nNA,NA,\n,,\n4,5,7\n"))
    np.testing.assert_array_equal(table, [[1, 2, 3], [np.nan] * 3, [4, 5, 7]])


def test_a_table_without_a_header_loses_no_row(saved):
    with pytest.warns(lz.DataNotice, match="no header"):
        features, _ = lz.read_labelled(saved(ROWS))
    np.testing.assert_array_equal(features, X)
    assert len(lz.read_table(saved("5.1,3.5,0\n4.9,3.0,1\n"), header_line=0)) == 2


@pytest.mark.parametrize("names", [["400", "410.5"], ["0", "1"], ["x", "2024"]])
def test_columns_named_by_numbers(saved, names):
    features, _ = lz.read_labelled(saved(",".join([*names, "class\n"]) + ROWS))
    assert_frame_equal(features, X.set_axis(names, axis=1))


def test_a_flawed_first_row_is_not_taken_for_a_better_header(saved, refusal):
    path = saved("a,,c\n0.5,u,oops\n1.5,v,2.5\n2.5,w,3.5\n")
    assert "line 2, column 'c'" in refusal(path, lz.read_table)


def test_options_overrule_detection(saved):
    assert_clean(saved("a:b:c\n1:2:3\n" + CLEAN.replace(",", ":")), delimiter=":", header_line=3)


def test_a_cell_may_span_lines(saved, refusal):
    content = 'a,note\n1,"one, ""two""\nthree"\n2,plain\n'
    assert list(lz.read_table(saved(content)).note) == ['one, "two"\nthree', "plain"]
    assert "line 5" in refusal(saved(content + "x,last\n"), lz.read_table)


def test_a_file_of_many_blocks_matches_its_source(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("latentzoo.files.delimited._BLOCK_BYTES", 1)
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.normal(size=(3000, 3)) * [1, 1e-30, 1e30], columns=list("abc"))
    source = source.mask(rng.uniform(size=source.shape) < 0.1)
    source[400:] = source[400:].clip(-9, 9).round()  # shorter rows, so the first guess at their number is low
    path = tmp_path / "long.csv"
    source.assign(y=rng.choice(["u", "v"], 3000)).to_csv(path, index=False)
    features, _ = lz.read_labelled(path)
    assert_frame_equal(features, source, check_exact=True)
    features.iloc[0, 0] = 1.0  # the result is the caller's to change

    path.write_text(path.read_text() + "1,oops,3,u\n")
    assert "line 3002, column 'b'" in refusal(path)


def test_a_file_too_large_for_memory_is_refused(saved, refusal, monkeypatch):
    monkeypatch.setattr("latentzoo.memory.available_bytes", lambda: 10_000)
    assert_clean(saved(CLEAN))
    assert "GB of memory" in refusal(saved(HEADER + 1000 * ROWS))


def test_paths_that_are_not_files(tmp_path, refusal):
    assert "does not exist" in refusal(tmp_path / "absent.csv")
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.parametrize(
    "option",
    [{"delimiter": ";;"}, {"decimal": ";"}, {"encoding": "klingon"}, {"sheet": "a"}, {"header_line": 99}],
)
def test_a_bad_option_is_named(saved, option):
    with pytest.raises(lz.InputError, match=next(iter(option))):
        lz.read_table(saved(CLEAN), **option)


@pytest.mark.slow
def test_reading_imports_no_modelling_library(saved):
    script = "import sys, latentzoo as lz; lz.read_table(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, saved(CLEAN)], text=True).split()
    assert "pandas" in modules and not {"sklearn", "numba", "pymc"} & set(modules)
