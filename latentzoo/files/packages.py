"""Reading the files of statistical packages."""

import io
import re

import pandas as pd
import pyarrow as pa
import pyreadstat

from latentzoo.files.grid import Grid, Options, parsing, simplified
from latentzoo.files.names import named_column
from latentzoo.files.records import as_utf8

_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "XPORT": "read_xport"}
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+(?:(['"])((?:\\.|.)*?)\1|([^\s{]+))[ \t]*(.*\S)""")
_JAVA_DATES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "EEE": "%a", "M": "%m", "d": "%d", "H": "%H", "h": "%I"}
_JAVA_DATES |= {"m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "'": ""}


def read_package(source: str, kind: str, raw: memoryview, options: Options) -> Grid:
    text = str(as_utf8(source, raw, options.encoding), "utf-8-sig") if kind == "ARFF" else ""
    with parsing(source, f"a file in {kind}'s format, in {options.encoding or 'its stated encoding'}"):
        if kind == "ARFF":
            frame, known = _arff(text)
        else:
            encoding = options.encoding and options.encoding.replace("_", "-")  # as iconv spells it
            frame, about = getattr(pyreadstat, _READERS[kind])(io.BytesIO(raw), encoding=encoding)
            known = {
                name: {"labels": labels, "is_ordered": about.variable_measure[name] == "ordinal"}
                for name, labels in about.variable_value_labels.items()
            }
        columns = [
            named_column(name, at, simplified(pa.chunked_array([pa.array(cells)])), **known.get(name, {}))
            for at, (name, cells) in enumerate(frame.items())
        ]
    return Grid(source, columns, lambda row: f"row {row + 1}", usual_decimal=".")


def _arff(text: str) -> tuple[pd.DataFrame, dict[str, dict[str, object]]]:
    """The reader trips over tabs and quotes in names, knows no dates and rounds integers, so it sees none."""
    import arff

    def plain(line: re.Match[str]) -> str:
        kind = re.sub("(?i)^date.*", "string", re.sub("(?i)^integer.*", "real", line[4]))
        return f"@attribute a{line.start()} {kind}"

    content = arff.loads(re.sub(r"(?im)^[ \t]*@relation\s.*", "@relation r", _ATTRIBUTE.sub(plain, text)))
    lines = [(bare or re.sub(r"\\(.)", r"\1", own), kind) for _, own, bare, kind in _ATTRIBUTE.findall(text)]
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in lines])
    for name, kind in lines:
        if date := re.fullmatch(r"""(?i)date\s*(['"]?)(.*)\1""", kind):
            style = re.sub(r"(?!T)([A-Za-z'])\1*", _date_field, date[2]) or "ISO8601"
            frame[name] = pd.to_datetime(frame[name], format=style, utc="%z" in style)
    kinds = zip(frame, content["attributes"], strict=True)
    return frame, {name: {"levels": kind} for name, (_, kind) in kinds if isinstance(kind, list)}


def _date_field(letters: re.Match[str]) -> str:
    return _JAVA_DATES.get(letters[0], _JAVA_DATES.get(letters[1], letters[0]))
