"""Running a model's Gibbs sampler: chains side by side, each with its own stream and its own start."""

from collections.abc import Callable

import numpy as np

from latentzoo.inference.protocol import Model, Parameters, Posterior
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.rows import Data


def sample_gibbs(
    model: Model,
    data: Data,
    rng: np.random.Generator,
    start: Callable[[np.random.Generator], Parameters],
    *,
    chains: int,
    draws: int,
    tune: int,
    thin: int,
    n_jobs: int | None = 1,
    bar: Progress | None = None,
) -> Posterior:
    """Keep `draws` states of each chain, `thin` sweeps apart, after `tune * thin` sweeps of warm-up."""
    bar = bar or Progress()

    def run(stream: np.random.Generator) -> Parameters:
        chain = model.chain(data, start(stream), stream)
        kept = {name: np.empty((draws, *np.shape(value))) for name, value in chain.parameters().items()}
        for draw in range(-tune, draws):
            chain.advance(thin)
            if draw >= 0:
                for name, value in chain.parameters().items():
                    kept[name][draw] = value
            bar.advance()
        return kept

    results = parallel_map(run, rng.spawn(chains), n_jobs)
    joined = {name: np.concatenate([result.pop(name) for result in results]) for name in list(results[0])}
    for name, values in joined.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(f"The sampler produced a value of {name} that is not finite.")
    return Posterior(joined, chains)
