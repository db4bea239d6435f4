"""Reading the latent model's factors: making the draws agree on them, and scoring rows on them."""

import numpy as np

from latentzoo.arrays import Floats, shares
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.structures import LatentStructure
from latentzoo.tables.rows import Rows, patterns


def align_factors(model: LatentStructure, draws: Parameters) -> Parameters:
    """Match the components; give each factor unit variance within classes; match orders and signs."""
    if not model.n_features:  # every column has a table, so the factors have nothing to agree on
        return draws
    if not model.is_linear:
        joint = draws["class_prob"][..., None] * draws["weights"]
        means = model.components(draws).mean.reshape(*joint.shape, -1)
        centres = np.einsum("skm,skmp->smp", shares(joint, axis=1), means)
        traits = np.concatenate([centres * joint.sum(axis=1)[..., None], draws["weights"].swapaxes(1, 2)], 2)
        draws = reorder(draws, model.variables, "component", match(traits)[0])
    draws = _stretch(draws, draws["factor_variance"].mean(axis=1) ** -0.5)
    n_draws = len(draws["loadings"])
    columns = draws["loadings"].reshape(n_draws, -1, model.n_factors)
    traits = np.concatenate([columns, draws["factor_mean"] / model.n_classes**0.5], axis=1).swapaxes(1, 2)
    order, sign = match(traits, signed=True)
    draws = _stretch(reorder(draws, model.variables, "factor", order), sign)
    # The same convention for every fit: the strongest factor first, its largest loading positive.
    typical = draws["loadings"].reshape(columns.shape).mean(axis=0)
    draws = _stretch(draws, np.sign(typical[np.abs(typical).argmax(axis=0), range(model.n_factors)])[None])
    return reorder(
        draws, model.variables, "factor", np.tile(np.argsort(-(typical**2).sum(axis=0)), (n_draws, 1))
    )


def factor_scores(model: LatentStructure, draws: Parameters, table: Rows) -> Floats:
    """E[z | x] for each row, averaged over the draws, with the class and the component unknown."""
    parts, mixture, x = model.components(draws), model.mixture(draws), table.x
    responsibility = mixture.memberships(table)[0]
    if table.layout.has_probit:
        from latentzoo.numerics.probit import factor_beliefs  # loads Numba

        expected = factor_beliefs(parts, mixture.mass, *table.layout.bounds(x))[2]
        expected += np.repeat(draws["factor_mean"], model.n_components, axis=1)[:, :, None]
        return np.asarray(np.einsum("scn,scnq->nq", responsibility, expected) / len(expected))
    cells = np.arange(model.n_classes * model.n_components)
    loadings = parts.loadings[:, cells % model.n_components]
    noise = parts.noise_variance[:, cells % parts.noise_variance.shape[1]]
    prior_precision = np.eye(model.n_factors) / parts.factor_variance[..., None]
    scores = np.empty((len(x), model.n_factors))
    for seen, rows in patterns(x):
        pull = loadings.swapaxes(2, 3) * (seen / noise)[:, :, None]
        gain = np.linalg.solve(prior_precision + pull @ loadings, pull)
        intercept = (
            draws["factor_mean"][:, cells // model.n_components, :, None] - gain @ parts.mean[..., None]
        )
        expected = intercept + gain @ np.nan_to_num(x[rows]).T
        scores[rows] = np.einsum("scn,scqn->nq", responsibility[..., rows], expected) / len(gain)
    return scores


def _stretch(draws: Parameters, by: Floats) -> Parameters:
    """The same distributions, with each draw's factors multiplied by `by`."""
    loadings = draws["loadings"]
    return draws | {
        "factor_mean": draws["factor_mean"] * by[:, None],
        "factor_variance": draws["factor_variance"] * by[:, None] ** 2,
        "loadings": loadings / by.reshape(len(by), *[1] * (loadings.ndim - 2), -1),
    }
