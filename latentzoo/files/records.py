"""Splitting a text file into rows of cells, and finding the delimiter that does so."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from latentzoo.errors import InputError
from latentzoo.files.layout import Row, is_blank
from latentzoo.files.spelling import is_missing_number, is_number

_DELIMITERS = ("\t", ";", "|", ",")  # the rarer a character is in ordinary text, the sooner it wins a tie
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's own hint
_SNIFFED_LINES = 100
_SNIFFED_CHARACTERS = 50_000


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    delimiter: str

    def rows(self) -> Generator[Row]:
        """Every row that is not blank. Spaces around cells are kept."""
        reader = _reader(_lines(self.path, self.encoding), self.delimiter, strict=True)
        line = 1
        try:
            for cells, last_line in reader:
                if not is_blank(cells) and not (
                    line == 1 and _DELIMITER_LINE.fullmatch(self.delimiter.join(cells))
                ):
                    yield Row(line, cells)
                line = last_line + 1
        except csv.Error:
            raise InputError(
                f"{self.path}, line {line}: a quotation mark opens a cell but none closes it at the cell's "
                'end. Remove the mark, or quote the whole cell and double the marks inside it ("").'
            ) from None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding) as stream:
        yield stream.readline().lstrip("\N{ZERO WIDTH NO-BREAK SPACE}")
        yield from stream


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[tuple[list[str], int]]:
    """Each record with the number of its last line."""
    if delimiter == " ":
        reader = csv.reader(
            (line.strip(" \n") + "\n" for line in lines), delimiter=" ", skipinitialspace=True, strict=strict
        )
    else:
        # The csv module takes a quote after a space literally, so move such spaces inside the quotes.
        between = re.escape(delimiter)
        quoted = re.compile(rf'(?:^|(?<={between}))( *)"((?:[^"]|"")*+)"( *)(?={between}|$)')
        moved = (quoted.sub(r'"\1\2\3"', line) if ' "' in line or '" ' in line else line for line in lines)
        reader = csv.reader(moved, delimiter=delimiter, strict=strict)
    return ((cells, reader.line_num) for cells in reader)


def detect_delimiter(path: Path, encoding: str) -> str:
    """The delimiter that splits the first lines evenly and leaves the most numbers whole."""
    lines: list[str] = []
    size = 0
    for line in islice(filter(str.strip, _lines(path, encoding)), _SNIFFED_LINES):
        lines.append(line)
        size += len(line)
        if size > _SNIFFED_CHARACTERS and len(lines) >= 12:
            break
    if lines and (hint := _DELIMITER_LINE.fullmatch(lines[0])):
        return hint[1]
    if lines and not any(delimiter in lines[0] for delimiter in _DELIMITERS) and _is_one_column(lines[1:]):
        return "\t"  # so that a lone column of decimal commas stays whole

    merits = {delimiter: _merit(lines, delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    is_even, n_digits, _ = _merit(lines, " ")
    if not merits[best][0] and is_even and n_digits > merits[best][1]:
        return " "
    return best


def _is_one_column(lines: list[str]) -> bool:
    return all(is_number(line.strip()) or is_missing_number(line.strip()) for line in lines)


def _merit(lines: list[str], delimiter: str) -> tuple[bool, int, int]:
    """Whether most rows split alike, the characters that end up in numbers, and the rows that split alike."""
    try:
        rows = [cells for cells, _ in _reader(lines, delimiter, strict=False)]
    except csv.Error:
        return False, 0, 0
    widths = Counter(len(cells) for cells in rows[len(rows) // 2 :] if len(cells) > 1)
    if not widths:
        return False, 0, 0
    width, n_even = widths.most_common(1)[0]
    n_digits = sum(len(cell) for cells in rows for cell in map(str.strip, cells) if is_number(cell))
    return 4 * n_even >= len(rows), n_digits, sum(len(cells) == width for cells in rows)
