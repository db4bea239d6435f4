"""What each of the calculator's scripts needs of a fit: its name, its settings, and the draws."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from latentzoo.errors import InputError
from latentzoo.exporting.packing import Draws, plain
from latentzoo.fitting.run import ModelFit
from latentzoo.models.latent import LatentModel
from latentzoo.models.ordinal import OrdinalModel
from latentzoo.numerics.regression.imputer import Imputer
from latentzoo.numerics.scales import Dense
from latentzoo.tables.terms import Terms

type Predictor = tuple[str, dict[str, Any], dict[str, Draws]]


def mixture(fit: ModelFit) -> Predictor:
    """For `page/mixture.js`. Aligned draws span narrower ranges, and so keep more digits."""
    model, draws, shares = fit.model, fit.by_component.draws, fit.spec.shares_among(fit.classes)
    form = model.mixture(draws) if shares is None else model.mixture(draws).with_class_prior(shares)
    parts = model.components(draws) if isinstance(model, LatentModel) else form.components
    arrays = {"mass": Draws(form.mass, 4), "mean": Draws(parts.mean)}
    settings = {"df": form.df, "nAxes": model.n_features, "starts": form.layout.starts.tolist()}
    if getattr(model, "shares_components", False):
        arrays["split"] = Draws(form.split.swapaxes(1, 2), 4)
    else:
        settings["owners"] = form.split[0].argmax(axis=0).tolist()
    if form.tables is not None:
        arrays["tables"] = Draws(form.tables, 4)
    if isinstance(parts, Dense):
        roots = np.linalg.cholesky(np.linalg.inv(parts.precision))
        arrays["roots"] = Draws(roots[..., *np.tril_indices(model.n_features)])
    else:
        arrays |= {"loadings": Draws(parts.loadings), "noise": Draws(parts.noise_variance, 4)}
        arrays["factorVariance"] = Draws(parts.factor_variance, 4)
    return "mixture.js", settings, arrays


def regression(fit: ModelFit) -> Predictor:
    """For `page/regression.js`. Log odds are against the first class, which then needs no numbers."""
    model, draws, schema = fit.model, fit.posterior.draws, fit.schema
    if model.smooth or model.marked:
        raise InputError("A calculator cannot carry this model as version 0.1 saved it. Fit it again.")
    is_ordinal, shares = isinstance(model, OrdinalModel), fit.spec.shares_among(fit.classes)

    def against_first(values: Any) -> Any:
        return values if is_ordinal else values[..., 1:] - values[..., :1]

    arrays = {f"part{at}": Draws(against_first(draws[part])) for at, part in enumerate(model.levels)}
    arrays["base"] = Draws(draws["cutpoints"] if is_ordinal else against_first(draws["intercept"]))
    arrays["slope"] = Draws(against_first(draws["slope"]) if model.linear else np.empty((fit.n_draws, 0)))
    new_sites = model.new_sites(draws)
    settings = {
        "isOrdinal": is_ordinal,
        "nAxes": len(schema.axes),
        "nLevels": [len(labels) for labels in model.levels.values()],
        "shares": plain(schema.class_shares if shares is None else shares),
        "shift": plain(np.ones(len(fit.classes)) if shares is None else shares / schema.class_shares),
        "newSites": None if new_sites is None else plain(against_first(new_sites[..., 0])),
        "terms": model.terms and _terms(model.terms),
        "imputer": _imputer(model.imputer, schema.coding.layout.tables) if model.imputer else _filling(model),
    }
    return "regression.js", settings, arrays


def _terms(terms: Terms) -> dict[str, Any]:
    factors = []
    for factor in terms.factors:
        own: dict[str, Any] = {
            "name": factor.name,
            "expression": factor.expression,
            "columns": factor.columns,
        }
        if factor.expression[0] == "cr":
            knots = factor.expression[2]
            pieces = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural").c
            own["pieces"] = plain(pieces.transpose(1, 2, 0))
        factors.append(own)
    return {"factors": factors, "products": terms.products.tolist(), "centre": plain(terms.centre)}


def _imputer(imputer: Imputer, tables: list[Any]) -> dict[str, Any]:
    scores = zip(imputer.skewed.tolist(), imputer.scores.values, imputer.scores.scores, strict=True)
    return {
        "means": [plain(imputer.mean)] * len(imputer.strata),
        "covariance": plain(imputer.covariance),
        "ends": plain(imputer.ends.T),
        "scores": {j: plain([values, own]) for j, values, own in scores},
        "tables": [[j, len(tables[j].labels) - 1] for j in imputer.tables],
        "choices": [
            {"columns": each.columns.tolist(), "points": plain(each.points), "inverse": plain(each.inverse.T)}
            for each in imputer.choices
        ],
        "uniforms": plain((imputer.strata + 0.5) / len(imputer.strata)),
        "normals": plain(imputer.normals),
    }


def _filling(model: Any) -> dict[str, Any]:
    """The same for a model without an imputer. Its completions are donors, given the row's other cells."""
    filling = model.filling
    means = np.vstack([filling.donors, 2 * filling.mean - filling.donors])
    covariance = filling.loadings @ filling.loadings.T + np.diag(filling.noise)
    return {"means": plain(means), "covariance": plain(covariance), "scores": {}, "tables": [], "choices": []}
