"""The likelihood of `probit.py` under many draws at once.

One row's cells are visited in the same order under every draw. So each step is a loop over `LANES` draws,
which vectorises, where a single draw's steps would each wait for the last.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, lean
from latentzoo.numerics.bounded import HALF_LOG_TWO_PI, bounded_moments
from latentzoo.numerics.probit import (
    HOPELESS,
    WORTH_REVISITING,
    Analysers,
    exact_moments,
    factor_beliefs,
    list_cells,
    new_term,
    term_mass,
    without_term,
)
from latentzoo.numerics.scales import Factored, Geometry

LANES = 32
_FEWEST_DRAWS = 4


class _Lanes(NamedTuple):
    """As `Belief`, with the draw as one more axis at the end. Only the covariance's lower half is kept."""

    mean: Floats
    covariance: Floats
    terms: Floats
    evidence: Floats
    distance: Floats
    order: Ints
    gain: Floats
    work: Floats  # (8, draw)


def probit_geometry(parts: Factored, weights: Floats, lower: Floats, upper: Floats) -> Geometry:
    """As `Factored.geometry`, with the log determinant standing for all that the distance leaves out."""
    n_seen = (np.isfinite(lower) | np.isfinite(upper)).sum(axis=1)

    def geometry(draws: slice) -> tuple[Floats, Floats]:
        weigh = factor_beliefs if len(weights[draws]) < _FEWEST_DRAWS else _weigh_draws
        evidence, distance = weigh(parts.take(draws), weights[draws], lower, upper)[:2]
        distance = np.minimum(distance, 1e6)  # or it would swallow the evidence's digits
        return distance, 2 * (evidence + n_seen * HALF_LOG_TWO_PI) + distance

    return geometry


