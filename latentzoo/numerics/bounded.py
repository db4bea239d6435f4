"""A standard normal between two bounds: its mass, its moments, and draws from it.

The moments call no library function, so that a loop over them vectorises.
"""

import math

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebinterpolate
from numpy.random import Generator
from scipy.special import erfcx

from latentzoo.compiling import inlined
from latentzoo.numerics.linalg import exp_below_zero

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
_FAR = 100.0  # beyond this the variance loses its digits
_ONE_BITS, _ROOT_HALF_BITS = np.array([1, 0.5**0.5]).view(np.int64).tolist()
_MILLS = cheb2poly(
    chebinterpolate(lambda t: math.sqrt(32 * math.pi) * erfcx(8**0.5 * (1 + t) / (1 - t)) / (1 - t), 18)
)[::-1].copy()
"""(z + 4) times Mills's ratio, to about 1e-12, as a polynomial in t = (z - 4) / (z + 4)."""


@inlined
def log_positive(value: float) -> float:
    """The logarithm of a normal number above zero: that of its exponent, and a series for the rest."""
    bits = np.float64(value).view(np.int64) + (_ONE_BITS - _ROOT_HALF_BITS)
    mantissa = np.int64((bits & (2**52 - 1)) + _ROOT_HALF_BITS).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for order in range(15, 0, -2):
        series = series * ratio**2 + 2 / order
    return np.float64(np.int32((bits >> 52) - 1023)) * math.log(2) + series * ratio


@inlined
def _mills_ratio(z: float) -> float:
    """The tail beyond z >= 0, over the density there."""
    unit, series = 1 / (z + 4), 0.0
    for order in range(len(_MILLS)):
        series = series * ((z - 4) * unit) + _MILLS[order]
    return series * unit


@inlined
def bounded_moments(low: float, high: float, has_both: bool) -> tuple[float, float, float]:
    """The log of the mass, the mean, and one less the variance. One bound is finite, or else both are."""
    sign = -1.0 if low + high > 0 else 1.0  # the lower tail keeps its digits
    low, high = min(sign * low, sign * high), max(sign * low, sign * high)
    # All is relative to the density at the peak, so that nothing underflows.
    peak = min(high, 0.0)
    density = exp_below_zero(-(max(high, 0.0) ** 2) / 2, -600.0)
    mass = density * _mills_ratio(abs(high))
    mass, slope, bend = mass if high < 0 else math.sqrt(2 * math.pi) - mass, -density, density * high
    if has_both:
        density = exp_below_zero((peak - low) * (peak + low) / 2, -600.0)
        mass, slope, bend = mass - density * _mills_ratio(-low), slope + density, bend - density * low
    mass = max(mass, 1e-300)
    unit = 1 / mass
    shrink = min(max((slope * unit) ** 2 + bend * unit, 0.0), 1.0) if high > -_FAR else 1 - _FAR**-2
    return log_positive(mass) - peak**2 / 2 - HALF_LOG_TWO_PI, sign * slope * unit, shrink


@inlined
def draw_bounded(low: float, high: float, rng: Generator) -> float:
    """By rejection, from whichever of a uniform, a normal and an exponential fits best."""
    sign = 1.0
    if low + high < 0:
        low, high, sign = -high, -low, -1.0
    nearest = max(low, 0.0)
    while True:
        if (high - low) * max(nearest, 1.0) < 1.5:
            value = low + (high - low) * rng.random()
            cost = (value**2 - nearest**2) / 2
        elif low > 0:
            rate = (low + math.sqrt(low**2 + 4)) / 2
            value = low + rng.standard_exponential() / rate
            cost = (value - rate) ** 2 / 2
        else:
            value, cost = rng.standard_normal(), 0.0
        if low <= value <= high and (cost == 0 or rng.standard_exponential() > cost):
            return sign * value
        if math.isnan(value + low + high):
            return math.nan
