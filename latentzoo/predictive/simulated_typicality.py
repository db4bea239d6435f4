"""Typicality for a mixture that has no held-out rows to rank by, such as one from a file of format 1 or 2."""

import numpy as np
from scipy import special

from latentzoo.arrays import Floats, evenly_spaced
from latentzoo.numerics.form import Mixture
from latentzoo.predictive.typicality import gaps
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_DRAWS = 16
_REFERENCE_ROWS = 6000


class SimulatedTypicality:
    """The chance that a new row from the fitted model is at least as far out as a given row.

    A row's raw score is the tail probability of its distance from each component, averaged over the
    components that may have made it and over draws. Overlap and averaging make that score only roughly
    uniform, so it is ranked among rows simulated from the model with as many cells seen.
    """

    def __init__(self, mixture: Mixture, schema: Schema) -> None:
        self.schema = schema
        chosen = evenly_spaced(mixture.n_draws, _DRAWS)
        self.judges = mixture.take(chosen)
        # Other draws make the reference, since a row looks too ordinary to the draw that made it.
        others = np.setdiff1d(evenly_spaced(mixture.n_draws, 40), chosen)
        makers = mixture.take(others if len(others) else chosen)
        draws = np.arange(_REFERENCE_ROWS) % makers.n_draws
        self.simulated = makers.simulate(draws, np.random.default_rng(0))
        self.references: dict[int, Floats] = {}

    def __call__(self, rows: Rows) -> Floats:
        raw, n_seen = self._raw(rows), self.schema.coding.seen(rows).sum(axis=1)
        result = np.ones(len(rows))  # a wholly empty row is as ordinary as can be
        for count in np.unique(n_seen[n_seen > 0]):
            own, reference = n_seen == count, np.r_[0, self._reference(int(count)), 1]
            result[own] = np.interp(raw[own], reference, np.linspace(0, 1, len(reference)))
        return result

    def _reference(self, n_seen: int) -> Floats:
        if n_seen not in self.references:
            hidden = np.zeros((_REFERENCE_ROWS, len(self.schema.kept)), bool)
            rng = np.random.default_rng(n_seen)
            for block in np.array_split(hidden, 24):
                block[:, rng.permutation(hidden.shape[1])[n_seen:]] = True
            self.references[n_seen] = np.sort(self._raw(self.schema.hide(self.simulated, hidden)))
        return self.references[n_seen]

    def _raw(self, rows: Rows) -> Floats:
        df, parts = self.judges.df, []
        for block, responsibility, distance in gaps(self.judges, rows):
            matters = responsibility > 1e-3
            row = np.nonzero(matters)[2]
            seen = np.maximum(self.schema.coding.seen(block).sum(axis=1), 1)[row]
            distance = distance[matters]
            tail = special.chdtrc(seen, distance) if df is None else special.fdtrc(seen, df, distance / seen)
            parts.append(np.bincount(row, responsibility[matters] * tail, len(block)))
        return np.asarray(np.concatenate(parts) / self.judges.n_draws)
