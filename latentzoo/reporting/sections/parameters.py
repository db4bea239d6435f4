"""What the model found: its `summary()`."""

from collections.abc import Callable, Iterator, Sized
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from latentzoo import plots
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.queries.summaries import regression
from latentzoo.queries.summaries.dispatch import summary
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Download, Table, data_address
from latentzoo.reporting.rivals import LOGISTIC, Contest
from latentzoo.reporting.sections import equation, odds_ratios
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import brief, chance, decimal, estimate, measurement

_MOST_ROWS, _MOST_COLUMNS, _MOST_TABLES = 200, 5, 4
_MOST_UNFOLDED = 16
_MOST_EMBEDDED = 20_000
_PLACES = ("class", "component")
_OPTIONAL = ("component", "feature", "detail")
_BY_FEATURE = {
    "mean": "Means",
    "location": "Locations",
    "back-transformed mean": "Back-transformed means",
    "SD": "Standard deviations",
    "scale": "Scales",
    "probability": "Category probabilities",
    "correlation": "Correlations",
    "variance explained": "The share of the variance that each factor explains",
    "factor mean": "The factors' means",
    "factor SD": "The factors' standard deviations",
    "factor correlation": "The factors' correlations",
}
_WITHOUT_UNIT: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(["share", "weight", "probability", "communality"], chance),
    **dict.fromkeys(["loading", "correlation"], brief),
}
_MARK = "\N{DAGGER}"


def describe(study: Study, contest: Contest) -> Content:
    """Localized LDA has only settings, which stand with the model."""
    content, fit = Content(), study.fit
    if isinstance(fit, PoolFit):
        return _pool(fit, study, contest)
    if isinstance(fit, ModelFit) and isinstance(fit.spec, LogisticSpec):
        reference = odds_ratios.reference_class(study)
        equation.write(content, fit, table := regression.summary(fit, study.ci_prob, reference), reference)
    elif ((table := summary(fit, study.ci_prob))["kind"] == "constant").all():
        return content
    if study.has_intervals:
        content.say(f"Each parameter is a posterior mean, with its {study.interval}.")
    if unsure := int((~table["chains_agree"]).sum()):
        content.note(
            f"{_MARK} marks where the chains disagree (R-hat above 1.05): on {unsure:,} of "
            f"{len(table):,} parameters. Do not quote those. Diagnostics judges the class probabilities."
        )
    if fit.models_features:
        _generative(content, study, table.assign(**{name: table.get(name) for name in _OPTIONAL}))
    else:
        _listed(content.fold("Every parameter") if len(table) > _MOST_UNFOLDED else content, table)
    if len(table) > _MOST_EMBEDDED:
        content.note(f"summary() gives all {len(table):,} parameters.")
    else:
        source = data_address(table.to_csv().encode("utf-8-sig"), "text/csv")
        content.add(Download(f"Save all {len(table):,} parameters as CSV", "parameters.csv", source))
    return content


def _pool(pool: PoolFit, study: Study, contest: Contest) -> Content:
    content, weights = Content(), pool.weights
    content.say(f"A pool has no short equation: its saved file is the model. {_printable(study, contest)}")
    drawn = summary(pool, study.ci_prob).query("kind == 'weight'").set_index("detail")
    columns = {
        "Member": weights.index.tolist(),
        "Weight": [
            estimate(row) for row in drawn.loc[weights.index, ["estimate", "lower", "upper"]].to_numpy()
        ],
        "Log loss": [decimal(value) for value in weights["log_loss"]],
    }
    content.table(f"The members' weights, with {study.interval}s", columns)
    content.note("The weights are powers, and need not sum to 1. Log loss is on the pool's own inner folds.")
    for name, reason in pool.failures.items():
        content.conclude("caution", f"The candidate {name} failed, and is left out.", reason)
    return content


def _printable(study: Study, contest: Contest) -> str:
    """How logistic regression compares."""
    advice = "Its own report gives its equation, and it can be made into a calculator."
    if LOGISTIC not in contest.results:
        return f"Logistic regression can be printed, but was not compared here. {advice}"
    _, least, most = figures.gaps(contest, study)[LOGISTIC]
    verdict = "worse" if least > 0 else "better" if most < 0 else "not clearly different"
    return (
        f"Logistic regression can be printed, and its probabilities are {verdict}: its held-out log loss is "
        f"{decimal(contest.results[LOGISTIC].log_loss)}, against {decimal(contest.ours.log_loss)}. {advice}"
    )


