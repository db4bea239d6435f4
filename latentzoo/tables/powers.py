"""The power that makes a skewed column nearly normal within its classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox, inv_boxcox

from latentzoo.arrays import Floats, Ints
from latentzoo.storage.registry import storable

_EXPONENTS = (0.5, 0.25, 0.0, -0.5, -1.0)
_MARGINS = (1.0, 0.3, 0.1, 0.03)  # from the origin to the nearest value, in standard deviations
_LEAST_GAIN, _LEAST_GAIN_PER_ROW = 4.0, 0.02


@storable("Power")
@dataclass(frozen=True)
class Power:
    """Box and Cox's power of the distance from `origin`, with value and slope unchanged at `middle`.

    The origin lies below the column, or above it for a long left tail. It is fitted, so that the column's
    own zero does not matter. Outside the range from `low` to `high` the curve goes on straight.
    """

    exponent: float
    origin: float
    middle: float
    low: float
    high: float

    def __call__(self, values: Floats) -> Floats:
        inside = np.clip(values, self.low, self.high)
        bent = self.middle + self._unit * boxcox((inside - self.origin) / self._unit, self.exponent)
        return np.asarray(bent + (values - inside) * self.slope(inside))

    def slope(self, values: Floats) -> Floats:
        return ((np.clip(values, self.low, self.high) - self.origin) / self._unit) ** (self.exponent - 1)

    def inverse(self, bent: Floats) -> Floats:
        inside = np.clip(bent, *self(np.array([self.low, self.high])))
        values = self.origin + self._unit * inv_boxcox((inside - self.middle) / self._unit, self.exponent)
        return np.asarray(values + (bent - inside) / self.slope(values))

    @property
    def _unit(self) -> float:
        return self.middle - self.origin


def fit_power(values: Floats, y: Ints, weight: Floats, *, only_if_clear: bool) -> Power | None:
    """The power of highest likelihood, with a normal for each class; or None if no change is as good."""
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) < 3:
        return None
    mass, group = np.bincount(which, weight), np.unique(y, return_inverse=True)[1]
    total, sizes = mass.sum(), np.bincount(group, weight)
    low, high = float(distinct[0]), float(distinct[-1])
    middle = float(distinct[np.searchsorted(np.cumsum(mass), total / 2)])
    unit = high - low
    mean = mass @ (distinct - middle) / unit / total
    sd = unit * float(np.sqrt(mass @ ((distinct - middle) / unit - mean) ** 2 / total))

    def likelihood(bent: Floats) -> float:
        bent = ((bent - middle) / sd)[which]
        squares = np.bincount(
            group, weight * (bent - (np.bincount(group, weight * bent) / sizes)[group]) ** 2
        )
        pooled = (squares.sum() + 1e-3 * np.cov(bent, aweights=weight, ddof=0) * total) / total
        return float(-total * np.log(pooled) / 2)

    best, height = None, likelihood(distinct) + (_LEAST_GAIN + _LEAST_GAIN_PER_ROW * total) * only_if_clear
    for end, side, neighbour in ((low, -1, distinct[1]), (high, 1, distinct[-2])):
        # Tied values that are too near the origin would have a likelihood without bound.
        tied = mass[0 if side < 0 else -1] > max(1.5, 0.02 * total)
        for margin in _MARGINS:
            origin = end + side * max(margin * sd, tied * float(abs(neighbour - end)) / 2)
            for exponent in _EXPONENTS:
                power = Power(exponent, origin, middle, low, high)
                own = likelihood(power(distinct)) + mass @ np.log(power.slope(distinct))
                own -= (1 - exponent) ** 2 / 2  # a normal prior around no change
                if own > height + 1e-6:
                    best, height = power, own
    return best
