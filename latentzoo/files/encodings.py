"""Working out how a text file is encoded."""

import codecs
from itertools import islice
from pathlib import Path

import charset_normalizer

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import shown

_BLOCK_BYTES = 1 << 16
# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The code pages in which Windows saves text, outside Western Europe and the Americas.
_OTHER_CODE_PAGES = ["cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949"]


def detect_encoding(path: Path, head: bytes, stated: str | None) -> str:
    """An encoding that decodes the whole file, whose first bytes are `head`."""
    encoding = stated or _declared_encoding(head)
    if encoding is None and head.count(0) > len(head) / 100:
        raise InputError(f"{path} is not a table: it holds binary data. Use CSV, TSV, Excel or Parquet.")
    if _decodes(path, encoding or "utf-8"):
        return encoding or "utf-8"
    if encoding is not None:
        raise _undecodable(path, encoding)
    return _guess_code_page(path)


def _declared_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte beside every digit and separator.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decodes(path: Path, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        with path.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                # Plain ASCII is valid UTF-8, unless it cuts short a character from the block before.
                if not (encoding == "utf-8" and block.isascii() and not decoder.getstate()[0]):
                    decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _undecodable(path: Path, encoding: str) -> InputError:
    try:
        with path.open(encoding=encoding, errors="replace") as stream:
            line = next((at for at, text in enumerate(stream, 1) if "\N{REPLACEMENT CHARACTER}" in text), 1)
    except UnicodeError:
        line = 1
    return InputError(
        f"{path}, line {line}: this is not {encoding} text. Save the file as UTF-8, or set encoding."
    )


def _guess_code_page(path: Path) -> str:
    with path.open(encoding="latin-1") as stream:  # Latin-1 passes every byte through
        lines = [line.encode("latin-1") for line in islice((one for one in stream if not one.isascii()), 500)]
    n_utf8_lines = sum(line.decode(errors="ignore").encode() == line for line in lines)
    if 2 * n_utf8_lines >= len(lines):
        raise _undecodable(path, "utf-8")  # damaged UTF-8: any code page would garble the rest

    # The detector judges prose, so it is shown the cells with unusual letters and not the numbers.
    cells = b"\n".join(lines).translate(bytes.maketrans(b",;\t", b"\n\n\n")).splitlines()
    unusual = list(dict.fromkeys(cell for cell in cells if not cell.isascii()))
    sample = b" ".join(unusual)
    # On a few words it cannot tell Latin code pages apart; there the commonest is the best bet.
    mostly_latin = sum(byte > 127 for byte in sample) <= max(4, len(sample) / 2)
    guesses = [
        match.encoding for match in charset_normalizer.from_bytes(sample, cp_isolation=_OTHER_CODE_PAGES)
    ]
    for encoding in ["cp1252", *guesses] if mostly_latin else [*guesses, "cp1252"]:
        if _decodes(path, encoding):
            example = shown(unusual[0].decode(encoding, errors="replace"))
            message = (
                f"{path} is not UTF-8 and was read as {encoding}. If {example} looks wrong, set encoding."
            )
            warn(message, DataNotice)
            return encoding
    raise _undecodable(path, "utf-8")
