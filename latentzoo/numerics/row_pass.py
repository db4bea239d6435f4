"""The pass over the rows, which every mixture shares: EM's expectations, and the sampler's draws.

Both end in the same additive statistics. Rows come as `Rows.grouped` orders them, so a block has one class
and one pattern of missing cells, and needs only that class's components.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inlined, inner, lean
from latentzoo.numerics.linalg import (
    add_matrix,
    add_outer,
    add_scaled,
    cholesky,
    choose,
    dot,
    exp_below_zero,
    gram,
    invert_lower,
    log_det,
    solve_upper,
)
from latentzoo.numerics.marginal import end_of_pattern, fill_in, missing_cells, missing_factor

_BLOCK = 224  # rows; small enough to stay in cache, and not a power of two, which would alias it
_NEGLIGIBLE = -64.0  # the log of a responsibility


class Components(NamedTuple):
    """One draw of a mixture, in the form that the kernels take."""

    cells: Floats  # (class, component): their joint probability
    mean: Floats  # (component, feature)
    precision: Floats  # (component or 1, feature, feature)
    df: float  # of Student-t components; infinite for Gaussian ones
    log_table: Floats  # (component, level), with the columns' tables side by side


class Statistics(NamedTuple):
    """Weighted sums over rows. Student-t components weigh a row again, by its latent scale."""

    counts: Floats  # (class, component), by row weight alone
    mass: Floats  # (component)
    total: Floats  # (component, feature)
    scatter: Floats  # (component or 1, feature, feature), about the origin
    levels: Floats  # (component, level), by row weight alone


class Latents(NamedTuple):
    """What the sampler has drawn for each row."""

    x: Floats  # with the missing cells filled in
    label: Ints
    component: Ints
    scale: Floats  # the Student-t precision multiplier; 1 for Gaussian components
    positions: Ints  # (row, table): `Rows.positions`, which are not drawn


class _Block(NamedTuple):
    candidates: Ints  # the components that these rows may belong to
    responsibility: Floats  # (candidate, row)
    distance: Floats  # (candidate, row), squared
    log_density: Floats  # (row)
    columns: Floats  # (feature, row)
    missing: Ints
    filled: Floats  # (candidate, row, feature), if cells are missing
    factors: Floats  # (candidate, missing, missing)


@inner
def empty_statistics(
    n_classes: int, n_components: int, n_scales: int, n_features: int, n_levels: int
) -> Statistics:
    """Those of no rows."""
    return Statistics(
        np.zeros((n_classes, n_components)),
        np.zeros(n_components),
        np.zeros((n_components, n_features)),
        np.zeros((n_scales, n_features, n_features)),
        np.zeros((n_components, n_levels)),
    )


@inlined
def count_levels(counts: Floats, c: int, positions: Ints, i: int, weight: float) -> None:
    """Add the levels of row i to component c's counts."""
    for j in range(positions.shape[1]):
        if positions[i, j] >= 0:
            counts[c, positions[i, j]] += weight


@inner
def _roots(precision: Floats) -> Floats:
    roots = np.zeros(precision.shape)
    for b in range(len(precision)):
        add_matrix(roots[b], 1.0, cholesky(precision[b]))
    return roots


@lean
def _end_of_block(x: Floats, y: Ints, start: int, n_complete: int) -> int:
    stop, limit = start + 1, min(start + _BLOCK, n_complete if start < n_complete else len(y))
    while stop < limit and y[stop] == y[start]:
        stop += 1
    return stop if start < n_complete else end_of_pattern(x, start, stop)


@inlined
def _prior_weight(cells: Floats, label: int, component: int) -> float:
    total = 0.0
    for k in range(len(cells)):
        if label < 0 or k == label:
            total += cells[k, component]
    return total


@lean
def _whiten(lower: Floats, columns: Floats, whitened: Floats) -> None:
    """whitened = lower' columns, four terms at a time. BLAS would multiply the zeros too."""
    size, n_rows = columns.shape
    for j in range(size):
        out, whole = whitened[j], j + (size - j) % 4
        for i in range(n_rows):
            out[i] = 0.0
        for k in range(j, whole):
            a, first = lower[k, j], columns[k]
            for i in range(n_rows):
                out[i] += a * first[i]
        for k in range(whole, size, 4):
            a, b, c, d = lower[k, j], lower[k + 1, j], lower[k + 2, j], lower[k + 3, j]
            for i in range(n_rows):
                out[i] += (
                    a * columns[k, i] + b * columns[k + 1, i] + c * columns[k + 2, i] + d * columns[k + 3, i]
                )


