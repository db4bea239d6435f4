"""The fast way through a regular text file: blocks of whole lines, parsed by Arrow on several threads."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from latentzoo.files.grid import TEXT, Cells, as_mask, matches
from latentzoo.files.layout import is_blank
from latentzoo.files.records import TextFile
from latentzoo.files.spelling import MISSING

_BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 4096  # so that a block of a wide table still has many rows
_MAX_THREADS = 8


class _IrregularError(Exception):
    """The block needs the stricter, row-by-row reader."""


@dataclass(frozen=True)
class BlockReader:
    file: TextFile
    first_line: int
    n_columns: int
    numeric: set[int]  # the columns to parse as numbers; the others stay text
    decimal: str

    def read(self) -> list[Cells] | None:
        """The columns, or None if the file is not regular enough to trust the result."""
        if self.file.delimiter == " " or not self.file.delimiter.isascii():
            return None
        try:
            return self._gather()
        except _IrregularError:
            return None

    def _gather(self) -> list[Cells]:
        # Each block is copied straight to its final place, so that the numbers are never held twice.
        numbers = {at: np.empty(0) for at in self.numeric}
        text: dict[int, list[pa.Array]] = {at: [] for at in range(self.n_columns) if at not in numbers}
        n_rows = capacity = 0
        for table in self._tables():
            end = n_rows + table.num_rows
            if end > capacity:
                n_blocks = self.file.path.stat().st_size / self._block_size
                capacity = max(2 * end, int(1.1 * n_blocks * table.num_rows))
                for at, values in numbers.items():
                    numbers[at] = np.empty(capacity)
                    numbers[at][:n_rows] = values[:n_rows]
            for at, values in numbers.items():
                values[n_rows:end] = table.column(at).to_numpy()
            for at, chunks in text.items():
                chunks += table.column(at).chunks
            n_rows = end
        return [
            pa.chunked_array([numbers[at][:n_rows]]) if at in numbers else pa.chunked_array(text[at], TEXT)
            for at in range(self.n_columns)
        ]

    @property
    def _block_size(self) -> int:
        return max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * self.n_columns)

    def _blocks(self) -> Iterator[bytes]:
        """The data as UTF-8, cut only at the ends of lines."""
        with self.file.path.open(encoding=self.file.encoding, newline="") as text:
            above = "".join(islice(text, self.first_line - 1))
            if self.file.encoding != "utf-8" or not above.endswith("\n"):
                while block := text.read(self._block_size) + text.readline():
                    yield block.encode()
                return
        with self.file.path.open("rb") as stream:  # the usual case needs no decoding
            stream.seek(len(above.encode()))
            while raw := stream.read(self._block_size) + stream.readline():
                yield raw

    def _tables(self) -> Iterator[pa.Table]:
        """The parsed blocks in order, with only a few in memory at a time."""
        n_threads = min(_MAX_THREADS, os.cpu_count() or 1)
        pending: deque[Future[pa.Table]] = deque()
        with ThreadPoolExecutor(n_threads) as pool:
            for block in self._blocks():
                pending.append(pool.submit(self._parse_without_blanks, block))
                if len(pending) > n_threads + 1:
                    yield pending.popleft().result()
            for future in pending:
                yield future.result()

    def _parse_without_blanks(self, block: bytes) -> pa.Table:
        try:
            table = self._parse(block)
            if not _may_have_blank_rows(table):
                return table
        except _IrregularError:
            pass
        # Only the text can tell an empty row, which is skipped, from a row of "NA", which is kept.
        kept = [
            line
            for line in block.splitlines()
            if not is_blank(line.decode().replace('"', "").split(self.file.delimiter))
        ]
        return self._parse(b"\n".join(kept))

    def _parse(self, block: bytes) -> pa.Table:
        types = {str(at): pa.float64() if at in self.numeric else TEXT for at in range(self.n_columns)}
        if not block.endswith(b"\n"):
            block += b"\n"
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(block) + 1),
                arrow_csv.ParseOptions(delimiter=self.file.delimiter),
                arrow_csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=self.decimal),
            )
        except pa.ArrowInvalid as error:
            raise _IrregularError from error
        if b'"' in block:
            # Arrow forgives a quote that is never closed, and takes one after a space literally.
            for cells in table.columns:
                if cells.type == TEXT and pc.any(pc.match_substring_regex(cells, r'^ +"|[\r\n]')).as_py():
                    raise _IrregularError
        return table


def _may_have_blank_rows(table: pa.Table) -> bool:
    numeric = [cells for cells in table.columns if cells.type != TEXT]
    if any(cells.null_count == 0 for cells in numeric):
        return False
    blank = np.ones(table.num_rows, dtype=bool)
    for cells in table.columns:
        blank &= matches(cells, r"[-=_*`\s\pZ]*") if cells.type == TEXT else as_mask(cells.is_null())
        if not blank.any():
            return False
    return True
