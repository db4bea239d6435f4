"""Counting, listing and grouping words, for messages and reports."""

from collections.abc import Callable, Iterable


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 5, *, last: str = " and ") -> str:
    """Such as "a, b and c", or "a, b and 7 more". `last` comes before the end of a whole list."""
    names = [str(item) for item in items]
    if len(names) > most + 1:  # "and 1 more" would save nothing
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return last.join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quoted(names: Iterable[object], most: int = 12) -> str:
    """Such as "'a', 'b', 'c'"."""
    return listed(map(repr, names), most, last=", ")


def grouped[T](items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """The items that share each key, in their order of appearance."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
