"""Rows whose cells only bound a latent value: their likelihood, and the posterior of their factors.

The factors are integrated out by expectation propagation. Each cell stands in as a Gaussian term in
`loadings[j] @ z`, chosen to give that sum the mean and variance that it has with the true term. Each is a
rank-one change to the factors' covariance. The first pass is assumed-density filtering, exact cells first,
and it is exact if all the cells are.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inlined, inner, lean
from latentzoo.numerics.bounded import HALF_LOG_TWO_PI, bounded_moments, log_positive
from latentzoo.numerics.scales import Factored

WORTH_REVISITING, HOPELESS = 8.0, 20.0  # in log density below the best component


class Analysers(NamedTuple):
    """One draw's components. Component c uses the loadings and the noise at c modulo their number."""

    mean: Floats  # (component, feature)
    loadings: Floats  # (any, feature, factor)
    factor_variance: Floats  # (component, factor)
    noise_variance: Floats  # (any, feature)


class Belief(NamedTuple):
    """For one row under each component: its factors about their mean, and the terms that stand in."""

    mean: Floats  # (component, factor)
    covariance: Floats  # (component, factor, factor)
    terms: Floats  # (component, feature, 3): exp(constant + linear f - precision f^2 / 2)
    evidence: Floats  # (component): the log likelihood
    distance: Floats  # (component): squared residuals, with -2 log chance for a bounded cell
    order: Ints  # the cells that are seen, exact ones first
    gain: Floats  # (factor): scratch space


@inner
def new_belief(n_components: int, n_features: int, q: int) -> Belief:
    """Room for one row at a time."""
    return Belief(
        np.empty((n_components, q)), np.empty((n_components, q, q)), np.zeros((n_components, n_features, 3)),
        np.empty(n_components), np.empty(n_components), np.empty(n_features, np.int64), np.empty(q),
    )  # fmt: skip


@lean
def list_cells(lower: Floats, upper: Floats, order: Ints) -> tuple[int, int]:
    """Fill in `order`. Gives the number of exact cells, and of all that are seen."""
    n_exact = 0
    for j in range(len(lower)):
        if lower[j] == upper[j]:
            order[n_exact] = j
            n_exact += 1
    n_seen = n_exact
    for j in range(len(lower)):
        if lower[j] < upper[j] and (lower[j] > -np.inf or upper[j] < np.inf):
            order[n_seen] = j
            n_seen += 1
    return n_exact, n_seen


@inlined
def term_mass(mean: float, variance: float, linear: float, precision: float) -> float:
    """The log expectation of exp(linear f - precision f^2 / 2) for a normal f."""
    stretch = 1 + precision * variance
    return (
        (2 * mean * linear + linear**2 * variance - mean**2 * precision) / stretch - log_positive(stretch)
    ) / 2


@inlined
def without_term(centre: float, spread: float, linear: float, precision: float) -> tuple[float, float]:
    """The mean and the variance of f once its own term is taken out."""
    unit = 1 / max(1 - precision * spread, 1e-12)
    return (centre - linear * spread) * unit, spread * unit


@inlined
def exact_moments(score: float, unit: float) -> tuple[float, float, float]:
    """As `bounded_moments`, for a value that is seen. `unit` is one over its standard deviation."""
    return log_positive(unit) - score**2 / 2 - HALF_LOG_TWO_PI, score, 1.0


@inlined
def new_term(centre: float, spread: float, noise: float, slope: float, shrink: float) -> tuple[float, float]:
    """The linear part and the precision of the term that moves f as its cell does."""
    precision = shrink / (noise + spread * (1 - shrink))
    return slope * (1 + precision * spread) + precision * centre, precision


