"""The engines of a regression: Newton's method for the mode, and Hamiltonian Monte Carlo."""

from dataclasses import dataclass

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.inference.engines import Job, require_room
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Posterior
from latentzoo.inference.smooth import State, newton_step
from latentzoo.inference.transport import TransportSampler
from latentzoo.numerics.regression.problem import Problem
from latentzoo.parallel import progress
from latentzoo.tables.rows import Data

_MOST_THIN, _NEARLY = 6, 2.0
_MOST_WORK = 6e10  # of a run that nobody asked for: about two minutes on one core


class RegressionFitting:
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
