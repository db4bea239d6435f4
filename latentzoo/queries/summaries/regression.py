"""The summaries of the regressions: logistic, ordinal, the Gaussian process and a pool's."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.fitting.run import ModelFit
from latentzoo.queries.coefficients import against, at_zero, is_ordinal, say_if_shrunk, term_names, term_order
from latentzoo.queries.contrasts import slopes_of
from latentzoo.queries.summaries.listing import Listing
from latentzoo.tables.coding import MOST_COMPLETED_LEVELS, at_limits
from latentzoo.tables.factors import measured_columns
from latentzoo.tables.kinds import Column

_ODDS = {"odds_ratio": "estimate", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
_PARTS = {"slope": "linear part", "gap": "missingness indicators", "weights": "log weights"}


def summary(fit: ModelFit, ci_prob: float, reference: Any = None) -> pd.DataFrame:
    """Every number that the model's equation has."""
    listing, order = Listing(fit.posterior, ci_prob), term_order(fit)
    say_if_shrunk(fit)
    if is_ordinal(fit):
        listing.add("cutpoint", at_zero(fit), fit.coords["cut"], label=None)
    else:
        for label, own in against(fit, at_zero(fit)[:, None], reference):
            listing.add("intercept", own, ["intercept"], label=label)
    words = term_names(fit), _priors(fit, reference)
    names, priors = (np.array(each, object)[order].tolist() for each in words)
    _add_log_odds(listing, fit, "coefficient", names, slopes_of(fit)[:, order], reference, prior=priors)
    if marked := [f"is_missing({name})" for name in fit.model.marked]:
        _add_log_odds(listing, fit, "coefficient", marked, listing.draws["gap"], reference)
    _add_random_intercepts(listing, fit, list(fit.model.levels), reference)
    listing.add_constants(_constants(fit))

    table = listing.table()
    is_log_odds = table["kind"].isin(["coefficient", "random intercept"])
    with np.errstate(over="ignore"):
        odds = {name: np.exp(table[source].where(is_log_odds)) for name, source in _ODDS.items()}
    last = [*_ODDS, "p_positive", "prior", "r_hat", "chains_agree"]
    columns = ["kind", "label", "estimate", "sd", "lower", "upper", *last]
    return table.assign(**odds).reindex(columns=columns).astype({"p_positive": float})


def listing_of_process(fit: ModelFit, ci_prob: float) -> Listing:
    """Any members' weights, the size of each part, and the sites. A basis function's weight says nothing."""
    listing, model = Listing(fit.posterior, ci_prob), fit.model
    if model.members:
        listing.add("weight", listing.draws["weights"], detail=list(model.members))
    for part in [part for part in model.scale_priors if part not in model.levels]:
        listing.add("scale", listing.draws[f"{part}_scale"], detail=_PARTS.get(part, f"{part} part"))
    _add_random_intercepts(listing, fit, ["site"], None)
    return listing


def _add_log_odds(
    listing: Listing, fit: ModelFit, kind: str, names: list[str], draws: Floats, reference: Any, **more: Any
) -> None:
    for label, own in against(fit, draws, reference):
        positive = (own > 0).mean(axis=0).tolist() if len(own) > 1 else np.nan
        listing.add(kind, own, names, label=label, p_positive=positive, **more)


def _add_random_intercepts(listing: Listing, fit: ModelFit, parts: list[str], reference: Any) -> None:
    for j, (part, labels) in zip(fit.schema.coding.tabled, fit.model.levels.items(), strict=True):
        if part not in parts:
            continue
        name, shown = fit.schema.features[j], slice(None if _has_level_for_missing(fit, part) else -1)
        names = [f"{name}={label}" for label in labels[shown]]
        _add_log_odds(listing, fit, "random intercept", names, listing.draws[part][:, shown], reference)
        if not isinstance(fit.model.prior, str):
            listing.add("SD", listing.draws[f"{part}_scale"], [f"SD of {name}"], label=None)


def _has_level_for_missing(fit: ModelFit, part: str) -> bool:
    """Otherwise the last level is only that of a row whose own was never seen."""
    is_completed = fit.model.imputer and len(fit.model.levels[part]) <= MOST_COMPLETED_LEVELS + 1
    return part != "site" and not is_completed


def _priors(fit: ModelFit, reference: Any) -> list[str]:
    """Each slope's, in words and in its own units."""
    slopes, model = fit.model.slopes, fit.model
    if isinstance(model.prior, str) or "slope" in fit.posterior.replaced or not fit.posterior.prior_is_known:
        return ["flat" if isinstance(model.prior, str) else "own"] * len(term_names(fit))
    means, sd = slopes.moments(fit.schema.scale)
    _, mean = next(against(fit, means, reference))  # only with two classes or ordered ones is it not 0
    is_fixed = slopes.is_given | (slopes.shrinkage == "none")
    return [
        f"Normal({m + 0:.3g}, {s:.3g})" if own else slopes.shrinkage
        for m, s, own in zip(mean, sd, is_fixed, strict=True)
    ]


def _constants(fit: ModelFit) -> dict[str, float]:
    """What the terms learnt of the table, and the numbers that stand for cells that are not numbers."""
    found: dict[str, float] = {}
    terms, described = fit.model.terms, fit.schema.described
    if terms is not None:
        for factor in terms.factors:
            found |= factor.constants
        for name in measured_columns(terms.factors):
            found |= _stand_ins(name, described[name], [limit.cell for limit in described[name].limits])
        return found
    for (name, column), form in zip(described.items(), fit.schema.coding.forms, strict=True):
        term = name if column.power is None else f"power({name})"
        if column.power is not None:
            found |= {f"{key} of {term}": value for key, value in vars(column.power).items()}
        if form == "score":
            found |= column.scores(name)
        if form == "spike" and column.only is None:
            found |= _stand_ins(term, column, at_limits(column).tolist())
    return found


def _stand_ins(term: str, column: Column, values: list[float]) -> dict[str, float]:
    words = ("at its floor" if limit.is_floor else f"at {limit.word}" for limit in column.limits)
    return {f"{term} {where}": value for where, value in zip(words, values, strict=True)}
