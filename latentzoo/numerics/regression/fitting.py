"""From the regression's named variables to its density's point and back, and the engine that samples it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.arrays import Floats
from latentzoo.inference.engines import Job, require_room
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Posterior
from latentzoo.inference.smooth import State, newton_step
from latentzoo.inference.transport import Grouped, TransportSampler
from latentzoo.memory import require_memory
from latentzoo.numerics.regression.density import SoftmaxDensity, SummedDensity, contrasts, pool_weights
from latentzoo.parallel import progress
from latentzoo.tables.rows import Data, Rows

_MOST_THIN, _NEARLY = 6, 2.0
_MOST_WORK = 6e10  # of a run that nobody asked for: about two minutes on one core


class Problem:
    """A regression model on its training rows."""

    def __init__(self, model: Any, data: Data) -> None:
        rows = (data if isinstance(data, Rows) else data.sample).labelled()
        self.model, self.contrasts, bases = (
            model,
            contrasts(rows.n_classes),
            _bases(model, rows.take(slice(1))),
        )
        self.edges = np.cumsum([0, *(basis.shape[1] for basis in bases.values())])
        self.n_rows = len(rows) if isinstance(data, Rows) else data.total_weight
        free, n_members = rows.n_classes - 1, len(model.members)
        size = int(self.edges[-1] + 1) * free
        require_memory(
            48.0 * size**2 + 24.0 * len(rows) * self.edges[-1],
            f"A regression with {size:,} coefficients",
            "Use fewer features, levels or classes, or lower n_basis if the model has it.",
        )
        sizes = [*[n_members] * bool(n_members), *np.diff(self.edges) * free]
        owner = np.r_[np.repeat(np.arange(len(sizes)), sizes), np.full(free, -1)]  # the intercept comes last
        self.is_flat = isinstance(model.prior, str)
        scaled = slice(0 if self.is_flat else None)
        prior = {
            "membership": 1.0 * (owner == np.arange(len(sizes))[scaled, None]),
            "widths": np.array([each.alpha / each.rate for each in model.scale_priors.values()])[scaled],
            "shapes": np.array([each.alpha for each in model.scale_priors.values()])[scaled],
            "fixed_precision": (owner < 0) * getattr(model.prior, "intercept_sd", np.inf) ** -2.0,
        }
        self.density: Grouped = (
            _density(model, prior, rows)
            if isinstance(data, Rows)
            else SummedDensity(data, partial(_density, model, prior), **prior)
        )

    def pack(self, parameters: Parameters) -> State:
        scales = {part: float(parameters[f"{part}_scale"]) for part in self.model.scale_priors}
        tables = {part: self.model.coefficients(parameters, part) for part in self.model.dims}
        if self.model.span is not None:
            tables["slope"] = self.model.span.T @ tables["slope"]
        point = (2 * np.vstack([*tables.values(), parameters["intercept"]]) @ self.contrasts).ravel()
        if self.model.members:
            point = np.r_[scales["weights"] * parameters["weights_z"], point]
        return State(point) if self.is_flat else State(point, np.array(list(scales.values())))

    def unpack(self, points: Floats, scales: Floats, rng: np.random.Generator | None = None) -> Parameters:
        """The named variables of each point. With `rng` they are draws, and otherwise modes."""
        model, n_members = self.model, len(self.model.members)
        if self.is_flat:  # any scale will do
            scales = np.ones((len(points), len(model.scale_priors)))
        table = points[:, n_members:].reshape(len(points), self.edges[-1] + 1, -1) @ self.contrasts.T
        draws = {f"{part}_scale": scale for part, scale in zip(model.scale_priors, scales.T, strict=True)}
        for part, own in zip(model.dims, np.split(table, self.edges[1:], axis=1), strict=False):
            draws[f"{part}_z"] = own / draws[f"{part}_scale"][:, None, None]
            if part == "slope" and model.span is not None:
                draws["slope_z"] = self._in_every_direction(draws["slope_z"], rng)
            if part not in model.smooth:
                draws[part] = model.coefficients(draws, part)
        if n_members:
            draws["weights_z"] = points[:, :n_members] / draws["weights_scale"][:, None]
            draws["weights"] = model.trust * pool_weights(points[:, :n_members])[0]
        return draws | {"intercept": table[:, -1].copy()}

    def at(self, state: State, rng: np.random.Generator | None = None) -> Parameters:
        return Posterior(self.unpack(state.point[None], state.scales[None], rng), 1).at(0)

    def _in_every_direction(self, spanned: Floats, rng: np.random.Generator | None) -> Floats:
        """A new row lies mostly outside the span. Without the prior's doubt there, it would look settled."""
        span: Floats = self.model.span
        if rng is None:
            return span @ spanned
        free = rng.standard_normal((len(spanned), len(span), self.contrasts.shape[1])) @ self.contrasts.T
        return np.asarray(free + span @ (spanned - span.T @ free))


