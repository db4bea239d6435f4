"""Writing a file so that a failed run leaves the earlier one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from latentzoo.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse a destination that cannot be written, before any long work is spent on it."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {target}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place only if the block succeeds."""
    target = check_writable(path).resolve()
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device such as /dev/stdout must not be replaced
        return
    scratch = target.with_name(f".{target.stem}-{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        if target.exists():
            scratch.touch(0o600)  # a private file's new content must not be open to others meanwhile
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_page(path: str | os.PathLike[str], what: str) -> Path:
    """As `check_writable`, for an HTML file."""
    target = check_writable(path)
    if target.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"{what} is HTML, so it cannot be written as {target.name}. End the name in .html.")
    return target


def write_page(target: Path, page: str) -> None:
    """Write it whole, or not at all."""
    try:
        with atomic_path(target) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
