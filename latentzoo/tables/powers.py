"""The power that makes a skewed column nearly normal within its classes."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, inv_boxcox

from latentzoo.arrays import Floats, Ints
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import spread_over_classes

_EXPONENTS = (0.5, 0.25, 0.0, -0.5, -1.0)
_MARGINS = (1.0, 0.3, 0.1, 0.03)  # from the origin to the nearest value, in standard deviations
_LEAST_GAIN, _LEAST_GAIN_PER_ROW = 4.0, 0.02
_MOST_ROWS, _MOST_TOGETHER, _ROWS_PER_COLUMN = 1000, 80, 2
_TIED_SHARE, _TIED_ROWS, _COARSE = 0.1, 4, 0.1
_NEAR, _NEAREST = 0.01, 1e-100  # in standard deviations; any nearer, and a slope could underflow
_RIDGE = 1e-4  # of a column's variance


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

    def formula(self, name: str) -> tuple[str, float, float]:
        """The curve as a paper writes it, such as "log(age - 17)"; and its value and slope at `middle`."""
        side, reach, power = math.copysign(1, self._unit), abs(self._unit), self.exponent
        margin = min(abs(self.low - self.origin), abs(self.high - self.origin))
        origin = round(float(self.origin), 3 - math.floor(math.log10(margin))) + 0.0
        shifted = f"{name} {'-' if origin > 0 else '+'} {abs(origin):.15g}" if origin else name
        distance = shifted if side > 0 else f"{origin:.15g} - {name}"
        sign = side * (-1 if power < 0 else 1)  # so that it rises with the column
        text = "-" * (sign < 0) + (f"({distance})^{power:g}" if power else f"log({distance})")
        value = sign * (reach**power if power else math.log(reach))
        return text, value, abs(power or 1) * reach ** (power - 1)

    @property
    def _unit(self) -> float:
        return self.middle - self.origin


def fit_powers(cells: Floats, y: Ints, weight: Floats, hurdles: Floats) -> list[Power | None]:
    """For each column, its power or None, by the likelihood of normal classes with one covariance.

    The columns are judged together, since a power that suits one alone may bend its straight relation with
    others. A power must gain `hurdles[j]` times what counts as clear. Infinity keeps a column as it is.
    """
    glance = spread_over_classes(y, _MOST_ROWS)
    classes = (y[glance] == np.unique(y)[:, None]) * weight[glance]
    n_columns = cells.shape[1]
    together = n_columns <= min(_MOST_TOGETHER, classes.sum() / _ROWS_PER_COLUMN)
    found: list[Power | None] = []
    for group in [np.arange(n_columns)] if together else np.arange(n_columns)[:, None]:
        options = [_Options.of(cells[:, j], weight, glance, classes, hurdles[j]) for j in group]
        alone = [_climb([each], [0])[1][0] for each in options]
        # Columns that share a curved scale gain only if they all change at once.
        starts = [[0] * len(group), alone] if any(alone) and len(group) > 1 else []
        chosen = max(_climb(options, start) for start in starts)[1] if starts else alone
        found += [each.powers[at] for each, at in zip(options, chosen, strict=True)]
    return found


class _Options(NamedTuple):
    """The powers that one column may take, with no change first."""

    powers: list[Power | None]
    residuals: Floats
    """(power, row): about the classes' means, and zero where the cell is missing.

    They are standardised and weighted, so that their products add up to covariances.
    """
    bonus: Floats
    """Each one's log Jacobian and log prior."""
    size: float
    """The weight of the cells that are seen."""

    @staticmethod
    def of(column: Floats, row_weight: Floats, glance: Ints, classes: Floats, hurdle: float) -> "_Options":
        values, seen = column[glance], ~np.isnan(column[glance])
        powers = (
            _candidates(column[~np.isnan(column)], row_weight[~np.isnan(column)])
            if np.isfinite(hurdle) and seen.any()
            else []
        )
        values, classes = np.where(seen, values, np.nanmin(column, initial=0.0)), classes * seen
        sizes, weight = classes.sum(axis=1), classes.sum(axis=0)
        total = max(weight.sum(), 1e-300)
        bent = np.array([values, *(power(values) for power in powers)])
        bent = (bent - (bent @ weight / total)[:, None]) * seen
        reach = np.abs(bent).max(axis=1) + 1e-300
        sd = reach * np.sqrt((bent / reach[:, None]) ** 2 @ weight / total + 1e-30)
        bent /= np.maximum(sd, 1e-300)[:, None]
        clear = hurdle * (_LEAST_GAIN + _LEAST_GAIN_PER_ROW * total)
        # The last term is a normal prior around no change.
        bonus = [0.0, *(weight @ np.log(p.slope(values)) - clear - (1 - p.exponent) ** 2 / 2 for p in powers)]
        residuals = bent - (bent @ classes.T / np.maximum(sizes, 1e-300)) @ (classes > 0)
        return _Options(
            [None, *powers], residuals * np.sqrt(weight / total), bonus - total * np.log(sd / sd[0]), total
        )


def _candidates(values: Floats, weight: Floats) -> list[Power]:
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) < 3:
        return []
    low, high = distinct[[0, -1]].tolist()
    middle, sd = float(np.median(distinct)), (high - low) * float(np.std((distinct - low) / (high - low)))
    powers = []
    for at, side in ((0, -1), (len(distinct) - 1, 1)):
        end, step = float(distinct[at]), float(abs(distinct[at] - distinct[at - side]))
        # Values that tie at the end would gain without bound from a near origin. Unless the column is as
        # coarse as counts are, they are a limit of the instrument, which no power can mend.
        if weight[which == at].sum() > max(_TIED_SHARE * weight.sum(), _TIED_ROWS) and step < _COARSE * sd:
            continue
        # A log-normal's origin is about median**2 / maximum from its least value: far nearer than a margin.
        near = np.array([10, 1, 0.1]) * abs(middle - end) * (abs(middle - end) / (high - low))
        margins = [*(margin * sd for margin in _MARGINS), *near[near < _NEAR * sd].tolist()]
        least = max(step / 2, 2 * math.ulp(end), _NEAREST * sd)
        origins = [end + side * max(margin, least) for margin in margins]
        powers += [
            Power(e, origin, middle, low, high) for origin in dict.fromkeys(origins) for e in _EXPONENTS
        ]
    return powers


def _climb(options: list[_Options], chosen: list[int]) -> tuple[float, list[int]]:
    """Give each column in turn its best power given the others. Gives the height reached, and the powers."""
    chosen, n_columns = list(chosen), len(options)
    x = np.array([each.residuals[at] for each, at in zip(options, chosen, strict=True)])
    covariance = x @ x.T + _RIDGE * np.eye(n_columns)
    for _, j in product(range(min(n_columns, 2)), range(n_columns)):
        own, others = options[j], np.arange(n_columns) != j
        if len(own.powers) == 1:
            continue
        cross, variance = (x @ own.residuals.T)[others], (own.residuals**2).sum(axis=1) + _RIDGE
        explained = (cross * np.linalg.solve(covariance[np.ix_(others, others)], cross)).sum(axis=0)
        at = chosen[j] = int(np.round(own.bonus - own.size * np.log(variance - explained) / 2, 6).argmax())
        x[j], covariance[j, j] = own.residuals[at], variance[at]
        covariance[j, others] = covariance[others, j] = cross[:, at]
    bonus = sum(each.bonus[at] for each, at in zip(options, chosen, strict=True))
    sizes = np.array([each.size for each in options])
    return round(float(bonus - sizes @ np.log(np.diag(np.linalg.cholesky(covariance)))), 6), chosen
