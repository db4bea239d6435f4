"""EM and Gibbs for the tables of level probabilities, whose prior is in `models/parts/tables.py`."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.tables.layout import Layout

STRENGTH_LOG_SD = 1.5
LOG_STEPS = np.array([0, -0.02, 0.02, -0.1, 0.1, -0.35, 0.35, -1, 1])
"""The changes that EM tries in the log of a prior's strength."""


@dataclass(frozen=True, eq=False)
class LevelTables:
    """One model's tables. Counts and probabilities are (component, level), with the tables side by side.

    Attributes:
        layout: The columns, and their overall shares.
        shape: That of the components in the named parameters.
        level_rows: The prior median of a column's strength, for each of its levels. Zero is no prior.
    """

    layout: Layout
    shape: tuple[int, ...]
    level_rows: float

    @property
    def names(self) -> list[str]:
        return [f"table_{table.name}" for table in self.layout.tables]

    @property
    def log_median(self) -> Floats:
        return np.asarray(np.log(self.level_rows * np.diff(self.layout.starts)))

    def joined(self, parameters: Parameters, leading: tuple[int, ...] = ()) -> Floats:
        """The named tables side by side."""
        shape = (*leading, int(np.prod(self.shape)))
        parts = [parameters[name].reshape(*shape, -1) for name in self.names]
        return np.concatenate([np.empty((*shape, 0)), *parts], axis=-1)

    def concentration(self, strength: Floats) -> Floats:
        return np.asarray(strength[..., self.layout.table_of_level] * self.layout.shares)

    def maximize(self, counts: Floats, parameters: Parameters, learn: bool) -> Parameters:
        """The mode in softmax coordinates. With `learn`, the strengths climb their marginal likelihood."""
        if not self.names:
            return {}
        if not self.level_rows:
            return self._named(counts + 1e-200)
        strength = parameters.get("level_strength", np.exp(self.log_median))
        if learn:
            tried = strength * np.exp(LOG_STEPS)[:, None]
            strength = tried[self._log_density(tried, counts).argmax(axis=0), np.arange(len(strength))]
        return self._named(counts + self.concentration(strength)) | {"level_strength": strength}

    def draw(self, counts: Floats, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """Each strength with its tables integrated out, and then the tables."""
        if not self.names:
            return {}
        # Candidates scattered round a point that is itself scattered round the present value are
        # exchangeable with it, so one can be picked in proportion to its density.
        strength, n_tables = parameters["level_strength"], len(self.names)
        steps = rng.standard_normal((5, n_tables)) * 0.1 ** rng.random(n_tables)
        tried = strength * np.exp(steps - steps[0])
        chosen = (self._log_density(tried, counts) + rng.gumbel(size=tried.shape)).argmax(axis=0)
        strength = tried[chosen, np.arange(n_tables)]
        gammas = np.maximum(rng.standard_gamma(counts + self.concentration(strength)), 1e-250)
        return self._named(gammas) | {"level_strength": strength}

    def _log_density(self, strength: Floats, counts: Floats) -> Floats:
        """Of the logs of some candidates (candidate, table), with the tables integrated out."""
        starts, counts = self.layout.starts[:-1], counts[counts.any(axis=1)]
        prior, totals = self.concentration(strength)[:, None], np.add.reduceat(counts, starts, axis=1)
        levels = np.add.reduceat((gammaln(prior + counts) - gammaln(prior)).sum(axis=1), starts, axis=1)
        tables = (gammaln(strength[:, None] + totals) - gammaln(strength[:, None])).sum(axis=1)
        return np.asarray(levels - tables - ((np.log(strength) - self.log_median) / STRENGTH_LOG_SD) ** 2 / 2)

    def _named(self, weights: Floats) -> Parameters:
        starts = self.layout.starts
        tables = weights / np.add.reduceat(weights, starts[:-1], axis=1)[:, self.layout.table_of_level]
        each = zip(self.names, starts, starts[1:], strict=False)
        return {name: tables[:, start:stop].reshape(*self.shape, -1) for name, start, stop in each}
