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
from latentzoo.numerics.bounded import HALF_LOG_TWO_PI, bounded_moments
from latentzoo.numerics.scales import Factored, Geometry

_WORTH_REVISITING, _HOPELESS = 8.0, 20.0  # in log density below the best component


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
def _term_mass(mean: float, variance: float, linear: float, precision: float) -> float:
    """The log expectation of exp(linear f - precision f^2 / 2) for a normal f."""
    stretch = 1 + precision * variance
    return (
        (2 * mean * linear + linear**2 * variance - mean**2 * precision) / stretch - math.log(stretch)
    ) / 2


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
            left = max(1 - old_precision * spread, 1e-12)
            own_centre, own_spread = (centre - old_linear * spread) / left, spread / left
            evidence[c] -= terms[c, j, 0] + _term_mass(own_centre, own_spread, old_linear, old_precision)
        variance = own_spread + noise[n, j]
        unit, origin = 1 / math.sqrt(variance), centres[c, j] + own_centre
        if lower[j] == upper[j]:
            shift, shrink = (lower[j] - origin) * unit, 1.0
            log_mass, surprise = math.log(unit) - shift**2 / 2 - HALF_LOG_TWO_PI, shift**2
        else:
            log_mass, shift, shrink = bounded_moments((lower[j] - origin) * unit, (upper[j] - origin) * unit)
            surprise = -2 * log_mass
        precision = shrink / (noise[n, j] + own_spread * (1 - shrink))
        linear = shift * unit * (1 + precision * own_spread) + precision * own_centre
        terms[c, j, 1], terms[c, j, 2] = linear, precision
        if lower[j] < upper[j]:
            terms[c, j, 0] = log_mass - _term_mass(own_centre, own_spread, linear, precision)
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
            propagate(parts, c, lower, upper, belief, 0, n_seen, False, top - _HOPELESS - log_prior[c])
            if belief.evidence[c] + log_prior[c] > top:
                best, top = c, belief.evidence[c] + log_prior[c]
    for c in range(n_components):
        if log_prior[c] > -np.inf and n_seen > n_exact:
            behind = top - belief.evidence[c] - log_prior[c]
            belief.evidence[c] += max(behind - _HOPELESS, 0.0)
            if behind < _WORTH_REVISITING and n_seen > n_exact + 1:
                propagate(parts, c, lower, upper, belief, n_exact, n_seen, True, -np.inf)
    return best


@compiled
def _weigh_rows(
    mean: Floats, loadings: Floats, factor_variance: Floats, noise_variance: Floats, log_prior: Floats,
    lower: Floats, upper: Floats, keep: bool,
) -> tuple[Floats, Floats, Floats, Floats]:  # fmt: skip
    """Evidence and distance (draw, component, row); and if `keep`, the factors' mean and covariance."""
    (n_draws, n_components, q), n_rows = factor_variance.shape, len(lower)
    evidence, distance = np.empty((n_draws, n_components, n_rows)), np.empty((n_draws, n_components, n_rows))
    centres = np.zeros((n_draws, n_components, n_rows * keep, q))
    spreads = np.zeros((n_draws, n_components, n_rows * keep, q, q))
    belief, lead = new_belief(n_components, lower.shape[1], q), np.zeros(n_rows, np.int64)
    for s in range(n_draws):
        parts = Analysers(mean[s], loadings[s], factor_variance[s], noise_variance[s])
        for i in range(n_rows):
            lead[i] = weigh_row(parts, log_prior[s], lower[i], upper[i], belief, lead[i])
            for c in range(n_components):
                evidence[s, c, i], distance[s, c, i] = belief.evidence[c], belief.distance[c]
                for a in range(q if keep and log_prior[s, c] > -np.inf else 0):
                    centres[s, c, i, a] = belief.mean[c, a]
                    for b in range(q):
                        spreads[s, c, i, a, b] = belief.covariance[c, a, b]
    return evidence, distance, centres, spreads


def _run(parts: Factored, weights: Floats, lower: Floats, upper: Floats, keep: bool) -> tuple[Floats, ...]:
    with np.errstate(divide="ignore"):
        arrays = *vars(parts).values(), np.log(weights), lower, upper
    return _weigh_rows(*(np.require(array, float, ["C", "W"]) for array in arrays), keep)  # type: ignore[call-arg,arg-type]


def probit_geometry(parts: Factored, weights: Floats, lower: Floats, upper: Floats) -> Geometry:
    """As `Factored.geometry`, with the log determinant standing for all that the distance leaves out."""
    n_seen = (np.isfinite(lower) | np.isfinite(upper)).sum(axis=1)

    def geometry(draws: slice) -> tuple[Floats, Floats]:
        evidence, distance, _, _ = _run(parts.take(draws), weights[draws], lower, upper, False)
        distance = np.minimum(distance, 1e6)  # or it would swallow the evidence's digits
        return distance, 2 * (evidence + n_seen * HALF_LOG_TWO_PI) + distance

    return geometry


def factor_beliefs(parts: Factored, weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The mean (draw, component, row, factor) of the factors about their class's, and their covariance."""
    _, _, mean, covariance = _run(parts, weights, lower, upper, True)
    return mean, covariance