@inner
def _weigh(x: Floats, positions: Ints, label: int, mixture: Components, roots: Floats) -> _Block:
    """The responsibilities for a block of rows that share a label and a pattern."""
    n_rows, n_features = x.shape
    candidates, count = np.empty(len(mixture.mean), np.int64), 0
    for c in range(len(mixture.mean)):
        if _prior_weight(mixture.cells, label, c) > 0:
            candidates[count] = c
            count += 1
    missing, df = missing_cells(x[0]), mixture.df
    seen = n_features - len(missing)
    columns = np.empty((n_features, n_rows))
    for i in range(n_rows):
        for j in range(n_features):
            columns[j, i] = x[i, j]
    distance, weight = np.zeros((count, n_rows)), np.empty((count, n_rows))
    filled = np.empty((count, n_rows if len(missing) else 0, n_features))
    factors, work = np.zeros((count, len(missing), len(missing))), np.empty(len(missing))
    whitened, top = np.empty((n_features, n_rows)), np.full(n_rows, -np.inf)
    constant = -seen / 2 * math.log(2 * math.pi)
    if df < np.inf:
        constant += math.lgamma((df + seen) / 2) - math.lgamma(df / 2) - seen / 2 * math.log(df / 2)

    for a in range(count):
        c = candidates[a]
        b = c % len(roots)
        base = constant + math.log(_prior_weight(mixture.cells, label, c)) + log_det(roots[b]) / 2
        if len(missing):
            precision = mixture.precision[b]
            add_matrix(factors[a], 1.0, missing_factor(precision, missing))
            base -= log_det(factors[a]) / 2
            for i in range(n_rows):
                distance[a, i] = fill_in(
                    x[i], mixture.mean[c], precision, missing, factors[a], filled[a, i], work
                )
        else:
            if a == 0 or len(roots) > 1:
                _whiten(roots[b], columns, whitened)
            for j in range(n_features):
                centre = 0.0
                for k in range(j, n_features):
                    centre += roots[b, k, j] * mixture.mean[c, k]
                for i in range(n_rows):
                    distance[a, i] += (whitened[j, i] - centre) ** 2
        if df < np.inf:
            for i in range(n_rows):
                weight[a, i] = base - (df + seen) / 2 * math.log1p(distance[a, i] / df)
        else:
            for i in range(n_rows):
                weight[a, i] = base - distance[a, i] / 2
        for j in range(positions.shape[1]):
            for i in range(n_rows):
                if positions[i, j] >= 0:
                    weight[a, i] += mixture.log_table[c, positions[i, j]]
        for i in range(n_rows):
            top[i] = max(top[i], weight[a, i])

    total = np.zeros(n_rows)
    for a in range(count):
        for i in range(n_rows):
            gap = weight[a, i] - top[i]
            weight[a, i] = exp_below_zero(gap, _NEGLIGIBLE) * (gap > _NEGLIGIBLE)
            total[i] += weight[a, i]
    for a in range(count):
        for i in range(n_rows):
            weight[a, i] /= total[i]
    for i in range(n_rows):
        top[i] += math.log(total[i])
    return _Block(candidates[:count], weight, distance, top, columns, missing, filled, factors)


@compiled
def expect(
    x: Floats, positions: Ints, y: Ints, weight: Floats, n_complete: int, mixture: Components
) -> tuple[Statistics, float]:
    """The E step: expected statistics, and the log likelihood."""
    n_features, n_scales = x.shape[1], len(mixture.precision)
    stats = empty_statistics(
        len(mixture.cells), len(mixture.mean), n_scales, n_features, mixture.log_table.shape[1]
    )
    roots, log_likelihood, start = _roots(mixture.precision), 0.0, 0
    while start < len(y):
        stop, label = _end_of_block(x, y, start, n_complete), y[start]
        rows, row_weight = x[start:stop], weight[start:stop]
        block = _weigh(rows, positions[start:stop], label, mixture, roots)
        log_likelihood += dot(row_weight, block.log_density)
        missing, n_rows = block.missing, stop - start
        share, pooled = np.empty(n_rows), np.zeros(n_rows)
        for a in range(len(block.candidates)):
            # Summed apart from the loop below, whose rounding would depend on the arrays' addresses.
            c, count = block.candidates[a], dot(row_weight, block.responsibility[a])
            for i in range(n_rows):
                share[i] = row_weight[i] * block.responsibility[a, i]
            if count == 0:
                continue
            for i in range(n_rows if positions.shape[1] else 0):
                count_levels(stats.levels, c, positions, start + i, share[i])
            for k in range(len(mixture.cells)):
                if label < 0 or k == label:
                    stats.counts[k, c] += count * mixture.cells[k, c] / _prior_weight(mixture.cells, label, c)
            if mixture.df < np.inf:
                for i in range(n_rows):
                    share[i] *= (mixture.df + n_features - len(missing)) / (mixture.df + block.distance[a, i])
            for i in range(n_rows):
                stats.mass[c] += share[i]
                pooled[i] += share[i]
            scatter = stats.scatter[c % n_scales]
            if len(missing):
                for i in range(n_rows):
                    add_scaled(stats.total[c], share[i], block.filled[a, i])
                    add_outer(scatter, share[i], block.filled[a, i], block.filled[a, i])
                unexplained = gram(invert_lower(block.factors[a]))
                for j in range(len(missing)):
                    for k in range(len(missing)):
                        scatter[missing[j], missing[k]] += count * unexplained[j, k]
                continue
            for j in range(n_features):
                stats.total[c, j] += dot(share, block.columns[j])
            if n_scales > 1:
                _add_scatter(scatter, share, block.columns)
        if n_scales == 1 and not len(missing):
            _add_scatter(stats.scatter[0], pooled, block.columns)
        start = stop
    return stats, log_likelihood