def _generative(content: Content, study: Study, table: pd.DataFrame) -> None:
    places = [
        ", ".join(
            f"{word}\N{NO-BREAK SPACE}{cell}"
            for word, cell in zip(_PLACES, row, strict=True)
            if not pd.isna(cell)
        )
        for row in zip(table["label"], table["component"], strict=True)
    ]
    table = table.assign(cell=_cells(table), place=[own[:1].upper() + own[1:] or "All" for own in places])
    kind = table["kind"]
    shares = table[(kind == "share") | (kind == "weight")]
    rows = [{"Group": row.place, "Share": row.cell} for row in shares.itertuples()]
    within = ", and each component's share of its class" * bool((kind == "weight").any())
    place = content.fold("The shares") if len(rows) > _MOST_UNFOLDED else content
    place.add(Table.of(_counted(f"The classes' shares{within}", rows), rows[:_MOST_ROWS]))
    if within:
        place.note(
            "Components are numbered as in memberships. Empty ones are left out, and those that overlap too "
            "much to be told apart are taken as one, as in 0+2."
        )
    loadings = table[kind.isin(["loading", "communality"])]
    for name, own in loadings.groupby("place", sort=False):
        which = "" if name == "All" else f" of {str(name).lower()}"
        headers = own["detail"].fillna(own["kind"]).str.replace("_", " ").str.capitalize()
        place = content.fold(f"The loadings{which}") if own["feature"].nunique() > _MOST_UNFOLDED else content
        place.add(*_crossed(f"The loadings{which}", own["feature"], headers, own["cell"]))
    if len(loadings):
        component = int(loadings["component"].fillna("0").iloc[0])
        content.show(
            plots.loadings(study.fit, component=component, rotate=True, ci_prob=study.ci_prob),
            "Each feature's loading on each rotated factor",
            "A loading is a feature's correlation with a factor, after a varimax rotation. Its communality "
            "is the share of its variance that the factors explain. A hollow point's interval holds zero.",
        )
    detail = content.fold("The features in each class or component")
    for name, caption in _BY_FEATURE.items():
        if len(own := table[kind == name]):
            features = own[["feature", "detail"]].apply(lambda row: ", ".join(row.dropna().map(str)), axis=1)
            detail.add(*_crossed(caption, features, own["place"], own["cell"]))


def _crossed(caption: str, rows: pd.Series, columns: pd.Series, cells: pd.Series) -> Iterator[Table]:
    """The cells by row and column, in tables that are narrow enough for a page."""
    found = dict(zip(zip(rows, columns, strict=True), cells, strict=True))
    names, headers = rows.unique().tolist(), columns.unique()
    caption = _counted(caption, names)
    if len(headers) > _MOST_COLUMNS * _MOST_TABLES:
        caption += f", in {_MOST_COLUMNS * _MOST_TABLES} of {len(headers):,} columns"
    for some in batched(headers[: _MOST_COLUMNS * _MOST_TABLES], _MOST_COLUMNS):
        body = {header: [found.get((name, header), "") for name in names[:_MOST_ROWS]] for header in some}
        yield Table(caption, {"Feature": names[:_MOST_ROWS]} | body)


def _cells(table: pd.DataFrame) -> list[str]:
    """To two or three digits of the interval's width, or to two decimals where there is no unit."""
    ends = table[["estimate", "lower", "upper"]].to_numpy()
    value, lower, upper = ends.T
    spread = np.where(np.isnan(lower), np.abs(value) / 50, (upper - lower) / 2)
    cells = (
        estimate(row, _WITHOUT_UNIT.get(kind, partial(measurement, spread=own)))
        for row, kind, own in zip(ends, table["kind"], spread, strict=True)
    )
    agree = table["chains_agree"].fillna(True)
    return [cell if ok else cell.replace("\n", f"{_MARK}\n") for cell, ok in zip(cells, agree, strict=True)]


def _listed(content: Content, table: pd.DataFrame) -> None:
    """One line for each. A regression's classes share their parameters' names."""
    caption, table = _counted("The parameters", table), table[:_MOST_ROWS]
    names = np.where(table["kind"] == "cutpoint", "cutpoint " + table.index, table.index)
    columns = {"Parameter": names.tolist()}
    columns |= {} if table.index.is_unique else {"Class": table["label"].fillna("").tolist()}
    columns["Estimate"] = _cells(table)
    if "prior" in table:
        columns["Prior (mean, SD)"] = table["prior"].fillna("").tolist()
    content.table(caption, columns, words=["Class", "Prior (mean, SD)"])


def _counted(caption: str, rows: Sized) -> str:
    return caption if len(rows) <= _MOST_ROWS else f"{caption}: the first {_MOST_ROWS} of {len(rows):,}"
