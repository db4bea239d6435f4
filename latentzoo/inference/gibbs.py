"""Running a model's Gibbs sampler: chains side by side, each with its own stream and its own start."""

from collections.abc import Callable

import numpy as np

from latentzoo.inference.diagnostics import ESS_LIMIT, R_HAT_LIMIT, Diagnosis
from latentzoo.inference.protocol import HasGibbs, Parameters, Posterior
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.rows import Data


def sample_gibbs(
    model: HasGibbs,
    data: Data,
    rng: np.random.Generator,
    start: Callable[[np.random.Generator], Parameters] | Posterior,
    *,
    chains: int,
    draws: int,
    tune: int,
    thin: int,
    n_jobs: int | None = 1,
    bar: Progress | None = None,
) -> Posterior:
    """Keep `draws` states of each chain, `thin` sweeps apart, after `tune * thin` sweeps of warm-up.

    `start` finds a chain's starting point, or is an earlier run whose chains are to go on.
    """
    bar, streams = bar or Progress(), rng.spawn(chains)
    ends = (
        [start.at((c + 1) * start.size // chains - 1) for c in range(chains)]
        if isinstance(start, Posterior)
        else []
    )
    find = None if isinstance(start, Posterior) else start

    def run(number: int) -> Parameters:
        stream = streams[number]
        chain = model.chain(data, ends[number] if find is None else find(stream), stream)
        kept = {name: np.empty((draws, *np.shape(value))) for name, value in chain.parameters().items()}
        for draw in range(-tune, draws):
            chain.advance(thin)
            if draw >= 0:
                for name, value in chain.parameters().items():
                    kept[name][draw] = value
            bar.advance()
        return kept

    results = parallel_map(run, range(chains), n_jobs)
    joined = {name: np.concatenate([result.pop(name) for result in results]) for name in list(results[0])}
    for name, values in joined.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(f"The sampler produced a value of {name} that is not finite.")
    return Posterior(joined, chains, thin=thin)


def longer_thin(diagnosis: Diagnosis, thin: int, most: int) -> int | None:
    """The thinning for another run of chains that have not converged, or None if `most` would not do."""
    # R-hat squared, less one, falls in proportion to the length of chains that mix at all.
    r_hat = max(diagnosis.r_hat, diagnosis.log_density_r_hat)
    needed = max((r_hat**2 - 1) / (R_HAT_LIMIT**2 - 1), ESS_LIMIT / diagnosis.ess / 10)
    if diagnosis.converged or not np.isfinite(needed) or max(2, needed / 2) * thin > most:
        return None
    return int(min(most, thin * max(3, 2 * needed)))
