"""How ordinary a row is under the fitted classes."""

import numpy as np
from scipy import special

from latentzoo.arrays import Floats
from latentzoo.numerics.form import Mixture

_DRAWS = 16
_REFERENCE_ROWS = 6000
_BLOCK = 2000


class Typicality:
    """The chance that a new row from the fitted model is at least as far out as a given row.

    A row's raw score is the tail probability of its distance from each component, averaged over the
    components that may have made it and over draws. Overlap and averaging make that score only roughly
    uniform, so it is ranked among rows simulated from the model with as many cells seen.
    """

    def __init__(self, mixture: Mixture) -> None:
        chosen = np.unique(np.linspace(0, mixture.n_draws - 1, _DRAWS).astype(int))
        self.judges = mixture.take(chosen)
        # Other draws make the reference, since a row looks too ordinary to the draw that made it.
        others = np.setdiff1d(np.linspace(0, mixture.n_draws - 1, 40).astype(int), chosen)
        makers = mixture.take(others if len(others) else chosen)
        self.simulated = makers.simulate(
            np.arange(_REFERENCE_ROWS) % makers.n_draws, np.random.default_rng(0)
        )[0]
        self.references: dict[int, Floats] = {}

    def __call__(self, x: Floats) -> Floats:
        raw, n_seen = self._raw(x), (~np.isnan(x)).sum(axis=1)
        result = np.ones(len(x))  # a wholly empty row is as ordinary as can be
        for count in np.unique(n_seen[n_seen > 0]):
            reference = np.r_[0, self._reference(int(count)), 1]
            result[n_seen == count] = np.interp(
                raw[n_seen == count], reference, np.linspace(0, 1, len(reference))
            )
        return result

    def _reference(self, n_seen: int) -> Floats:
        if n_seen not in self.references:
            x, rng = self.simulated.copy(), np.random.default_rng(n_seen)
            for block in np.array_split(x, 24):
                block[:, rng.permutation(x.shape[1])[n_seen:]] = np.nan
            self.references[n_seen] = np.sort(self._raw(x))
        return self.references[n_seen]

    def _raw(self, x: Floats) -> Floats:
        df, result = self.judges.df, np.empty(len(x))
        for start in range(0, len(x), _BLOCK):
            block = x[start : start + _BLOCK]
            responsibility, distance = self.judges.memberships(block)
            matters = responsibility > 1e-3
            row = np.nonzero(matters)[2]
            seen = np.maximum((~np.isnan(block)).sum(axis=1), 1)[row]
            distance = distance[matters]
            tail = special.chdtrc(seen, distance) if df is None else special.fdtrc(seen, df, distance / seen)
            result[start : start + _BLOCK] = np.bincount(row, responsibility[matters] * tail, len(block))
        return result / self.judges.n_draws
