"""The last lines of every mixture's PyMC model: the labels and the rows that were observed."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.inference.protocol import View
from latentzoo.numerics.statistics import class_statistics
from latentzoo.tables.rows import UNLABELLED, Data, Rows


def observe(
    data: Data, view: View, cells: Any, mean: Any, chol: Any, df: float | None, one_each: bool
) -> None:
    """Add `y` and `x` to the current model, with each row's component integrated out.

    `cells` is the joint probability of (class, component), and `chol` holds the Cholesky factors of the
    components' covariances. `one_each` says that component k is class k's only one.
    """
    if view.fast and one_each and df is None and data.is_complete:
        pm.Potential("rows", _log_likelihood_from_statistics(data, pt.diagonal(cells), mean, chol))
        return
    rows = data.in_memory()
    values = view.location + view.scale * rows.x
    class_prob = cells.sum(axis=1)
    # A row without a label takes the last line of this table: the weights over all classes.
    weights = pt.concatenate([cells / class_prob[:, None], cells.sum(axis=0)[None]])
    weights = pt.maximum(weights, 1e-300)  # the logarithm of an exact zero would make the gradient NaN

    if rows.is_complete and (rows.weight == 1).all() and not view.fast:
        x, y = observed_data(rows, view)
        pm.Categorical("y", class_prob, observed=y, dims="obs")
        if one_each and df is None:
            pm.MvNormal("x", mean[y], chol=chol[y], observed=x, dims=("obs", "feature"))
        else:
            pm.Mixture(
                "x", weights[y], component_distribution(mean, chol, df), observed=x, dims=("obs", "feature")
            )
        return

    labelled = rows.y != UNLABELLED
    pm.modelcontext(None).add_coords({"obs": range(len(rows)), "labelled_obs": np.flatnonzero(labelled)})
    pm.Categorical("y", class_prob, observed=rows.y[labelled], dims="labelled_obs")
    if (rows.weight != 1).any():
        pm.Potential(
            "label_weights", ((rows.weight - 1)[labelled] * pt.log(class_prob)[rows.y[labelled]]).sum()
        )

    def logp(value: Any, weights: Any, mean: Any, chol: Any) -> Any:
        density = _component_log_density(value, ~np.isnan(values), mean, chol, df)
        return rows.weight * pt.logsumexp(pt.log(weights) + density.T, axis=1)

    def random(weights: Floats, mean: Floats, chol: Floats, rng: Any, size: Any) -> Floats:
        mean, chol = mean.reshape(mean.shape[-2:]), chol.reshape(chol.shape[-3:])
        component = rng.multinomial(1, weights / weights.sum(axis=-1, keepdims=True)).argmax(axis=-1)
        noise = (chol[component] @ rng.standard_normal((*values.shape, 1)))[..., 0]
        stretch = 1 if df is None else np.sqrt(df / rng.chisquare(df, (len(values), 1)))
        return np.asarray(mean[component] + stretch * noise)

    # The density ignores the missing cells, so the column means that stand in for them have no effect.
    pm.CustomDist(
        "x", weights[rows.y], mean, chol, logp=logp, random=random, signature="(c),(c,p),(c,p,p)->(p)",
        observed=np.where(np.isnan(values), view.location, values), dims=("obs", "feature"),
    )  # fmt: skip


def observed_data(rows: Rows, view: View) -> tuple[Any, Any]:
    """Containers for complete rows and their labels, which `pm.set_data` can replace."""
    if not rows.is_complete or (rows.weight != 1).any():
        raise InputError("latents=True needs complete, labelled, unweighted rows. Use latents=False.")
    pm.modelcontext(None).add_coord("obs", range(len(rows)))
    x = pm.Data("x_data", view.location + view.scale * rows.x, dims=("obs", "feature"))
    return x, pm.Data("y_data", rows.y, dims="obs")


def component_distribution(mean: Any, chol: Any, df: float | None) -> Any:
    """The components as an unnamed PyMC distribution."""
    if df is None:
        return pm.MvNormal.dist(mean, chol=chol)
    return pm.MvStudentT.dist(nu=df, mu=mean, chol=chol)


def _log_det(chol: Any) -> Any:
    return 2 * pt.log(pt.diagonal(chol, axis1=-2, axis2=-1)).sum(axis=-1)


def _component_log_density(x: Any, seen: Any, mean: Any, chol: Any, df: float | None) -> Any:
    """(component, row), over the cells that are seen."""
    mean, chol = mean[(0,) * (mean.ndim - 2)], chol[(0,) * (chol.ndim - 3)]
    n_seen = seen.sum(axis=1)
    gap = (x[None] - mean[:, None]) * seen
    if seen.all():
        whitened = pt.linalg.solve_triangular(chol, gap.mT, lower=True, b_ndim=2)
        distance, log_det = (whitened**2).sum(axis=1), _log_det(chol)[:, None]
    else:
        # Within a pattern, a missing cell becomes an independent unit normal that is observed at zero.
        kinds, kind = np.unique(seen, axis=0, return_inverse=True)
        both = kinds[:, :, None] & kinds[:, None, :]
        marginal = pt.linalg.cholesky((chol @ chol.mT)[:, None] * both + np.eye(seen.shape[1]) * ~both)
        whitened = pt.linalg.solve_triangular(marginal[:, kind], gap, lower=True, b_ndim=1)
        distance, log_det = (whitened**2).sum(axis=2), _log_det(marginal)[:, kind]
    if df is None:
        return -(distance + log_det + n_seen * np.log(2 * np.pi)) / 2
    constant = (
        pt.gammaln((df + n_seen) / 2) - pt.gammaln(np.float64(df / 2)) - n_seen / 2 * np.log(df * np.pi)
    )
    return constant - log_det / 2 - (df + n_seen) / 2 * pt.log1p(distance / df)


def _log_likelihood_from_statistics(data: Data, class_prob: Any, mean: Any, chol: Any) -> Any:
    """The log likelihood of one Gaussian a class, at a cost that does not grow with the rows."""
    _, count, total, scatter = class_statistics(data)
    centre = total / np.maximum(count, 1e-300)[:, None]
    variances, axes = np.linalg.eigh(scatter - total[:, :, None] * centre[:, None, :])
    offset = np.sqrt(count)[:, None] * (centre - mean)
    spread = pt.concatenate([axes * np.sqrt(np.maximum(variances, 0))[:, None], offset[:, :, None]], axis=2)
    distance = (pt.linalg.solve_triangular(chol, spread, lower=True, b_ndim=2) ** 2).sum()
    per_row = pt.log(class_prob) - (_log_det(chol) + data.n_features * np.log(2 * np.pi)) / 2
    return (count * per_row).sum() - distance / 2