def _weigh_draws(parts: Factored, weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Evidence and distance (draw, component, row)."""
    n_draws, found, lead = len(weights), [], np.zeros(len(lower), np.int64)
    for first in range(0, n_draws, LANES):
        draws = np.minimum(first + np.arange(LANES), n_draws - 1)
        *own, mass = (np.moveaxis(each[draws], 0, -1).copy() for each in (*vars(parts).values(), weights))
        with np.errstate(divide="ignore"):
            found.append(_weigh_rows(Analysers(*own), np.log(mass), lower.copy(), upper.copy(), lead))
    evidence, distance = np.concatenate(found, axis=1)[:, :n_draws]
    return evidence, distance


@compiled
def _weigh_rows(parts: Analysers, log_prior: Floats, lower: Floats, upper: Floats, lead: Ints) -> Floats:
    """The steps of `weigh_row`. A component is given up, or left at one pass, if every draw would do so."""
    (n_rows, p), (n_components, q, _) = lower.shape, parts.factor_variance.shape
    found, top, least = np.zeros((2, LANES, n_components, n_rows)), np.empty(LANES), np.empty(LANES)
    lanes = _Lanes(
        np.empty((n_components, q, LANES)), np.empty((n_components, q, q, LANES)),
        np.zeros((n_components, p, 3, LANES)), np.zeros((n_components, LANES)),
        np.zeros((n_components, LANES)), np.empty(p, np.int64), np.empty((q, LANES)), np.zeros((8, LANES)),
    )  # fmt: skip
    evidence, behind = lanes.evidence, np.empty(LANES)
    for i in range(n_rows):
        n_exact, n_seen = list_cells(lower[i], upper[i], lanes.order)
        first = lead[i]
        for s in range(LANES):
            top[s] = -np.inf
        for turn in range(n_components):
            c = (first + turn) % n_components
            for s in range(LANES):
                least[s] = top[s] - HOPELESS - log_prior[c, s] if log_prior[c, s] > -np.inf else np.inf
            _propagate(parts, c, lower[i], upper[i], lanes, np.int64(0), n_seen, np.bool_(False), least)  # type: ignore[arg-type]
            lead[i] = c if evidence[c, 0] + log_prior[c, 0] > top[0] else lead[i]
            for s in range(LANES):
                top[s] = max(top[s], evidence[c, s] + log_prior[c, s])
        for c in range(n_components):
            is_close = False
            for s in range(LANES):
                behind[s], least[s] = top[s] - evidence[c, s] - log_prior[c, s], -np.inf
                is_close |= behind[s] < WORTH_REVISITING
                is_hopeless = n_seen > n_exact and HOPELESS < behind[s] < np.inf
                found[0, s, c, i] = evidence[c, s] + (behind[s] - HOPELESS if is_hopeless else 0.0)
                found[1, s, c, i] = lanes.distance[c, s]
            if is_close and n_seen > n_exact + 1:
                _propagate(parts, c, lower[i], upper[i], lanes, n_exact, n_seen, np.bool_(True), least)  # type: ignore[arg-type]
                for s in range(LANES):
                    if behind[s] < WORTH_REVISITING:
                        found[0, s, c, i] = evidence[c, s]
    return found


@lean
def _propagate(
    parts: Analysers, c: int, lower: Floats, upper: Floats, lanes: _Lanes, first: int, last: int,
    again: bool, least: Floats,
) -> None:  # fmt: skip
    """As `probit.propagate`."""
    mean, covariance, evidence, distance = (
        lanes.mean[c],
        lanes.covariance[c],
        lanes.evidence[c],
        lanes.distance[c],
    )
    gain, work, q = lanes.gain, lanes.work, len(lanes.gain)
    centre, spread, pull, step = work[0], work[1], work[2], work[3]
    if not again:
        for s in range(LANES):
            evidence[s] = distance[s] = 0.0
        for a in range(q):
            for b in range(a + 1):
                for s in range(LANES):
                    mean[a, s], covariance[a, b, s] = 0.0, parts.factor_variance[c, a, s] * (a == b)
    for at in range(first, last):
        j, n_hopeful = lanes.order[at], 0
        for s in range(LANES):
            n_hopeful += evidence[s] >= least[s]
            centre[s] = spread[s] = 0.0
        if not n_hopeful and lower[j] < upper[j]:
            return
        loadings = parts.loadings[c % len(parts.loadings), j]
        for a in range(q):
            own = gain[a]
            for s in range(LANES):
                own[s] = covariance[a, 0, s] * loadings[0, s]
            for b in range(1, q):
                entry = covariance[max(a, b), min(a, b)]
                for s in range(LANES):
                    own[s] += entry[s] * loadings[b, s]
            for s in range(LANES):
                centre[s] += loadings[a, s] * mean[a, s]
                spread[s] += loadings[a, s] * own[s]
        noise = parts.noise_variance[c % len(parts.noise_variance), j]
        _renew(
            lower[j], upper[j], parts.mean[c, j], noise, lanes.terms[c, j], again, work, evidence, distance
        )
        for a in range(q):
            for s in range(LANES):
                mean[a, s] += pull[s] * gain[a, s]
                centre[s] = step[s] * gain[a, s]
            for b in range(a + 1):
                entry = covariance[a, b]
                for s in range(LANES):
                    entry[s] -= centre[s] * gain[b, s]


@lean
def _renew(
    lower: float, upper: float, origin: Floats, noise: Floats, terms: Floats, again: bool, work: Floats,
    evidence: Floats, distance: Floats,
) -> None:  # fmt: skip
    """One cell's term, from the centre and the spread in `work`. The pull and the step follow them."""
    centre, spread, own_centre, own_spread = work[0], work[1], work[2], work[3]
    unit, log_mass, shift, shrink = work[4], work[5], work[6], work[7]
    constant, linear, precision = terms[0], terms[1], terms[2]
    if again:
        for s in range(LANES):
            own_centre[s], own_spread[s] = without_term(centre[s], spread[s], linear[s], precision[s])
        for s in range(LANES):
            evidence[s] -= constant[s] + term_mass(own_centre[s], own_spread[s], linear[s], precision[s])
    else:
        for s in range(LANES):
            own_centre[s], own_spread[s], linear[s], precision[s] = centre[s], spread[s], 0.0, 0.0
    for s in range(LANES):
        unit[s] = 1 / np.sqrt(own_spread[s] + noise[s])
        shift[s] = (lower - origin[s] - own_centre[s]) * unit[s]
        shrink[s] = (upper - origin[s] - own_centre[s]) * unit[s]
    if lower == upper:
        for s in range(LANES):
            log_mass[s], shift[s], shrink[s] = exact_moments(shift[s], unit[s])
            distance[s] += shift[s] ** 2
    elif upper - lower < np.inf:
        for s in range(LANES):
            log_mass[s], shift[s], shrink[s] = bounded_moments(shift[s], shrink[s], True)
    else:
        for s in range(LANES):
            log_mass[s], shift[s], shrink[s] = bounded_moments(shift[s], shrink[s], False)
    for s in range(LANES):
        evidence[s] += log_mass[s]
        shift[s], shrink[s] = new_term(own_centre[s], own_spread[s], noise[s], shift[s] * unit[s], shrink[s])
    if lower < upper and not again:
        for s in range(LANES):
            constant[s] = log_mass[s] - term_mass(own_centre[s], own_spread[s], shift[s], shrink[s])
            distance[s] -= 2 * log_mass[s]
    for s in range(LANES):
        change = shrink[s] - precision[s]
        damping = 1 / (1 + change * spread[s])
        own_centre[s], own_spread[s] = (shift[s] - linear[s] - change * centre[s]) * damping, change * damping
    for s in range(LANES):
        linear[s], precision[s] = shift[s], shrink[s]
