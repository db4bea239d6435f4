"""Bringing a saved file's description up to today's format."""

from collections.abc import Callable
from typing import Any

from latentzoo.storage.codec import Arrays


def _from_version_1(node: Any, arrays: Arrays) -> Any:
    """A model without a prior now says "flat", as its estimator does. A pool had no correction."""
    match node:
        case {"object": "AutoClassifier", "state": {"dict": pairs}}:
            return node | {"state": {"dict": [*_from_version_1(pairs, arrays), ["correction_", None]]}}
        case {"object": str(name), "state": {"dict": pairs}} if name.endswith("Model"):
            pairs = [[key, "flat" if key == "prior" and value is None else value] for key, value in pairs]
            return {"object": name, "state": {"dict": pairs}}
        case dict():
            return {key: _from_version_1(item, arrays) for key, item in node.items()}
        case list():
            return [_from_version_1(item, arrays) for item in node]
    return node


MIGRATIONS: dict[int, Callable[[Any, Arrays], Any]] = {1: _from_version_1}
"""For each older version, a function from its description to that of the next version."""