@lean
def _add_scatter(scatter: Floats, share: Floats, columns: Floats) -> None:
    """scatter += columns diag(share) columns', a square of four cells and its mirror image at a time."""
    size, n_rows = columns.shape
    for j in range(0, size, 2):
        for k in range(0, j + 1, 2):
            a, b, c, d = columns[j], columns[min(j + 1, size - 1)], columns[k], columns[min(k + 1, size - 1)]
            ac = ad = bc = bd = 0.0
            for i in range(n_rows):
                first, second = share[i] * a[i], share[i] * b[i]
                ac, ad, bc, bd = ac + first * c[i], ad + first * d[i], bc + second * c[i], bd + second * d[i]
            for row, column, value in ((j, k, ac), (j, k + 1, ad), (j + 1, k, bc), (j + 1, k + 1, bd)):
                if column <= row < size:
                    scatter[column, row] = scatter[row, column] = scatter[row, column] + value


@compiled
def draw_latents(
    x: Floats,
    y: Ints,
    n_complete: int,
    mixture: Components,
    latents: Latents,
    skip_known: bool,
    rng: Generator,
) -> None:
    """Draw each row's component, label, scale and missing cells given the parameters.

    With `skip_known`, the complete labelled rows are left to another move.
    """
    roots, start = _roots(mixture.precision), 0
    labels = np.empty(len(mixture.cells))
    while start < len(y):
        stop, label = _end_of_block(x, y, start, n_complete), y[start]
        if skip_known and start < n_complete and label >= 0:
            start = stop
            continue
        block = _weigh(x[start:stop], latents.positions[start:stop], label, mixture, roots)
        missing = block.missing
        chances, noise = np.empty(len(block.candidates)), np.empty(len(missing))
        for i in range(stop - start):
            for a in range(len(chances)):
                chances[a] = block.responsibility[a, i]
            a, row = choose(chances, rng), start + i
            c = latents.component[row] = block.candidates[a]
            if label < 0:
                for k in range(len(labels)):
                    labels[k] = mixture.cells[k, c] / _prior_weight(mixture.cells, label, c)
                latents.label[row] = choose(labels, rng)
            if mixture.df < np.inf:
                shape = (mixture.df + x.shape[1] - len(missing)) / 2
                latents.scale[row] = 2 * rng.standard_gamma(shape) / (mixture.df + block.distance[a, i])
            if len(missing):
                for j in range(len(missing)):
                    noise[j] = rng.standard_normal() / math.sqrt(latents.scale[row])
                solve_upper(block.factors[a], noise)
                for j in range(len(missing)):
                    latents.x[row, missing[j]] = block.filled[a, i, missing[j]] + noise[j]
        start = stop


@compiled
def tally(
    latents: Latents, weight: Floats, n_classes: int, n_components: int, n_scales: int, n_levels: int
) -> Statistics:
    """The statistics of rows that each belong to one component."""
    n_features = latents.x.shape[1]
    stats = empty_statistics(n_classes, n_components, n_scales, n_features, n_levels)
    # Rows wait in a buffer for each scatter matrix, so that BLAS can add many at once.
    waiting, n_waiting = np.empty((n_scales, 64, n_features)), np.zeros(n_scales, np.int64)
    for i in range(len(weight)):
        c, share = latents.component[i], weight[i] * latents.scale[i]
        b, root = c % n_scales, math.sqrt(share)
        stats.counts[latents.label[i], c] += weight[i]
        stats.mass[c] += share
        count_levels(stats.levels, c, latents.positions, i, weight[i])
        for j in range(n_features):
            stats.total[c, j] += share * latents.x[i, j]
            waiting[b, n_waiting[b], j] = root * latents.x[i, j]
        n_waiting[b] += 1
        if n_waiting[b] == waiting.shape[1]:
            add_matrix(stats.scatter[b], 1.0, gram(waiting[b]))
            n_waiting[b] = 0
    for b in range(n_scales):
        if n_waiting[b]:
            add_matrix(stats.scatter[b], 1.0, gram(waiting[b][: n_waiting[b]]))
    return stats
