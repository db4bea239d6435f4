"""The No-U-Turn sampler, run by nutpie on a model's PyMC graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np

from latentzoo.errors import InputError
from latentzoo.inference.protocol import Parameters, Posterior, Variable


@contextmanager
def graph_settings() -> Iterator[None]:
    """Skip a PyTensor rewrite that fails without logging its traceback, as one does on batched Wisharts."""
    import pytensor

    with pytensor.config.change_flags(on_opt_error="ignore"):
        yield


def compile_graph(graph: Any, start: Parameters) -> Any:
    """Compile a PyMC model for nutpie. Each chain starts from its own jitter around `start`."""
    import nutpie

    free = {variable.name for variable in graph.free_RVs}
    with graph_settings():
        return nutpie.compile_pymc_model(
            graph, initial_points={name: value for name, value in start.items() if name in free}
        )


def sample_nuts(
    compiled_graph: Any,
    variables: dict[str, Variable],
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
    tune: int,
    n_jobs: int | None = 1,
    progressbar: bool = False,
) -> Posterior:
    """Sample a graph from `compile_graph`."""
    import nutpie

    trace = nutpie.sample(
        compiled_graph,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=min(chains, joblib.effective_n_jobs(n_jobs)),
        seed=int(rng.integers(1, 2**31)),
        target_accept=0.9,
        progress_bar=progressbar,
        save_warmup=False,
    )
    if trace["posterior"].sizes["draw"] < draws or trace["posterior"].sizes["chain"] < chains:
        raise KeyboardInterrupt  # nutpie catches Ctrl-C, and returns what it has
    return read_trace(trace, variables)


def read_trace(trace: Any, variables: dict[str, Variable]) -> Posterior:
    """The named variables of a PyMC trace."""
    if "posterior" not in getattr(trace, "children", ()):
        raise InputError("The draws must be a DataTree with a posterior group, as pm.sample returns.")
    group = trace["posterior"]
    draws = {}
    for name, variable in variables.items():
        if name not in group:
            raise InputError(f"The draws lack {name!r}. Keep that name, as a pm.Deterministic if need be.")
        values = group[name]
        known = set(values.dims) == {"chain", "draw", *variable.dims}
        array = values.transpose("chain", "draw", *(variable.dims if known else (...,))).to_numpy()
        draws[name] = np.ascontiguousarray(array.reshape(-1, *array.shape[2:]), dtype=np.float64)
    stats = trace["sample_stats"] if "sample_stats" in trace.children else {}
    kept = {name: stats[name].to_numpy() for name in ("diverging", "energy", "n_steps") if name in stats}
    return Posterior(draws, group.sizes["chain"], kept)
