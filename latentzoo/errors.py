"""The errors and warnings that the package raises."""

import warnings
from pathlib import Path

_PACKAGE_FOLDER = str(Path(__file__).parent)


class InputError(ValueError):
    """The data, a file or an argument cannot be used. The message names the cause and what to do."""


class DataNotice(UserWarning):
    """Something harmless was done to the data, such as leaving out a constant column."""


class DataWarning(UserWarning):
    """The data looks wrong, and the result may suffer."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the caller's line, however deep in the package it arises."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_FOLDER,))