@lean
def propagate(
    parts: Analysers, c: int, lower: Floats, upper: Floats, belief: Belief, first: int, last: int,
    again: bool, least: float,
) -> None:  # fmt: skip
    """One pass over the cells `order[first:last]`: from the prior, or `again` over terms that are in place.

    A bounded cell can only lower the evidence, so a first pass gives up once that is under `least`.
    """
    mean, covariance, terms, evidence, distance, order, gain = belief
    (centres, loadings, factor_variance, noise), q = parts, len(gain)
    m, n = c % len(loadings), c % len(noise)
    if not again:
        evidence[c] = distance[c] = 0.0
        for a in range(q):
            mean[c, a] = 0.0
            for b in range(q):
                covariance[c, a, b] = factor_variance[c, a] if a == b else 0.0
    for at in range(first, last):
        j = order[at]
        if evidence[c] < least and lower[j] < upper[j]:
            return
        centre = spread = 0.0
        for a in range(q):
            total = 0.0
            for b in range(q):
                total += covariance[c, a, b] * loadings[m, j, b]
            gain[a] = total
            centre += loadings[m, j, a] * mean[c, a]
            spread += loadings[m, j, a] * total
        old_linear, old_precision, own_centre, own_spread = 0.0, 0.0, centre, spread
        if again:  # take this cell's term out
            old_linear, old_precision = terms[c, j, 1], terms[c, j, 2]
            own_centre, own_spread = without_term(centre, spread, old_linear, old_precision)
            evidence[c] -= terms[c, j, 0] + term_mass(own_centre, own_spread, old_linear, old_precision)
        unit, origin = 1 / math.sqrt(own_spread + noise[n, j]), centres[c, j] + own_centre
        low, high = (lower[j] - origin) * unit, (upper[j] - origin) * unit
        if lower[j] == upper[j]:
            (log_mass, shift, shrink), surprise = exact_moments(low, unit), low**2
        else:
            log_mass, shift, shrink = bounded_moments(low, high, high - low < np.inf)
            surprise = -2 * log_mass
        linear, precision = new_term(own_centre, own_spread, noise[n, j], shift * unit, shrink)
        terms[c, j, 1], terms[c, j, 2] = linear, precision
        if lower[j] < upper[j]:
            terms[c, j, 0] = log_mass - term_mass(own_centre, own_spread, linear, precision)
        evidence[c] += log_mass
        distance[c] += 0.0 if again else surprise
        change = precision - old_precision
        damping = 1 / (1 + change * spread)
        pull = (linear - old_linear - change * centre) * damping
        for a in range(q):
            mean[c, a] += pull * gain[a]
            step = change * damping * gain[a]
            for b in range(q):
                covariance[c, a, b] -= step * gain[b]


@lean
def weigh_row(
    parts: Analysers,
    log_prior: Floats,
    lower: Floats,
    upper: Floats,
    belief: Belief,
    lead: int,
) -> int:
    """Fill in the belief under every component that matters. Gives the best, which is a good next `lead`.

    The result does not depend on `lead`: whatever is hopeless is put at one level.
    """
    n_exact, n_seen = list_cells(lower, upper, belief.order)
    n_components, best, top = len(log_prior), lead, -np.inf
    for turn in range(n_components):
        c = (lead + turn) % n_components
        belief.evidence[c] = belief.distance[c] = 0.0
        if log_prior[c] > -np.inf:
            propagate(parts, c, lower, upper, belief, 0, n_seen, False, top - HOPELESS - log_prior[c])
            if belief.evidence[c] + log_prior[c] > top:
                best, top = c, belief.evidence[c] + log_prior[c]
    for c in range(n_components):
        if log_prior[c] > -np.inf and n_seen > n_exact:
            behind = top - belief.evidence[c] - log_prior[c]
            belief.evidence[c] += max(behind - HOPELESS, 0.0)
            if behind < WORTH_REVISITING and n_seen > n_exact + 1:
                propagate(parts, c, lower, upper, belief, n_exact, n_seen, True, -np.inf)
    return best


@compiled
def _weigh_rows(
    mean: Floats, loadings: Floats, factor_variance: Floats, noise_variance: Floats, log_prior: Floats,
    lower: Floats, upper: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:  # fmt: skip
    (n_draws, n_components, q), n_rows = factor_variance.shape, len(lower)
    evidence, distance = np.empty((n_draws, n_components, n_rows)), np.empty((n_draws, n_components, n_rows))
    centres = np.zeros((n_draws, n_components, n_rows, q))
    spreads = np.zeros((n_draws, n_components, n_rows, q, q))
    belief, lead = new_belief(n_components, lower.shape[1], q), np.zeros(n_rows, np.int64)
    for s in range(n_draws):
        parts = Analysers(mean[s], loadings[s], factor_variance[s], noise_variance[s])
        for i in range(n_rows):
            lead[i] = weigh_row(parts, log_prior[s], lower[i], upper[i], belief, lead[i])
            for c in range(n_components):
                evidence[s, c, i], distance[s, c, i] = belief.evidence[c], belief.distance[c]
                for a in range(q if log_prior[s, c] > -np.inf else 0):
                    centres[s, c, i, a] = belief.mean[c, a]
                    for b in range(q):
                        spreads[s, c, i, a, b] = belief.covariance[c, a, b]
    return evidence, distance, centres, spreads


def factor_beliefs(parts: Factored, weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, ...]:
    """Evidence and distance (draw, component, row); and the mean and covariance of the factors."""
    with np.errstate(divide="ignore"):
        arrays = *vars(parts).values(), np.log(weights), lower, upper
    return _weigh_rows(*(np.require(array, float, ["C", "W"]) for array in arrays))
