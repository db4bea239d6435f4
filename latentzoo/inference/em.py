"""Expectation maximisation: one loop for every model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latentzoo.errors import SingularFitError
from latentzoo.inference.protocol import EMStep, HasEM, Parameters, Posterior, as_draws
from latentzoo.parallel import Progress, checkpoint, parallel_map
from latentzoo.tables.rows import Data, Rows

_LEARNING_ITERATIONS = 60


def fit_em(
    model: HasEM,
    data: Data,
    rng: np.random.Generator,
    *,
    n_init: int,
    max_iter: int,
    tol: float,
    n_jobs: int | None = 1,
    start: Callable[[np.random.Generator], Parameters] | None = None,
    merit: Callable[[Parameters], float] | None = None,
    bar: Progress | None = None,
) -> Posterior:
    """The best of `n_init` runs: by `merit` if one is given, and then by the objective.

    A run stops when the objective gains less than `tol` per row, or after `max_iter` passes in all.
    """
    step = model.em_step(data, n_jobs)
    limit = min(max_iter // 2, _LEARNING_ITERATIONS) if _learns(model) else 0
    tolerance = tol * data.total_weight

    def run(stream: np.random.Generator) -> Posterior | SingularFitError:
        try:
            parameters = model.initial(data, stream) if start is None else start(stream)
            parameters, n_passes = _learn(step, parameters, limit, tolerance)
            fit = _climb(step, parameters, max_iter - n_passes, tolerance)
            return replace(fit, learning_passes=n_passes)
        except SingularFitError as failure:
            return failure
        finally:
            if bar is not None:
                bar.advance()

    # Partitions already fill a cluster. Restarts that waited on its workers would leave none to run them.
    results = parallel_map(run, rng.spawn(n_init), n_jobs if isinstance(data, Rows) else 1)
    fits = [result for result in results if isinstance(result, Posterior)]
    if not fits:
        raise next(result for result in results if isinstance(result, SingularFitError))
    # Rounded, so that restarts that reach one optimum are not ranked by their last digits.
    return max(fits, key=lambda fit: (merit(fit.at(0)) if merit else 0.0, round(fit.history[-1], 6)))


def passes_for(model: HasEM, iterations: int) -> int:
    """The `max_iter` that allows so many iterations after as many that set any hyperparameters."""
    return iterations * (1 + _learns(model))


def _learns(model: HasEM) -> bool:
    return any(variable.is_hyperparameter for variable in model.variables.values())


def _learn(step: EMStep, parameters: Parameters, limit: int, tolerance: float) -> tuple[Parameters, int]:
    """Settle the hyperparameters. The objective changes with them, so these passes are only counted."""
    objectives = [-np.inf]
    while len(objectives) <= limit:
        checkpoint()
        objective, parameters = step(parameters, True)
        objectives.append(objective)
        if abs(objectives[-1] - objectives[-2]) < tolerance:
            break
    return parameters, len(objectives) - 1


def _climb(step: EMStep, parameters: Parameters, max_iter: int, tolerance: float) -> Posterior:
    history: list[float] = []
    while True:
        checkpoint()
        objective, following = step(parameters, False)
        if not np.isfinite(objective):
            raise SingularFitError
        history.append(objective)
        settled = len(history) > 1 and abs(history[-1] - history[-2]) < tolerance
        if settled or len(history) >= max_iter:
            return Posterior(as_draws(parameters), 1, history=np.array(history), stopped_early=not settled)
        parameters = following
