"""A table of posterior means with their intervals."""

from typing import NamedTuple

import pandas as pd


class Estimate(NamedTuple):
    """A table of posterior means, and tables of the same shape for the ends of their intervals."""

    mean: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame


class Imputed(Estimate):
    """Tables with their gaps filled in.

    Attributes:
        probabilities: For each categorical or ordinal column, a table of each row's chance of each level.
    """

    probabilities: dict[str, pd.DataFrame]
