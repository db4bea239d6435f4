"""Time the calibrators, and compare Fisher scoring with the latent-variable EM for Dirichlet calibration.

    ./run python benchmarks/calibration_speed.py [loglinear] [dirichlet] [coupling] [em]

Times are CPU seconds on one thread. Memory is the process's peak so far, so run one part at a time for it.
"""

import resource
import sys
import time

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import beta

import latentzoo as lz
from latentzoo.models.dirichlet import class_support
from latentzoo.numerics.calibration.codes import squash
from latentzoo.numerics.calibration.dirichlet_density import log_strength, moment_estimates, pack, unpack
from latentzoo.tables.rows import Rows


def simulate(n_rows, n_classes):
    """Centred logits that are too confident and biased by class, and the labels."""
    rng = np.random.default_rng(0)
    logits = 2.5 * rng.standard_normal((n_rows, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = 2 * logits + rng.standard_normal(n_classes)
    return scores - scores.mean(axis=1, keepdims=True), y


def timed(calibrator, scores, y):
    calibrator.set_params(n_jobs=1, random_state=0)
    type(calibrator)(inference="em").fit(scores[:100], y[:100]).predict(scores[:1])  # imports and compiles
    start = time.process_time()
    calibrator.fit(scores, y)
    fitted = time.process_time()
    calibrator.predict_proba(scores[:100])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{type(calibrator).__name__} {calibrator.inference} {scores.shape}: fit {fitted - start:.2f} s, "
        f"100 predictions {time.process_time() - fitted:.3f} s, peak {peak:.2f} GB. {calibrator.diagnose()}"
    )


def loglinear():
    scores, y = simulate(5000, 10)
    for inference in ("em", "gibbs"):
        timed(lz.LogLinearCalibrator(inference=inference), softmax(scores, axis=1), y)


def dirichlet():
    for inference in ("em", "gibbs"):
        timed(lz.DirichletCalibrator(inference=inference), *simulate(600, 3))


def coupling():
    for inference in ("em", "gibbs"):
        timed(lz.CouplingCalibrator(inference=inference), *simulate(600, 3))


def em(iterations=20):
    """With `T_i ~ Exponential(sum_k S_ik)` as a latent variable, the M step splits by class."""
    scores, y = simulate(600, 3)
    fitted = lz.DirichletCalibrator(inference="em", prior="flat").fit(scores, y)
    print(f"Fisher scoring: log likelihood {fitted.history_[-1]:.2f} after {fitted.n_iter_} iterations")
    support = class_support(squash(scores, np.abs(scores).max(axis=0)), fitted.code_.to_numpy())
    rows = Rows(support, y, np.ones(len(y)), 3)
    point, step = pack(moment_estimates(rows)).reshape(3, 3), fitted.fit_.model.em_step(rows, 1)

    def cost(own, k, waiting):
        logits = log_strength(support[:, k], *np.exp(own))
        density = beta.logpdf(support[:, k], *np.exp(own[:2])).sum()
        return waiting @ np.exp(logits) - logits[y == k].sum() - density

    for _ in range(iterations):
        waiting = 1 / np.exp(log_strength(support, *np.exp(point.T))).sum(axis=1)
        point = np.array([minimize(cost, point[k], (k, waiting), method="Nelder-Mead").x for k in range(3)])
    print(f"Latent-variable EM: {step(unpack(point), False)[0]:.2f} after {iterations} iterations")


PARTS = {part.__name__: part for part in (loglinear, dirichlet, coupling, em)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
