"""Results on standard output, and notices on standard error. Users' text is shown as it is, never obeyed."""

import io
import sys
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from latentzoo.errors import DataNotice

_FOR_PROGRAMMERS = (
    DeprecationWarning,
    PendingDeprecationWarning,
    FutureWarning,
    ResourceWarning,
    ImportWarning,
)


def plain(text: object) -> str:
    """Text on one line, with control characters spelt out so that they cannot drive the terminal."""
    line = " ".join(str(text).splitlines())
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in line)


def say(message: object) -> None:
    """One line of progress, or one notice, on standard error."""
    print(plain(message), file=sys.stderr, flush=True)


def show(line: object = "") -> None:
    """One line of the result."""
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_facts(facts: Mapping[str, object]) -> None:
    """Headed lines, with their values in one column."""
    for heading, fact in facts.items():
        show(f"{heading + ':':<13}{fact}")


def show_table(headings: Sequence[str], rows: Sequence[Sequence[object]], words: Collection[int]) -> None:
    """An aligned table that is never cut to fit. The columns at `words` lean left, and the rest right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(Text(plain(heading)), justify="left" if at in words else "right")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    page = io.StringIO()
    Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(table)
    for line in page.getvalue().splitlines():
        show(line.rstrip())


@contextmanager
def plain_notices() -> Iterator[None]:
    """Show each warning once, as a single line with no source code."""
    said: set[str] = set()

    def display(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        line = f"{'Note' if issubclass(category, DataNotice) else 'Warning'}: {message}"
        if line not in said and not issubclass(category, _FOR_PROGRAMMERS):
            said.add(line)
            say(line)

    with warnings.catch_warnings(action="default"):
        warnings.showwarning = display
        omit_notices("read")  # the model goes on to say what it made of these columns
        yield


def omit_notices(kind: str) -> None:
    """Show none of this kind, until `plain_notices` ends."""
    display = warnings.showwarning

    def others(message: Any, *rest: Any, **options: Any) -> None:
        if getattr(getattr(message, "notice", None), "kind", None) != kind:
            display(message, *rest, **options)

    warnings.showwarning = others
