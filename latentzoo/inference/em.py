"""Expectation maximisation: one loop for every model."""

from collections.abc import Callable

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

    A run stops when the objective gains less than `tol` per row.
    """
    step = model.em_step(data, n_jobs)
    learns = any(variable.is_hyperparameter for variable in model.variables.values())

    def run(stream: np.random.Generator) -> Posterior | SingularFitError:
        try:
            parameters = model.initial(data, stream) if start is None else start(stream)
            if learns:
                parameters = _learn(step, parameters, max_iter, tol * data.total_weight)
            return _climb(step, parameters, max_iter, tol * data.total_weight)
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


def _learn(step: EMStep, parameters: Parameters, max_iter: int, tolerance: float) -> Parameters:
    """Settle the hyperparameters. The objective changes with them, so these steps are not in the history."""
    previous = -np.inf
    for _ in range(min(max_iter, _LEARNING_ITERATIONS)):
        checkpoint()
        objective, parameters = step(parameters, True)
        if abs(objective - previous) < tolerance:
            break
        previous = objective
    return parameters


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
