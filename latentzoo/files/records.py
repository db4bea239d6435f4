"""From the bytes of a text file to rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, dropwhile, islice

import pyarrow as pa
from bs4 import UnicodeDammit
from clevercsv import Sniffer

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import FORMATS, shown
from latentzoo.files.layout import Row, is_blank
from latentzoo.files.spelling import is_missing_number, is_number

_DELIMITER_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*\s*')  # Excel's own hint
_OPEN_QUOTE = "a quotation mark opens a cell but none closes it. Quote the whole cell, doubling marks inside."
_DECODED_BYTES, _SNIFFED_LINES, _SNIFFED_CHARACTERS = 1 << 23, 50, 4000


@dataclass(frozen=True)
class TextFile:
    source: str
    data: memoryview  # in UTF-8
    delimiter: str  # a space stands for any run of spaces and tabs

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank. Spaces around cells are kept."""
        lines: Iterator[str] = _lines(self.data)
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        else:  # the csv module takes a quote after a space literally, so move such spaces inside the quotes
            between = re.escape(self.delimiter)
            quoted = re.compile(rf'(?:^|(?<={between}))( *)"((?:[^"]|"")*+)"( *)(?={between}|$)')
            lines = (quoted.sub(r'"\1\2\3"', one) if ' "' in one or '" ' in one else one for one in lines)
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.delimiter == " ", strict=True
        )
        line = 1
        try:
            for number, cells in enumerate(reader):
                if not is_blank(cells) and (
                    number or not _DELIMITER_LINE.fullmatch(self.delimiter.join(cells))
                ):
                    yield Row(line, cells, number)
                line = reader.line_num + 1
        except csv.Error as error:
            limit = f"a cell is longer than {csv.field_size_limit():,} characters. Shorten it, or use Parquet"
            problem = limit + ", unless " + _OPEN_QUOTE if "limit" in str(error) else _OPEN_QUOTE
            raise InputError(f"{self.source}, line {line}: {problem}") from None


def as_utf8(source: str, raw: memoryview, stated: str | None) -> memoryview:
    """The file's text in the encoding that Arrow reads. The start of a large file speaks for the rest."""
    end = next(at for at in count(_DECODED_BYTES, 4) if at >= len(raw) or raw[at] < 128)  # between letters
    start = UnicodeDammit(bytes(raw[:end]) or b" ", user_encodings=["utf-8", "cp1252"])
    encoding, text = stated or start.original_encoding or "utf-8", start.unicode_markup or ""
    if not stated and (
        start.contains_replacement_characters or text[:1000].count("\0") > len(text[:1000]) / 100
    ):
        raise InputError(f"{source} holds binary data. Use {FORMATS}; if it is text, set encoding.")
    if not stated and not encoding.startswith("utf") and (word := re.search(r"\w{,9}[^\0-~]+\w*", text)):
        doubt = f"If {shown(word[0])} looks wrong, set encoding."
        warn(f"{source} is not UTF-8 and was read as {encoding}. {doubt}", DataNotice)
    return raw if encoding == "utf-8" else memoryview(str(raw, encoding).encode())


def _lines(data: memoryview) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), encoding="utf-8-sig")


def detect_delimiter(data: memoryview) -> str:
    filled = (line.strip(" \n")[:_SNIFFED_CHARACTERS] for line in _lines(data) if line.strip())
    lines = list(islice(dropwhile(lambda line: line[0] == "#", filled), _SNIFFED_LINES)) or [""]
    if hint := _DELIMITER_LINE.fullmatch(lines[0]):
        return hint[1]
    if "," not in lines[0] and all(is_number(line) or is_missing_number(line) for line in lines[1:]):
        return "\t"  # so that a lone column of decimal commas stays whole
    words = lines[len(lines) // 2].split(" ")
    spaces = " " * (len(words) > 1 and any(map(is_number, words)))  # and a lone column of phrases too
    dialect = Sniffer().sniff("\n".join(lines).replace("\0", ""), delimiters=",;\t|" + spaces)
    return (dialect and dialect.delimiter) or "\t"
