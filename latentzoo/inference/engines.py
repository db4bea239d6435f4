"""The engines by name, and the settings that they share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from latentzoo.arguments import check_count, check_n_jobs, check_positive, is_auto
from latentzoo.inference import nuts
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.em import fit_em
from latentzoo.inference.gibbs import longer_thin, sample_gibbs
from latentzoo.inference.graphs import OwnPriors, Table, build_graph, graph_settings
from latentzoo.inference.protocol import HasEM, HasGibbs, HasPrior, Parameters, Posterior, as_draws
from latentzoo.inference.results import change_units, standardise
from latentzoo.memory import require_memory
from latentzoo.parallel import progress

type Start = Callable[[np.random.Generator], Parameters]


@dataclass(frozen=True)
class Settings:
    """How long the engines run, and on how many threads. `LatentClassifier` describes each field."""

    n_init: int = 1
    max_iter: int = 1000
    tol: float = 1e-6
    chains: int = 4
    draws: int = 500
    tune: int = 500
    thin: int | str = "auto"
    n_jobs: int | None = -1
    progressbar: bool | None = None

    def __post_init__(self) -> None:
        for name in ("n_init", "max_iter", "chains", "draws"):
            check_count(name, getattr(self, name))
        check_count("tune", self.tune, 0)
        check_count("thin", self.thin, auto=True)
        check_positive("tol", self.tol, zero=True)
        check_n_jobs(self.n_jobs)

    @staticmethod
    def of(estimator: Any) -> "Settings":
        """Those that the estimator has as arguments, checked."""
        names = [field.name for field in fields(Settings) if hasattr(estimator, field.name)]
        return Settings(**{name: getattr(estimator, name) for name in names})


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
    """

    model: Any
    table: Table
    settings: Settings
    rng: np.random.Generator
    start: Start | None = None
    merit: Callable[[Parameters], float] | None = None
    priors: OwnPriors | None = None


class Engine(NamedTuple):
    """One way to fit.

    Attributes:
        title: Its name in a sentence.
        run: Gives the draws, or a point as one draw.
        needs: The protocol that a model must meet.
        run_longer: Gives more draws in place of some that were judged, or None if that would not help.
    """

    title: str
    run: Callable[[Job], Posterior]
    needs: type = object
    run_longer: Callable[[Job, Posterior, Diagnosis], Posterior | None] | None = None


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
    most = 3 if rows.layout.has_probit and settings.tune else 25
    return fit_em(
        job.model, rows, stream, n_init=settings.n_init, max_iter=min(settings.max_iter, most),
        tol=max(settings.tol, 1e-3), start=job.start,
    ).at(0)  # fmt: skip


def _require_room(job: Job) -> None:
    numbers = sum(np.prod(variable.shape(job.table.coords)) for variable in job.model.variables.values())
    n_draws = job.settings.chains * job.settings.draws
    require_memory(
        20.0 * numbers * n_draws,
        f"Keeping {n_draws:,} draws of {int(numbers):,} parameters",
        'Lower draws or chains, or use inference="em".',
    )


def _run_gibbs(job: Job) -> Posterior:
    _require_room(job)
    thin = job.settings.thin
    thin = job.model.sweeps_per_draw(job.table.data)[0] if is_auto(thin) else int(thin)
    return _sample(job, "Sampling", lambda stream: _search(job, stream), job.settings.tune, thin)


def _run_gibbs_longer(job: Job, earlier: Posterior, diagnosis: Diagnosis) -> Posterior | None:
    if not is_auto(job.settings.thin) or earlier.thin is None:
        return None
    thin = longer_thin(diagnosis, earlier.thin, job.model.sweeps_per_draw(job.table.data)[1])
    # Chains that go on have had the whole earlier run as their warm-up.
    return None if thin is None else _sample(job, "Sampling longer", earlier, 0, thin)


def _sample(job: Job, title: str, start: Start | Posterior, tune: int, thin: int) -> Posterior:
    settings = job.settings
    with progress(title, settings.chains * (tune + settings.draws), settings.progressbar) as bar:
        return sample_gibbs(
            job.model, job.table.data, job.rng, start, chains=settings.chains, draws=settings.draws,
            tune=tune, thin=thin, n_jobs=settings.n_jobs, bar=bar,
        )  # fmt: skip


def _run_nuts(job: Job) -> Posterior:
    """On the standardised scale, unless the user's priors speak of the table's own units."""
    _require_room(job)
    model, settings, variables = job.model, job.settings, job.model.variables
    table = replace(
        job.table if job.priors else Table.standardised(job.table.data, job.table.coords), fast=True
    )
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
    "gibbs": Engine("Gibbs sampling", _run_gibbs, HasGibbs, _run_gibbs_longer),
    "em": Engine("EM", run_em, HasEM),
    "nuts": Engine("NUTS", _run_nuts),
}
