"""One class as an event: each row's risk of it, and whether it happened."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.metrics.forecasts import read_forecasts
from latentzoo.metrics.gathering import gathered
from latentzoo.metrics.intervals import Interval, Units
from latentzoo.tables.features import column_names
from latentzoo.tables.labels import read_groups, read_weights
from latentzoo.tables.score_columns import as_score_table, named_class, spelling
from latentzoo.words import quoted

_YES = {"1", "true", "yes", "y", "present", "positive", "pos"}


class Event(NamedTuple):
    """Checked risks beside what happened."""

    label: Any
    risk: Floats
    happened: Bools
    units: Units

    def share(self, hits: Bools, among: Bools, levels: list[float]) -> Interval:
        """The share of hits among some of the rows."""
        return self.units.among(among).share_interval(hits[among], levels)

    def require_both_outcomes(self) -> "Event":
        if self.happened.all() or not self.happened.any():
            which = "Every" if self.happened.all() else "No"
            raise InputError(
                f"{which} row has the label {self.label!r}. This needs rows with and without it."
            )
        return self

    def table(self, figures: Mapping[str, Interval]) -> pd.DataFrame:
        """A row for each figure. The name of the columns' axis says which class is the event."""
        columns = pd.Index(["estimate", "lower", "upper"], name=f"event: {self.label}")
        return pd.DataFrame(list(figures.values()), list(figures), columns)

    def curve(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """A row for each point, likewise named."""
        return pd.DataFrame(columns).rename_axis(columns=f"event: {self.label}")


def read_event(
    y: Any, probabilities: Any, positive: Any, classes: Any, groups: Any, sample_weight: Any
) -> Event:
    """The arguments that the measures of an event share."""
    y, probabilities, groups, sample_weight = gathered(y, probabilities, groups, sample_weight)
    table = as_score_table(probabilities)
    rows = read_forecasts(y, table, classes, sample_weight)
    if np.shape(table)[1] > 1:  # a lone column is told by its position
        rows = rows.in_order_of(y)
    counts = np.bincount(rows.y, rows.weight, len(rows.classes))
    column = number = event_number(positive, rows.classes, counts)
    if np.shape(table)[1] == 1:
        named = named_class(column_names(table) if isinstance(table, pd.DataFrame) else None, rows.classes)
        if positive is None:
            column = number = 1 if named is None else named
        elif named is None:  # it is the event's, though it was read as the second class's
            column = 1
    risk = np.clip(rows.probability[:, column], 0, 1)
    own = None if groups is None else _group_numbers(table, groups, sample_weight)[rows.positions]
    if own is not None and len(np.unique(own)) == 1:  # the figures then speak of that group alone
        own = None
    return Event(rows.classes.tolist()[number], risk, rows.y == number, Units(rows.weight, own))


def _group_numbers(table: Any, groups: Any, sample_weight: Any) -> Ints:
    """Numbered as if the rows of weight 0 were absent, since the bootstrap draws by number."""
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))
    numbers, present = read_groups(table, index, groups), read_weights(sample_weight, len(table)) > 0
    numbers[present] = pd.factorize(numbers[present])[0]
    return numbers


def event_number(positive: Any, classes: Labels, counts: Any = None) -> int:
    """The position of the class that is the event. It may be named as a file or a terminal would spell it."""
    names = [spelling(label) for label in classes.tolist()]
    if positive is not None:
        for given, known in ((positive, classes.tolist()), (spelling(positive), names)):
            if np.ndim(positive) == 0 and given in known:
                return known.index(given)
        raise InputError(f"positive={positive!r} is not one of the classes: {quoted(classes.tolist())}.")
    if len(names) > 2:
        raise InputError(f"Of {len(names)} classes, name the event in positive: {quoted(classes.tolist())}.")
    if classes.dtype.kind in "biuf":
        return int(classes.argmax())
    if sum(says_yes := [name.strip().casefold() in _YES for name in names]) == 1:
        return says_yes.index(True)
    if counts is None:
        raise InputError(f"Name the event in positive: {quoted(classes.tolist())}.")
    return int(counts[1] <= counts[0])
