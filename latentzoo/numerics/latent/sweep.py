"""One cycle of updates for the latent model, given each cell's rows."""

from numpy.random import Generator

from latentzoo.compiling import compiled
from latentzoo.numerics.latent.collapsed import resample_variances, update_factor_mean
from latentzoo.numerics.latent.conditionals import factor_moments, update_factor_variance, update_loadings
from latentzoo.numerics.latent.expansion import rescale, rotate, shear, translate
from latentzoo.numerics.latent.records import Cells, Prior, State


@compiled
def sweep(state: State, cells: Cells, prior: Prior, repeats: int, rng: Generator, draw: bool) -> None:
    """Gibbs sweeps if `draw`; otherwise EM cycles, none of which lowers the objective."""
    for _ in range(repeats):
        if draw:
            resample_variances(state, cells, prior, rng)
        update_factor_mean(state, cells, prior, rng, draw)
        moments = factor_moments(state, cells, rng, draw)
        update_loadings(state, moments, prior, rng, draw)
        if draw:
            rotate(state, moments, prior, rng)
        update_factor_variance(state, moments, prior, rng, draw)
        shear(state, moments, prior, rng, draw)
        if prior.factor_scale > 0:  # without a prior, scale and origin are arbitrary
            rescale(state, prior, rng, draw)
            if prior.has_offset:
                translate(state, prior, rng, draw)
