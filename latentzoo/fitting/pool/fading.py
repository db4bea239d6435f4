"""A pool's answer for a row that is emptier than its training rows.

The members integrate a missing cell out. The weights and the correction sharpen their answer as far as suits
the training rows, which would undo that. So they fade, towards the members' plain average.
"""

from dataclasses import dataclass, replace

import numpy as np

from latentzoo.arrays import Floats, shares
from latentzoo.fitting.pool.screening import column_merits
from latentzoo.fitting.run import ModelFit
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows, spread_over_classes
from latentzoo.tables.schema import Schema

_CELLS_RELIED_ON = 4  # the correction counts by the chance that so many cells of a row are all there
_ROWS, _DRAWS = 2000, 50


@storable("Fading")
@dataclass(frozen=True, eq=False)
class Fading:
    """How full a row must be for the whole correction.

    Attributes:
        worth: Each column's share of a full row. One that says nothing of the class has next to none.
        usual: The fullness that 95% of training rows reach.
    """

    worth: Floats
    usual: float

    @staticmethod
    def of(schema: Schema, rows: Rows) -> "Fading":
        """From the pool's own rows. A site is no measurement."""
        rows = rows.take(spread_over_classes(rows.y, _ROWS))
        is_category = np.array([column.kind == "categorical" for column in schema.coding.columns])
        is_feature = np.array([name != schema.site for name in schema.features])
        worth = shares(is_feature * column_merits(rows, is_category & is_feature) + 1e-12)
        usual = np.quantile(~np.isnan(rows.x) @ worth, 0.05, weights=rows.weight, method="inverted_cdf")
        return Fading(worth, float(usual))

    def faded(self, mean: Floats, rows: Rows, correction: ModelFit, coded: Rows) -> Floats:
        """The mean probabilities (1, class, row) of `rows`, which the correction sees as `coded`."""
        fullness = ~np.isnan(rows.x) @ self.worth
        if not len(at := np.flatnonzero(fullness < self.usual - 1e-9)):
            return mean
        draws = correction.posterior.thinned(_DRAWS)
        weights = draws["weights"] / np.maximum(draws["weights"].sum(axis=1, keepdims=True), 1)
        model = replace(correction.model, smooth={}, marked={}, linear=False)
        plain = model.predictor(draws | {"weights": weights})(coded.take(at)).probability.mean(axis=0)
        kept = (fullness[at] / self.usual) ** _CELLS_RELIED_ON
        mean[..., at] = shares(mean[..., at] ** kept * plain ** (1 - kept), axis=1)
        return mean
