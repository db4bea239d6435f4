"""The few axes that a generative model works in: its latent factors, or Fisher's discriminants."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Labels, summarise
from latentzoo.errors import InputError
from latentzoo.fitting.run import ModelFit
from latentzoo.models.latent import LatentModel
from latentzoo.numerics.discriminants import axes_by_draw, projection
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.latent.factors import factor_scores
from latentzoo.predictive.imputation import impute
from latentzoo.queries.estimate import Estimate

_FACTOR_DRAWS, _AVERAGED_DRAWS, _INTERVAL_DRAWS = 50, 100, 400


def names(fit: ModelFit, input_features: Any = None) -> Labels:
    """Those of the axes. `input_features` is checked as scikit-learn asks."""
    columns, model = fit.schema.columns, fit.model
    given = columns if input_features is None else list(input_features)
    if fit.schema.named and given != columns:
        raise InputError(f"input_features is not equal to feature_names_in_, which is {columns}.")
    if len(given) != len(columns):
        raise InputError(f"input_features should have length equal to {len(columns)}, not {len(given)}.")
    if isinstance(model, LatentModel):
        return np.array([f"factor_{a}" for a in range(model.n_factors)], dtype=object)
    n_axes = getattr(model, "rank", None) or min(model.n_features, model.n_components - 1)
    return np.array([f"discriminant_{a}" for a in range(n_axes)], dtype=object)


def coordinates(fit: ModelFit, X: Any) -> Floats:
    """(row, axis). A missing cell enters at its expected value."""
    rows = fit.encode(X)[0]
    if isinstance(fit.model, LatentModel):
        draws, blocks = fit.aligned.thinned(_FACTOR_DRAWS), range(0, len(rows), 200)
        return np.vstack([factor_scores(fit.model, draws, rows.take(slice(i, i + 200))) for i in blocks])
    mixture, origin, axes = _projection(fit)
    x = impute(mixture, rows, [])[0] if np.isnan(rows.x).any() else rows.x
    return np.asarray((x - origin) @ axes)


def discriminants(fit: ModelFit, ci_prob: float, standardize: bool = False) -> Estimate:
    """The coefficients (feature, axis) of the discriminant `coordinates`."""
    levels, axes, schema = interval_levels(ci_prob), _projection(fit)[2], fit.schema
    ends = summarise(axes_by_draw(fit.mixture(_INTERVAL_DRAWS), axes), levels)[1:]
    is_number = [name in schema.features for name in schema.axes]
    unit = np.where(np.logical_and(standardize, is_number), 1.0, schema.scale)[:, None]
    return Estimate(*(pd.DataFrame(part / unit, schema.axes, names(fit)) for part in (axes, *ends)))


def _projection(fit: ModelFit) -> tuple[Mixture, Floats, Floats]:
    if not fit.schema.axes:
        raise InputError("Discriminant coordinates are sums of numbers, and this model has only categories.")
    mixture = fit.mixture(_AVERAGED_DRAWS)
    return mixture, *projection(mixture, len(names(fit)))
