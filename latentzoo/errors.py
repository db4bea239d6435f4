"""The errors and warnings that the package raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_PACKAGE_FOLDER = str(Path(__file__).parent)
_QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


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


@dataclass(frozen=True)
class Notice:
    """Something that was noticed in a table.

    Attributes:
        kind: What it is about, such as "left out", "kinds" or "missing".
        text: The message.
        column: The column that it is about, if it is about one.
        is_doubt: Whether it is issued as a `DataWarning`, and not as a `DataNotice`.
    """

    kind: str
    text: str
    column: str | None = None
    is_doubt: bool = False

    def __str__(self) -> str:
        return self.text

    def issue(self) -> None:
        """Give it as a warning, whose attribute `notice` holds it."""
        warning = (DataWarning if self.is_doubt else DataNotice)(self.text)
        vars(warning)["notice"] = self
        warn(warning, type(warning))


def warn(message: str | Warning, category: type[Warning]) -> None:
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
