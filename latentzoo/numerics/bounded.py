"""A standard normal between two bounds: its mass, its moments, and draws from it."""

import math

from numpy.random import Generator

from latentzoo.compiling import inlined

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
_FAR = 30.0  # beyond this the mass underflows


@inlined
def bounded_moments(low: float, high: float) -> tuple[float, float, float]:
    """The log of the mass, the mean, and one less the variance. One bound at least is finite."""
    sign = 1.0
    if low + high > 0:  # the lower tail keeps its digits
        low, high, sign = -high, -low, -1.0
    if high < -_FAR:
        return -(high**2) / 2 - math.log(-high) - HALF_LOG_TWO_PI, sign * (high + 1 / high), 1 - 1 / high**2
    mass, slope = math.erfc(-high / math.sqrt(2)) / 2, -math.exp(-(high**2) / 2 - HALF_LOG_TWO_PI)
    bend = -slope * high
    if low > -math.inf:
        density = math.exp(-(low**2) / 2 - HALF_LOG_TWO_PI)
        mass, slope, bend = mass - math.erfc(-low / math.sqrt(2)) / 2, slope + density, bend - density * low
    mass = max(mass, 1e-300)
    mean = slope / mass
    return math.log(mass), sign * mean, min(max(mean**2 + bend / mass, 0.0), 1.0)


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
