"""Arrays of draws as short text, which `unpack` in page/numbers.js reads."""

import base64
from typing import Any, NamedTuple

import numpy as np

from latentzoo.arrays import Floats

_OVERHEAD = 100  # the keys of one array


class Draws(NamedTuple):
    """An array whose first axis is the draw. With a `root` of 4, small positive values keep their digits."""

    values: Floats
    root: int = 1


def packed(draws: Draws, width: int) -> dict[str, Any]:
    """Each value in `width` bytes, as its place between its parameter's lowest and highest draw."""
    values = draws.values.reshape(len(draws.values), -1) ** (1 / draws.root)
    low = values.min(axis=0)
    step = np.ptp(values, axis=0) / (256**width - 1)
    places = np.round((values - low) / np.where(step > 0, step, 1)).astype(f"<u{width}")
    return {
        "width": width,
        "root": draws.root,
        "ends": _text(np.array([low, step], "<f8")),
        "places": _text(places),
    }


def size_of(arrays: dict[str, Draws], n_draws: int, width: int) -> float:
    """The most characters that they take."""
    n_parameters = sum(each.values[0].size for each in arrays.values())
    return 4 / 3 * n_parameters * (16 + n_draws * width) + _OVERHEAD * len(arrays)


def plain(values: Any) -> Any:
    """Nested lists for JSON, which has null for what is not finite."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _text(array: Any) -> str:
    return base64.b64encode(array.tobytes()).decode()