def _bases(model: Any, rows: Rows) -> dict[str, Floats]:
    bases: dict[str, Floats] = model.bases(rows)
    return bases if model.span is None else bases | {"slope": bases["slope"] @ model.span}


def _density(model: Any, prior: dict[str, Floats], rows: Rows) -> SoftmaxDensity:
    rows = rows.labelled()
    evidence = np.empty((len(rows), 0, rows.n_classes)) if rows.evidence is None else rows.evidence
    return SoftmaxDensity(
        design=np.vstack(
            [*(basis.T for basis in _bases(model, rows).values()), np.ones((1, len(rows)))]
        ).copy(),
        evidence=model.trust * evidence.transpose(1, 2, 0).copy(),
        offset=np.broadcast_to(model.log_share, rows.n_classes)[:, None],
        y=rows.y,
        weight=rows.weight,
        **prior,
    )


class SoftmaxFitting:
    """EM's step and a chain, for `RegressionModel`."""

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        problem = Problem(self, data)
        return problem.at(problem.density.start())

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """There is no latent variable, so a step is a Newton step."""
        problem = Problem(self, data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            likelihood, state = newton_step(problem.density, problem.pack(parameters), learn=learn)
            return likelihood + penalty(self, parameters), problem.at(state)

        return step

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        problem = Problem(self, data)
        return _SingleChain(problem, TransportSampler(problem.density, 1, rng, problem.pack(start)))


@dataclass(frozen=True)
class _SingleChain:
    problem: Problem
    sampler: TransportSampler

    def advance(self, sweeps: int) -> None:
        self.sampler.advance(sweeps)

    def parameters(self) -> Parameters:
        return self.problem.at(State(self.sampler.points[0], self.sampler.scales[0]), self.sampler.rng)


def sample_regression(job: Job) -> Posterior:
    """Under `thin="auto"`, chains that have not converged run on, thinned, if that is affordable.

    They do so a second time if they then fall only a little short.
    """
    require_room(job)
    settings, problem = job.settings, Problem(job.model, job.table.data)
    thin = 1 if is_auto(settings.thin) else int(settings.thin)
    sampler = TransportSampler(problem.density, settings.chains, job.rng)

    def sample(title: str, tune: int, thin: int) -> Posterior:
        kept = []
        with progress(title, tune + settings.draws, settings.progressbar) as bar:
            sampler.warm_up(tune, bar)
            for _ in range(settings.draws):
                sampler.advance(thin)
                kept.append((sampler.points, sampler.scales))
                bar.advance()
        points, scales = (np.concatenate(np.stack(each, axis=1)) for each in zip(*kept, strict=True))
        draws = problem.unpack(points, scales, job.rng)
        return Posterior(draws, settings.chains, {"n_steps": np.full(len(points), sampler.leaps)}, thin=thin)

    posterior = sample("Sampling", settings.tune, thin)
    if not (is_auto(settings.thin) and job.judge):
        return posterior
    size, budget = sampler.points.shape[1], _MOST_WORK
    for reach in (np.inf, _NEARLY):
        diagnosis = job.judge(posterior)
        if diagnosis.converged or not (shortfall := diagnosis.shortfall()) < reach:
            break
        work = settings.draws * sampler.leaps * size * (size + problem.n_rows)
        longer = int(min(1 + 2 * shortfall * thin, _MOST_THIN, budget / work))
        if longer <= thin:
            break
        thin, budget = longer, budget - longer * work
        posterior = sample("Sampling longer", settings.tune, thin)
    return posterior
