"""A fitted model written out from its public `idata_`, in the user's units, and scored with SciPy."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp


class WrittenOut(NamedTuple):
    """p(x, y=k) = sum_c weight[s, k, c] f(x; mean[s, c], scale[s, c]) under draw s."""

    weight: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    df: float | None

    def component_log_density(self, x):
        """(draw, component, row), from the sub-vector and sub-matrix of the cells that are seen."""
        x = np.asarray(x, dtype=float)
        result = np.zeros((*self.mean.shape[:2], len(x)))
        for seen in np.unique(~np.isnan(x), axis=0):
            rows = (~np.isnan(x) == seen).all(axis=1)
            for s, c in np.ndindex(result.shape[:2]) if seen.any() else ():
                cells, mean, scale = (
                    x[rows][:, seen],
                    self.mean[s, c, seen],
                    self.scale[s, c][np.ix_(seen, seen)],
                )
                unit = np.sqrt(np.diag(scale))  # SciPy takes a matrix in very unlike units for singular
                z, correlation = (cells - mean) / unit, scale / np.outer(unit, unit)
                if self.df is None:
                    density = stats.multivariate_normal.logpdf(z, 0 * mean, correlation)
                else:
                    density = stats.multivariate_t.logpdf(z, 0 * mean, correlation, self.df)
                result[s, c, rows] = density - np.log(unit).sum()
        return result

    def log_joint(self, x):
        """log p(x, y) as (draw, row, class)."""
        density = self.component_log_density(x).swapaxes(1, 2)
        return logsumexp(density[:, :, None], b=self.weight[:, None], axis=3)

    def under(self, shares):
        """The same class densities with other class shares."""
        within_class = self.weight / self.weight.sum(axis=2, keepdims=True)
        return self._replace(weight=within_class * np.asarray(shares)[:, None])


def write_out(classifier, idata=None):
    """Follows the generative equations in each estimator's docstring."""
    posterior = (classifier.idata_ if idata is None else idata)["posterior"]
    draws = {name: v.to_numpy().reshape(-1, *v.shape[2:]) for name, v in posterior.data_vars.items()}
    if "loadings" in draws:
        return _latent(draws, classifier.schema_.location)
    n_draws, n_classes, p = len(draws["mean"]), len(classifier.classes_), posterior.sizes["feature"]
    mean = draws["mean"].reshape(n_draws, -1, p)
    precision = draws["precision"]
    if "feature_bis" not in posterior["precision"].dims:
        precision = precision[..., None] * np.eye(p)
    scale = np.broadcast_to(np.linalg.inv(precision).reshape(n_draws, -1, p, p), (*mean.shape, p))
    if "group_prob" in draws:
        weight = _own_components((draws["group_prob"][..., None] * draws["class_given_group"]).swapaxes(1, 2))
    elif "class_prob" not in draws:
        owners = [name.rpartition("/")[0] for name in posterior["component"].to_numpy()]
        weight = draws["weights"][:, None] * (classifier.classes_.astype(str)[:, None] == owners)
    else:
        weight = draws["class_prob"][..., None] * draws.get("weights", np.eye(n_classes))
    return WrittenOut(weight, mean, scale, classifier.df)


def _latent(draws, column_means):
    n_draws, _, n_factors = draws["factor_mean"].shape
    p = draws["noise_variance"].shape[-1]
    loadings = draws["loadings"].reshape(n_draws, -1, p, n_factors)
    mean = np.einsum("smpq,skq->skmp", loadings, draws["factor_mean"])
    # The linear model has no offset of its own: it describes the columns about their means.
    mean = mean + (draws["offset"][:, None] if "offset" in draws else column_means)
    noise = draws["noise_variance"].reshape(n_draws, 1, -1, p, 1) * np.eye(p)
    scale = np.einsum("smpq,skq,smrq->skmpr", loadings, draws["factor_variance"], loadings) + noise
    weight = _own_components(draws["class_prob"][..., None] * draws.get("weights", 1.0))
    return WrittenOut(weight, mean.reshape(n_draws, -1, p), scale.reshape(n_draws, -1, p, p), None)


def _own_components(table):
    """From (draw, class, slot) to (draw, class, class x slot), where no class shares a component."""
    return np.einsum("skm,kj->skjm", table, np.eye(table.shape[1])).reshape(*table.shape[:2], -1)
