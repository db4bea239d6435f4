"""Reading the files of statistical packages, whose value labels become categories."""

import io
import re

import pandas as pd
import pyarrow as pa

from latentzoo.files.grid import Grid, Options, parsing
from latentzoo.files.parquet import typed_grid
from latentzoo.files.records import as_utf8

# The reader knows no dates, and would round what is declared an integer.
_READ_AS_TEXT = re.compile(r"""(?im)^(\s*@attribute\s+(?:'.*'|".*"|\S+)\s+)(?:date|integer)\b.*""")


def read_package(source: str, kind: str, raw: memoryview, options: Options) -> Grid:
    """`kind` is "Stata", "SPSS" or "ARFF"."""
    text = str(as_utf8(source, raw, options.encoding), "utf-8-sig") if kind == "ARFF" else ""
    with parsing(source, f"a file in {kind}'s format"):
        if kind == "ARFF":
            frame = _arff(text)
        else:
            frame = (
                _spss(raw, options)
                if kind == "SPSS"
                else pd.read_stata(io.BytesIO(raw), order_categoricals=False)
            )
        for name, cells in frame.select_dtypes("category").items():
            if not all(isinstance(level, str) for level in cells.cat.categories):  # ages, and "refused"
                frame[name] = cells.astype(object).map(str, na_action="ignore")
        table = pa.Table.from_pandas(frame, preserve_index=False)
    return typed_grid(source, table, lambda row: f"row {row + 1}", [table], [])


def _arff(text: str) -> pd.DataFrame:
    import arff

    content = arff.loads(_READ_AS_TEXT.sub(r"\1string", text))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    return frame.astype(
        {name: pd.CategoricalDtype(kind) for name, kind in content["attributes"] if isinstance(kind, list)}
    )


def _spss(raw: memoryview, options: Options) -> pd.DataFrame:
    from pyreadstat import read_sav

    frame, about = read_sav(io.BytesIO(raw), encoding=options.encoding)
    for name, labels in about.variable_value_labels.items():
        # The reader's own ordered categories turn a value without a label into a gap.
        cells = frame[name].map(lambda value, labels=labels: labels.get(value, value))
        levels = pd.unique(cells.iloc[frame[name].dropna().sort_values().index])
        frame[name] = pd.Categorical(cells, levels, ordered=about.variable_measure[name] == "ordinal")
    return frame
