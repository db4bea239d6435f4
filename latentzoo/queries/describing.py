"""A fitted model in a few lines of plain words."""

import numpy as np
import pandas as pd

from latentzoo.arguments import is_auto
from latentzoo.display import MOST_ROWS, card, with_interval
from latentzoo.errors import quietly
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.localized import LocalFit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.queries.coefficients import site_effects, whose_odds
from latentzoo.queries.summaries.dispatch import summary
from latentzoo.words import counted, grouped, listed

_MOST_AXES = 30
_FORM = ("rank", "covariance_type", "kernel", "df", "code", "method", "coupling")


def describe(fit: Fit) -> dict[str, str]:
    """The data, the model, its structure and the convergence verdict, by heading."""
    schema, structure = fit.schema, _members(fit) if isinstance(fit, PoolFit) else _structure(fit)
    rows = f"{schema.n_rows:,} {'weighted ' * schema.is_weighted}rows"
    rows += f" in {schema.n_groups:,} groups" * bool(schema.n_groups)
    return {
        "Data": f"{rows}, {counted(len(schema.kept), 'feature')}, "
        f"{len(fit.classes)} classes in column {schema.target!r}",
        **_kinds(schema.kinds),
        "Model": fit.spec.title + f", fitted by {fit.engine}" * bool(fit.engine),
        **({"Structure": structure} if structure else {}),
        **({} if schema.site is None or fit.reader is not fit else {"Sites": _sites(fit)}),
        "Convergence": fit.diagnosis.verdict,
    }


def as_html(fit: Fit, heading: str) -> str:
    """The same for a notebook, with the parameters if they are few enough to be quick."""
    facts, parameters = describe(fit) | {"Model": heading}, pd.DataFrame()
    verdict = facts.pop("Convergence")
    if len(fit.schema.axes) <= _MOST_AXES and not isinstance(fit, LocalFit):
        with quietly():
            table = summary(fit, 0.9)
        shown = table[:MOST_ROWS]
        names = (
            shown.index if shown.index.is_unique else pd.MultiIndex.from_arrays([shown["label"], shown.index])
        )
        cells = [with_interval(*row) for row in shown[["estimate", "lower", "upper"]].to_numpy().tolist()]
        parameters = pd.DataFrame({"Estimate" + " (90% interval)" * (fit.n_draws > 1): cells}, names)
        if not shown["chains_agree"].all():
            parameters["Chains agree"] = np.where(shown["chains_agree"].fillna(True), "", "no")
        facts["Parameters"] = f"{len(shown)} of the {len(table):,} in summary()"
        if isinstance(fit, ModelFit) and isinstance(fit.spec, LogisticSpec):
            facts["Parameters"] += f"; log odds of {whose_odds(fit)}"
    return card(fit.diagnosis.status, verdict, facts, parameters)


def _kinds(kinds: dict[str, str]) -> dict[str, str]:
    """The columns of each kind, unless all are continuous."""
    if set(kinds.values()) <= {"continuous"}:
        return {}
    groups = grouped(kinds, kinds.__getitem__)
    return {"Kinds": "; ".join(f"{kinds[names[0]]}: {listed(names, 8, last=', ')}" for names in groups)}


def _sites(fit: Fit) -> str:
    effects = site_effects(fit).mean.iloc[:-1]
    low, high = effects.min(axis=None), effects.max(axis=None)
    return f"{len(effects)} in {fit.schema.site!r}, adding {low:.2f} to {high:.2f} to the log odds"


def _structure(fit: Fit) -> str:
    """The arguments that shape the model, spelt as `--set` takes them."""
    parts = []
    for name, value in (fit.sizes | {name: getattr(fit.spec, name, None) for name in _FORM}).items():
        is_chosen = is_auto(getattr(fit.spec, name, None))
        value = fit.rule.df if isinstance(fit, LocalFit) and name == "df" else value
        if value is not None:
            text = f"{value:.3g}" if isinstance(value, float) else str(value)
            parts.append(f"{name}={text}" + " (chosen from the data)" * is_chosen)
    return ", ".join(parts)


def _members(fit: PoolFit) -> str:
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in fit.weights["weight"].items())
    return f"a pool with the weights {weights}. They need not sum to 1."
