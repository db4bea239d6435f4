"""The errors and warnings that the package raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE_FOLDER = str(Path(__file__).parent)
_QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


type Notice = tuple[str, type[Warning]]
"""A message, and the category to issue it under."""


class InputError(ValueError):
    """The data, a file or an argument cannot be used. The message names the cause and what to do."""


class SingularFitError(InputError):
    """Maximum likelihood has no answer: a component emptied or a covariance went singular."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message
            or "A component emptied or its covariance became singular, so maximum likelihood has no answer. "
            'Use the default prior in place of prior="flat".'
        )


class DataNotice(UserWarning):
    """Something harmless was done to the data, such as leaving out a constant column."""


class DataWarning(UserWarning):
    """The data looks wrong, and the result may suffer."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the caller's line, however deep in the package it arises."""
    if not _QUIET.get():
        warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_FOLDER,))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the package's warnings and progress bars, for the inner fits of a larger job.

    Unlike `warnings.catch_warnings`, this is safe in threads.
    """
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def is_quiet() -> bool:
    """Whether the caller runs inside `quietly`."""
    return _QUIET.get()
