"""How much each column matters to a Gaussian process, by a stand-in whose marginal likelihood is exact.

    target[:, class] ~ Normal(0, a linear + b additive(relevance) + c matern(relevance) + noise / weight)
    log relevance[column] ~ Normal(their mean, spread)

The targets are the rows' class indicators, less what was already expected of them. The mode is found once,
and then held fixed.
"""

import numpy as np
from scipy import optimize
from scipy.linalg.lapack import dpotrf, dpotri

from latentzoo.arrays import Floats
from latentzoo.numerics.regression.bases import ORDERS, Ranks
from latentzoo.parallel import checkpoint

_ITERATIONS, _LEVEL = 100, 0.3  # the last is the steepest slope, in nats, that counts as a mode
_SPREAD = 0.5  # the labels are used again in the fit, so a wider prior would make it overconfident
_SHARED = 0.7  # how far a column's additive relevance follows its radial one


def learn_relevance(x: Floats, target: Floats, weight: Floats, ranks: Ranks) -> tuple[Floats, Floats]:
    """Each column's relevance to the additive part, and to the radial part, for complete, distinct rows."""
    n_columns = x.shape[1]
    target = target - np.average(target, axis=0, weights=weight)
    sizes, axes = np.linalg.svd(target, full_matrices=False)[1::-1]
    target, n_targets = axes * sizes / (np.sqrt(np.mean(sizes**2) / len(x)) + 1e-12), target.shape[1] - 1
    target *= np.sqrt(n_targets / target.shape[1])
    evened, waves, linear = ranks.evened(x), ranks.waves(x), x / np.sqrt(n_columns)
    waves = (waves - waves.mean(axis=0)).reshape(len(x), -1) / np.sqrt(n_columns)
    owner = np.repeat(ranks.columns, len(ORDERS))
    # The parts' sizes and the noise; the radial part's reach; and each column's own and shared relevance.
    centre = np.r_[np.log([0.1, 0.1, 0.5, 0.3, 1.3 / np.sqrt(n_columns)]), np.zeros(2 * n_columns)]
    sd = np.r_[np.full(4, 2.0), 1.0, np.full(2 * n_columns, _SPREAD)]
    # All the rows bear on the first five, so those take shorter steps.
    step = np.r_[np.full(4, 0.3), 0.6, np.ones(2 * n_columns)]
    ones, (likeness, decay, work, slope) = np.ones(len(x)), np.empty((4, len(x), len(x)))

    def read(white: Floats) -> tuple[Floats, Floats, Floats]:
        logs = centre + sd * white
        own, shared = logs[5:].reshape(2, -1)
        return np.exp(logs[:4]), np.exp(own + _SHARED * shared), np.exp(logs[4] + shared)

    def objective(steps: Floats) -> tuple[float, Floats]:
        checkpoint()
        white = step * steps
        (a, b, c, noise), additive, radial = read(white)
        stretched, bent = evened * radial, waves * additive[owner]
        lengths = (stretched**2).sum(axis=1, keepdims=True)
        # Matrices of this size cost more to allocate than to fill, so four are used over and over.
        np.matmul(np.c_[stretched, lengths, ones], np.c_[-2 * stretched, ones, lengths].T, out=likeness)
        distance = np.sqrt(np.abs(likeness, out=likeness), out=likeness)
        np.exp(np.negative(distance, out=decay), out=decay)
        np.multiply(np.multiply(distance, distance, out=work), decay, out=work)
        np.multiply(np.add(distance, 1, out=likeness), decay, out=decay)
        np.add(decay, np.divide(work, 3, out=work), out=likeness)
        np.matmul(np.c_[a / c * linear, b / c * bent], np.c_[linear, bent].T, out=work)
        np.multiply(np.add(work, likeness, out=work), c, out=work)
        work.flat[:: len(x) + 1] += (noise + 1e-3) / weight
        root = dpotrf(work.T, overwrite_a=True)[0]
        log_volume, half = np.log(root.diagonal()).sum(), dpotri(root, overwrite_c=True)[0]
        np.add(half, half.T, out=slope)
        slope.flat[:: len(x) + 1] /= 2  # it holds the inverse of the covariance
        pull = slope @ target
        value = np.vdot(pull, target) / 2 + n_targets * log_volume
        np.subtract(slope, np.matmul(pull / n_targets, pull.T, out=work), out=slope)
        np.multiply(slope, n_targets / 2, out=slope)  # and now the value's derivative in the covariance
        by_wave = b * np.vecdot((slope @ bent).T, bent.T)
        by_additive, by_pair = 2 * np.bincount(owner, by_wave, n_columns), np.multiply(slope, decay, out=work)
        along = np.vecdot((by_pair @ stretched).T, stretched.T)
        by_radial = 2 / 3 * c * (along - by_pair.sum(axis=1) @ stretched**2)
        by_size = [a * np.vdot(slope @ linear, linear), by_wave.sum(), c * np.vdot(slope, likeness)]
        gradient = np.r_[
            by_size, noise * slope.diagonal() @ (1 / weight), by_radial.sum(), by_additive,
            by_radial + _SHARED * by_additive,
        ]  # fmt: skip
        return float(value + white @ white / 2), step * (sd * gradient + white)

    # From a long reach, a local pattern looks like noise, and the slope towards it is all but level.
    local = np.where(np.arange(len(sd)) == 4, 2 / step, 0)
    found = optimize.minimize(
        objective, min(0 * local, local, key=lambda start: objective(start)[0]), jac=True, method="L-BFGS-B",
        bounds=optimize.Bounds(-4 / step, 4 / step),
        options={"maxiter": _ITERATIONS, "gtol": _LEVEL, "maxcor": 30},
    )  # fmt: skip
    # Rounded, so that the last digits of the table cannot show in the result.
    return read((step * found.x).round(2))[1:]
