"""The No-U-Turn sampler, run by nutpie on a model's PyMC graph; and reading any PyMC trace."""

from typing import Any

import joblib
import numpy as np

from latentzoo.errors import InputError
from latentzoo.inference.graphs import graph_settings
from latentzoo.inference.protocol import Parameters, Posterior, Variable


def compile_graph(graph: Any, start: Parameters, steady: tuple[str, ...] = ()) -> Any:
    """Compile a PyMC model for nutpie. Each chain starts from its own jitter around `start`.

    The variables named in `steady` get none: a jitter of 1 may be vast in their units.
    """
    import nutpie

    start = {rv.name: start[rv.name] for rv in graph.free_RVs if rv.name in start}
    with graph_settings():
        for name in start.keys() & set(getattr(graph, "own_variables", ())):
            if not _allows(graph, name, start):
                del start[name]
        jittered = {rv for rv in graph.free_RVs if rv.name not in steady}
        return nutpie.compile_pymc_model(graph, initial_points=start, jitter_rvs=jittered)


def _allows(graph: Any, name: str, start: Parameters) -> bool:
    """Whether the start, which was found under the model's own prior, is within the user's support."""
    import pymc as pm

    density = pm.logp(graph[name], start[name])
    try:
        return bool(np.isfinite(pm.draw(density, random_seed=0, mode="FAST_COMPILE")).all())
    except NotImplementedError:  # a level above it is improper
        return True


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
    """The named variables of a PyMC trace, and beside them any that were added."""
    if "posterior" not in getattr(trace, "children", ()):
        raise InputError("The draws must be a DataTree with a posterior group, as pm.sample returns.")
    group = trace["posterior"].to_dataset()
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
    # A fit keeps nothing of the training rows, and PyMC ends a transformed variable's name in "__".
    added = [
        name
        for name, values in group.items()
        if name not in variables
        and not name.endswith(("__", "_unobserved"))
        and {"obs", "labelled_obs", "fitted_obs", "completed_obs"}.isdisjoint(values.dims)
    ]
    extra = group[added].drop_vars(["chain", "draw"], errors="ignore").drop_attrs().load() if added else None
    return Posterior(draws, group.sizes["chain"], kept, added=extra)
