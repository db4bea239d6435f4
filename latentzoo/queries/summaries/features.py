"""The rows that describe the features within one class or cluster, in the user's units."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.numerics.clusters import Cluster
from latentzoo.queries.summaries.listing import Listing
from latentzoo.tables.schema import Schema

_NUMBERS = ("number", "score", "hurdle", "censored")
_IF_MEASURED = {"hurdle": "if measured"}  # and not at a limit


class Features:
    """A generative model's columns of `x`. One that has a power is named by it, as in "log(age - 17)".

    Attributes:
        names: One for each column.
        numbers: The columns that are measurements, and neither dummy variables nor under a probit link.
    """

    def __init__(self, schema: Schema) -> None:
        self.coding = coding = schema.coding
        self.names, self._shift, self._unit = list(schema.axes), schema.location.copy(), schema.scale.copy()
        self.numbers = np.flatnonzero(
            [coding.forms[j] in _NUMBERS and coding.columns[j].only is None for j in coding.source]
        )
        for at in self.numbers:
            if power := coding.columns[coding.source[at]].power:
                self.names[at], value, slope = power.formula(self.names[at])
                self._shift[at] = value + slope * (self._shift[at] - power.middle)
                self._unit[at] *= slope

    def add_moments(self, listing: Listing, cluster: Cluster, **place: Any) -> None:
        """The means, each also without its power, and the chances of the levels."""
        coding, at = self.coding, self.numbers
        self._add(listing, cluster.centre_name, (self._shift + self._unit * cluster.mean)[:, at], **place)
        bent = coding.location + coding.scale * cluster.mean
        for j, (name, column, form) in enumerate(
            zip(coding.names, coding.columns, coding.forms, strict=True)
        ):
            own = bent[:, coding.source == j] if column.power or form == "codes" else bent
            if column.power:
                cells: dict[str, Any] = {"feature": name, "detail": _IF_MEASURED.get(form)}
                listing.add("back-transformed mean", column.power.inverse(own), **place, **cells)
            if form == "codes":  # a dummy variable's mean is its level's chance, but nothing bounds it
                self.add_levels(listing, j, np.clip(np.c_[1 - own.sum(axis=1), own], 0, 1), **place)
        tables = np.split(cluster.tables, coding.layout.starts[1:-1], axis=1)
        for j, table, chances in zip(coding.tabled, coding.layout.tables, tables, strict=False):
            if coding.forms[j] == "table":
                self.add_levels(listing, j, chances, **place)
            else:
                limits = ["at its floor" if name == "floor" else name for name in table.labels[1:]]
                listing.add("probability", chances[:, 1:], **place, feature=coding.names[j], detail=limits)

    def add_levels(self, listing: Listing, j: int, chances: Floats, **place: Any) -> None:
        """Those (draw, level) of the table's column j."""
        labels = self.coding.columns[j].labels
        listing.add("probability", chances, **place, feature=self.coding.names[j], detail=labels)

    def add_spread(self, listing: Listing, cluster: Cluster, **place: Any) -> None:
        """The standard deviations, and the correlations if the cluster has them."""
        sd, at = np.sqrt(cluster.variance), self.numbers
        self._add(listing, cluster.spread_name, (self._unit * sd)[:, at], **place)
        if cluster.covariance.shape[-1] > 1:
            first, second = at[np.array(np.triu_indices(len(at), 1))]
            correlation = cluster.covariance[:, 0, first, second] / (sd[:, first] * sd[:, second])
            one, other = ([self.names[j] for j in each] for each in (first, second))
            listing.add("correlation", correlation, **place, feature=one, detail=other)

    def _add(self, listing: Listing, kind: str, draws: Floats, **place: Any) -> None:
        forms = [self.coding.forms[j] for j in self.coding.source[self.numbers]]
        detail = list(map(_IF_MEASURED.get, forms))
        listing.add(kind, draws, **place, feature=[self.names[j] for j in self.numbers], detail=detail)
