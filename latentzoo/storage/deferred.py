"""A part of a fit that is worked out only if it is needed."""

import threading
from collections.abc import Callable
from typing import Any


class Deferred[T]:
    """A call that is made once, on first use. A saved file or a pickle holds only its result."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._call: Callable[[], T] | None = call
        self._lock = threading.Lock()

    def result(self) -> T:
        with self._lock:
            if self._call is not None:
                self._result, self._call = self._call(), None  # which lets go of its arguments
        return self._result

    def __reduce__(self) -> tuple[Any, ...]:
        return resolved, (self.result(),)


def resolved[T](value: T | Deferred[T]) -> T:
    """The value itself, or its result if it was deferred."""
    return value.result() if isinstance(value, Deferred) else value
