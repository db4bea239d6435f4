"""What the model found: its `summary()`."""

from collections.abc import Callable, Iterator, Sized
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from latentzoo import plots
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.queries.summaries.dispatch import summary
from latentzoo.reporting.blocks import Content, Download, Table, data_address
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import brief, chance, estimate, measurement

_MOST_ROWS, _MOST_COLUMNS, _MOST_TABLES = 40, 5, 4
_MOST_EMBEDDED = 5000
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
}
_WITHOUT_UNIT: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(["share", "weight", "probability", "communality"], chance),
    **dict.fromkeys(["loading", "correlation"], brief),
}
_MARK = "\N{DAGGER}"


def describe(study: Study) -> Content:
    """A pool's weights and localized LDA's settings stand with the model."""
    content, fit = Content(), study.fit
    table = pd.DataFrame() if isinstance(fit, PoolFit) else summary(fit, study.ci_prob)
    if table.empty or (table["kind"] == "constant").all():
        return content
    if study.has_intervals:
        content.say(f"Each figure is a posterior mean, with its {study.interval}.")
    if unsure := int((~table["chains_agree"]).sum()):
        content.note(
            f"{_MARK} marks where the chains disagree (R-hat above 1.05): on {unsure:,} of "
            f"{len(table):,} parameters. Do not quote those. Diagnostics judges the class probabilities."
        )
    if fit.models_features:
        _generative(content, study, table.assign(**{name: table.get(name) for name in _OPTIONAL}))
    else:
        names = table.index + _classes(table)
        rows = [
            {"Parameter": name, "Estimate": cell} for name, cell in zip(names, _cells(table), strict=True)
        ]
        content.fold("The parameters").add(Table.of(_counted("The parameters", rows), rows[:_MOST_ROWS]))
    if len(table) > _MOST_EMBEDDED:
        content.note(f"summary() gives all {len(table):,} parameters.")
    else:
        source = data_address(table.to_csv().encode("utf-8-sig"), "text/csv")
        content.add(Download(f"Save all {len(table):,} parameters as CSV", "parameters.csv", source))
    return content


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
    shares = table[(kind == "share") | ((kind == "weight") & (table["estimate"] >= 0.02))]
    rows = [{"Group": row.place, "Share": row.cell} for row in shares.itertuples()]
    within = ", and each component's share of its class" * bool((kind == "weight").any())
    content.add(Table.of(_counted(f"The classes' shares{within}", rows), rows[:_MOST_ROWS]))
    if within:
        content.note(
            "Components are numbered as in memberships. Empty ones are left out, and those that overlap too "
            "much to be told apart are taken as one, as in 0+2."
        )
    loadings = table[kind.isin(["loading", "communality"])]
    for name, own in loadings.groupby("place", sort=False):
        which = "" if name == "All" else f" of {str(name).lower()}"
        headers = own["detail"].fillna(own["kind"]).str.replace("_", " ").str.capitalize()
        content.add(*_crossed(f"The loadings{which}", own["feature"], headers, own["cell"]))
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
            features = own["feature"] + ["" if pd.isna(each) else f", {each}" for each in own["detail"]]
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
    """To about two digits of the interval's width, or to two decimals where there is no unit."""
    figures = table[["estimate", "lower", "upper"]].to_numpy()
    value, lower, upper = figures.T
    spread = np.where(np.isnan(lower), np.abs(value) / 50, 2 * (upper - lower))
    cells = (
        estimate(row, _WITHOUT_UNIT.get(kind, partial(measurement, spread=own)))
        for row, kind, own in zip(figures, table["kind"], spread, strict=True)
    )
    agree = table["chains_agree"].fillna(True)
    return [cell if ok else cell.replace("\n", f"{_MARK}\n") for cell, ok in zip(cells, agree, strict=True)]


def _classes(table: pd.DataFrame) -> list[str]:
    """What tells apart the rows of a regression that share a name."""
    if table.index.is_unique:
        return [""] * len(table)
    return ["" if label is None else f", for {label}" for label in table["label"]]


def _counted(caption: str, rows: Sized) -> str:
    return caption if len(rows) <= _MOST_ROWS else f"{caption}: the first {_MOST_ROWS} of {len(rows):,}"
