"""The engines by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentzoo.inference import nuts
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.em import fit_em, passes_for
from latentzoo.inference.graphs import build_graph, graph_settings
from latentzoo.inference.protocol import (
    HasEM,
    HasGibbs,
    HasPrior,
    OwnPriors,
    Parameters,
    Posterior,
    Start,
    Table,
    as_draws,
)
from latentzoo.inference.results import change_units, standardise
from latentzoo.inference.schedule import Schedule
from latentzoo.inference.settings import Settings
from latentzoo.memory import require_memory
from latentzoo.parallel import progress


@dataclass(frozen=True, eq=False)
class Job:
    """One model to be fitted to one table.

    Attributes:
        model: It meets the protocol that the engine needs.
        table: The rows, with the user's units and names.
        settings: The estimator's.
        rng: The fit's one stream.
        start: Where each EM run begins, if not at the model's `initial`.
        merit: What ranks EM's restarts, if not the objective.
        priors: The user's own.
        judge: Gives the verdict on some draws, for an engine that can do more if it is poor.
    """

    model: Any
    table: Table
    settings: Settings
    rng: np.random.Generator
    start: Start | None = None
    merit: Callable[[Parameters], float] | None = None
    priors: OwnPriors | None = None
    judge: Callable[[Posterior], Diagnosis] | None = None


class Engine(NamedTuple):
    """One way to fit.

    Attributes:
        title: Its name in a sentence.
        run: Gives the draws, or a point as one draw.
        needs: The protocol that a model must meet.
    """

    title: str
    run: Callable[[Job], Posterior]
    needs: type = object


def run_em(job: Job) -> Posterior:
    """The best of several climbs."""
    settings = job.settings
    with progress("EM", settings.n_init, settings.progressbar) as bar:
        return fit_em(
            job.model, job.table.data, job.rng, n_init=settings.n_init, max_iter=settings.max_iter,
            tol=settings.tol, n_jobs=settings.n_jobs, start=job.start, merit=job.merit, bar=bar,
        )  # fmt: skip


def _search(job: Job, stream: np.random.Generator) -> Parameters:
    """A chain's start. Each searches on its own, so chains agree only if they found one mode unaided."""
    settings, rows = job.settings, job.table.data.sample
    # Under a probit link, the warm-up's sweeps get there at a fraction of EM's cost.
    most = passes_for(job.model, 3 if rows.layout.has_probit and settings.tune else 25)
    return fit_em(
        job.model, rows, stream, n_init=settings.n_init, max_iter=min(settings.max_iter, most),
        tol=max(settings.tol, 1e-3), start=job.start,
    ).at(0)  # fmt: skip


def require_room(job: Job) -> None:
    numbers = sum(np.prod(variable.shape(job.table.coords)) for variable in job.model.variables.values())
    n_draws = job.settings.chains * job.settings.draws
    require_memory(
        20.0 * numbers * n_draws,
        f"Keeping {n_draws:,} draws of {int(numbers):,} parameters",
        'Lower draws or chains, or use inference="em".',
    )


def _run_gibbs(job: Job) -> Posterior:
    require_room(job)
    data = job.table.data
    plain = job.start or partial(job.model.initial, data)
    return Schedule(job.model, data, job.settings, job.rng, partial(_search, job), plain, job.judge).run()


def _run_nuts(job: Job) -> Posterior:
    """On the standardised scale, unless the user's priors speak of the table's own units."""
    require_room(job)
    model, settings, variables = job.model, job.settings, job.model.variables
    table = job.table if job.priors else Table.standardised(job.table.data, job.table.coords)
    table = replace(table, fast=True)
    graph, _ = build_graph(model, table, job.priors)
    start: Parameters = {}
    if isinstance(model, HasEM):
        found = change_units(as_draws(_search(job, job.rng)), variables, table.location, table.scale)
        start = {name: values[0] for name, values in found.items()}
    steady = tuple(name for name, variable in variables.items() if variable.power and job.priors)
    posterior = nuts.sample_nuts(
        nuts.compile_graph(graph, start, steady), variables, job.rng, chains=settings.chains,
        draws=settings.draws, tune=settings.tune, n_jobs=settings.n_jobs,
        progressbar=bool(settings.progressbar),
    )  # fmt: skip
    stated = graph.own_variables if isinstance(model, HasPrior) else [rv.name for rv in graph.unobserved_RVs]
    with graph_settings():
        words = {name: graph.in_words(name) for name in stated}
    draws = standardise(posterior.draws, variables, table.location, table.scale)
    return replace(posterior, draws=draws, replaced=list(job.priors or ()), stated_priors=words)


ENGINES: Mapping[str, Engine] = {
    "gibbs": Engine("Gibbs sampling", _run_gibbs, HasGibbs),
    "em": Engine("EM", run_em, HasEM),
    "nuts": Engine("NUTS", _run_nuts),
}
