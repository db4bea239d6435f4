"""A regression's odds ratios as the report writes them, and how far they depend on the prior."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.errors import quietly
from latentzoo.fitting.specs.linear import OrdinalSpec
from latentzoo.queries.coefficients import odds_ratios, whose_odds
from latentzoo.reporting.blocks import Content, Finding
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import coefficient

_MOST_COMPARED = 8
_NOTABLE_FACTOR = 1.1
_NOTABLE_SHARE = 0.15  # of the interval's width, which is about half a standard deviation


def reference_class(study: Study) -> Any:
    """The largest class but the event. An ordinal model has none."""
    classes, target = study.data.classes.tolist(), study.request.target
    others = [at for at, name in enumerate(classes) if target is None or name != target.label]
    largest = classes[max(others, key=lambda at: study.data.class_counts[at])]
    return None if isinstance(study.fit.spec, OrdinalSpec) else largest


def of(study: Study, fit: Any) -> tuple[pd.DataFrame, str]:
    """Those of the event if there is one, against the largest other class; and that in words."""
    target, reference = study.request.target, reference_class(study)
    with quietly():
        found = odds_ratios(fit, study.ci_prob, reference)
    found = found[found["feature"] != fit.schema.site]  # the sites have a table of their own
    if reference is None or target is None:
        return found, whose_odds(fit, reference)
    return found[found["label"] == target.label], whose_odds(fit, reference, study.event)


def named(found: pd.DataFrame) -> dict[str, list[Any]]:
    """The columns that say which odds ratio each row is."""
    columns = {"Feature": found["feature"].tolist(), "Contrast": found["contrast"].tolist()}
    return columns | ({"Class": found["label"].tolist()} if found["label"].nunique() > 1 else {})


def written(found: pd.DataFrame) -> list[str]:
    return [coefficient(row) for row in found[["odds_ratio", "lower", "upper"]].to_numpy()]


def compare(content: Content, study: Study, fits: dict[str, Any]) -> None:
    """Add those that move most from the first fit to the others, and a finding."""
    tables = {name: of(study, fit)[0] for name, fit in fits.items()}
    base = next(iter(tables.values()))
    if base.empty:
        return
    logs = np.log([table["odds_ratio"] for table in tables.values()])
    moves, width = np.abs(logs - logs[0]), np.log(base["upper"] / base["lower"]).to_numpy()
    excess = moves.max(axis=0) / np.fmax(np.log(_NOTABLE_FACTOR), _NOTABLE_SHARE * width)
    order = np.argsort(-excess, kind="stable")[:_MOST_COMPARED]
    columns = {name: written(table.iloc[order]) for name, table in tables.items()}
    caption = f"The odds ratios that move most, with {study.interval}s"
    content.table(caption, named(base.iloc[order]) | columns, ["Contrast", "Class"])
    worst, under = base.iloc[order[0]], list(fits)[moves[:, order[0]].argmax()]
    if excess[order[0]] <= 1:
        content.findings.append(Finding("good", "No odds ratio depends much on the prior.", topic="prior"))
        return
    before, after = (columns[name][0].partition("\n")[0] for name in (next(iter(fits)), under))
    detail = f"That of {worst['feature']} ({worst['contrast']}) goes from {before} to {after}"
    n_moved = int((excess > 1).sum())
    headline = f"{n_moved:,} of {len(base):,} odds ratios depend{'s' * (n_moved == 1)} on the prior."
    content.findings.append(
        Finding("caution", headline, f"{detail} under a {under.lower()} prior.", topic="prior")
    )
