"""A logistic or ordinal model written out with its coefficients, so that a reader can compute it."""

import pandas as pd

from latentzoo.fitting.run import ModelFit
from latentzoo.queries.coefficients import is_ordinal
from latentzoo.reporting.blocks import Code, Content

_MOST_TERMS = 300
_GLOSSARY = {
    "=": "A term such as sex=male is 1 if that holds, and otherwise 0.",
    "cr(": "cr(x)[k] is the natural cubic spline in x that is 1 at knot k and 0 at the other knots. It is "
    "straight beyond the outer ones.",
    "power(": "power(x) is middle + u ((d^exponent - 1) / exponent), where u = middle - origin and d = (x - "
    "origin) / u; at exponent 0 the bracket is log d. It is straight below low and above high.",
}


def write(content: Content, fit: ModelFit, table: pd.DataFrame, reference: object) -> None:
    """From the fit's summary against the reference class."""
    outcome, kind = fit.schema.target, table["kind"]
    terms, constants = table[kind.isin(["intercept", "coefficient"])], table[kind == "constant"]["estimate"]
    if len(terms) > _MOST_TERMS:
        return
    random = [
        f"+ the random intercept of the row's {fit.schema.features[j]}" for j in fit.schema.coding.tabled
    ]
    lines = []
    for label in terms["label"].unique() if len(terms) else [None]:
        own = terms[terms["label"] == label]
        parts = [
            f"{'-' if row.estimate < 0 else '+'} {abs(row.estimate):.5g}"
            + f" * {name}" * (row.kind != "intercept")
            for name, row in zip(own.index, own.itertuples(), strict=True)
        ]
        odds = f"log(P({outcome} = {label}) / P({outcome} = {reference}))"
        lines += [f"{'eta' if is_ordinal(fit) else odds} =", *(f"    {part}" for part in parts + random)]
    for label, cut in zip(fit.classes, table[kind == "cutpoint"]["estimate"], strict=False):
        lines.append(f"logit P({outcome} <= {label}) = {cut:.5g} - eta")
    content.add(Code("\n".join([*lines, *(f"{name} = {value:.6g}" for name, value in constants.items())])))
    notes = [
        text
        for mark, text in _GLOSSARY.items()
        if any(mark in name.replace("df=", "") for name in terms.index)
    ]
    notes += _on_censoring(fit, terms.index)
    if fit.n_draws > 1:
        notes.append(
            "The classifier averages this over its draws, and so is a little less sure than the equation."
        )
    if fit.spec.class_prior is not None:
        notes.append("The equation is for the table's class shares. Predictions are shifted to class_prior.")
    content.note(" ".join([*notes, "The equation needs a row without missing values."]))


def _on_censoring(fit: ModelFit, terms: pd.Index) -> list[str]:
    notes = []
    for name, column in fit.schema.described.items():
        for limit in column.limits:
            entry = f"is given as {limit.word}" if column.had_words else f"is {column.low:.6g} or less"
            if name + limit.suffix in terms:
                notes.append(f"{name}{limit.suffix} is 1 where {name} {entry}.")
    return notes
