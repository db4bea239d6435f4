"""Which spellings are one and the same, for class labels and for a category's levels alike."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from latentzoo.errors import Notice
from latentzoo.words import grouped, listed

_INVISIBLE = re.compile("[\0\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE}]")
_SHORT_WORDS = ("no", "ok", "up", "on", "ja")
_DECORATION = re.compile(r"</?[a-z]+>|&nbsp;|\x1b\[[0-9;]*m")  # left by web pages and terminals


def tidy(text: str) -> str:
    """Text without invisible differences: in composed form, with single plain spaces inside only."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(name: str) -> str:
    """The form in which "Rear Width", "rear.width" and "rear_width" are the same name of a column."""
    return re.sub(r"[ _.]+", " ", tidy(name).casefold())


def spelling_key(spelling: object) -> str:
    """What the spellings share that differ only in letter case or spacing."""
    text = tidy(str(spelling))
    # Case carries meaning in short codes, such as the genotypes AA, Aa and aa.
    return text if len(text) <= 2 and text.casefold() not in _SHORT_WORDS else text.casefold()


def commonest(counts: Mapping[str, int]) -> dict[str, str]:
    """For each spelling, the commonest of those that share its key. A tie goes to the first."""
    groups = grouped(sorted(counts, key=lambda spelling: -counts[spelling]), spelling_key)
    return {spelling: group[0] for group in groups for spelling in group}


def find(cells: Iterable[Any], known: Sequence[Any], *keys: Callable[[Any], Any]) -> list[int | None]:
    """Where each cell stands among `known`: as it is, or else by a key that it shares with just one."""
    cells, exact = list(cells), {label: at for at, label in enumerate(known)}
    found = [exact.get(cell) for cell in cells]
    for key in keys:
        if None in found:
            alone = {key(group[0]): exact[group[0]] for group in grouped(known, key) if len(group) == 1}
            found = [alone.get(key(c)) if at is None else at for c, at in zip(cells, found, strict=True)]
    return found


def merged_note(place: str, usual: Mapping[Any, Any], column: str | None = None) -> list[Notice]:
    """A notice of the spellings that are read as another. They are labels, unless they are in a `column`."""
    pairs = listed((f"{own!r} as {other!r}" for own, other in usual.items() if own != other), 12, last=", ")
    text = f"{place}: merged spellings that differ only in letter case or spacing, reading {pairs}."
    return [Notice("merged labels" if column is None else "merged", text, column)] if pairs else []


def lookalike_note(labels: Mapping[str, Iterable[Any]]) -> list[Notice]:
    """One warning of the labels or levels that look alike and are kept apart, given those of each place."""
    alike = [
        f"{listed(map(repr, group))} in {place}"
        for place, own in labels.items()
        for group in grouped((label for label in own if isinstance(label, str)), _likeness_key)
        if len(group) > 1
    ]
    text = f"Spellings that look alike are kept apart: {listed(alike)}. If they are one, spell them the same."
    return [Notice("lookalikes", text, is_doubt=True)] if alike else []


def _likeness_key(label: str) -> str:
    """The label without case, accents, markup, outer punctuation and the breaks between words."""
    plain = unicodedata.normalize("NFKD", _DECORATION.sub("", tidy(label))).casefold()
    letters = "".join(character for character in plain if not unicodedata.combining(character))
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", letters.strip(".,;:*'\"")) or label
