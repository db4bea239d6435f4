"""Running a model's Gibbs sampler: chains side by side, each with its own stream and its own start."""

import numpy as np

from latentzoo.inference.protocol import HasGibbs, Parameters, Posterior, Start
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.rows import Data, Rows

_WARM_UP_STEP = 10  # draws at a time: a chain skips some work for those that are not kept


def sample_gibbs(
    model: HasGibbs,
    data: Data,
    rng: np.random.Generator,
    start: Start | Posterior,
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

    def first_point(number: int) -> Parameters:
        if isinstance(start, Posterior):
            return start.at((number + 1) * start.size // chains - 1)
        return start(streams[number])

    def run(number: int) -> Parameters:
        chain = model.chain(data, first_point(number), streams[number])
        kept = {name: np.empty((draws, *np.shape(value))) for name, value in chain.parameters().items()}
        for done in range(0, tune, _WARM_UP_STEP):
            step = min(_WARM_UP_STEP, tune - done)
            chain.advance(step * thin)
            bar.advance(step)
        for draw in range(draws):
            chain.advance(thin)
            for name, value in chain.parameters().items():
                kept[name][draw] = value
            bar.advance()
        return kept

    # Partitions already fill a cluster. Chains that waited on its workers would leave none to run them.
    results = parallel_map(run, range(chains), n_jobs if isinstance(data, Rows) else 1)
    joined = {name: np.empty((chains * draws, *values.shape[1:])) for name, values in results[0].items()}
    for first in range(0, chains * draws, draws):  # each chain is let go once it is copied
        for name, values in results.pop(0).items():
            joined[name][first : first + draws] = values
    for name, values in joined.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(f"The sampler produced a value of {name} that is not finite.")
    return Posterior(joined, chains, thin=thin)


def deal_runs(earlier: Posterior | None, new: Posterior, chains: int, draws: int) -> Posterior:
    """The earlier runs and the chains of `new` as runs too, shared equally among `chains` chains of `draws`.

    Each run keeps draws spread evenly over its length. `sample_stats["run"]` says whose each one is.
    """
    parts = [new] if earlier is None else [earlier, new]
    sizes = np.concatenate([np.bincount(part.runs) for part in parts])
    edges = np.arange(len(sizes) // chains + 1) * draws // (len(sizes) // chains)
    kept = np.tile(np.diff(edges), chains)
    ends = zip(sizes.cumsum(), sizes, kept, strict=True)
    chosen = np.concatenate([end - 1 - np.arange(n)[::-1] * size // n for end, size, n in ends])
    joined = {name: np.concatenate([part.draws[name] for part in parts])[chosen] for name in new.draws}
    return Posterior(joined, chains, {"run": np.repeat(np.arange(len(kept)), kept)}, thin=new.thin)
