"""What a change in one feature does to the class probabilities, averaged over a table's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentzoo.arguments import check_choice, check_count, check_fraction, interval_levels
from latentzoo.arrays import Floats, is_whole, summarise
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.fit import Fit
from latentzoo.predictive.typicality import NOVEL_BELOW
from latentzoo.queries import predictions
from latentzoo.queries.subgroups import as_written, subgroups
from latentzoo.tables.labels import check_same_index, read_weights
from latentzoo.words import quoted

_SCALES = ("difference", "ratio", "odds_ratio")
_COLUMNS = ("feature", "reference", "value", "label", "effect", "lower", "upper", "p_positive", "unfamiliar")
_SMALLEST = 1e-75  # so that even a ratio of two odds ratios is finite
FEW_VALUES = 10
_MOST_DRAWS = 400
_VALUES_AT_ONCE = 8
_CONTRAST, _CURVE = [0.1, 0.9], [0.025, 0.975]  # quantiles, since few rows stand behind the very ends
_JUDGED_ROWS = 20


def effects(trial: "Trial", features: Any, scale: str = "difference", by: Any = None) -> pd.DataFrame:
    """See `Classifier.effects`."""
    check_choice("scale", scale, _SCALES)
    asked, parts = trial.asked(features), {None: trial}
    if by is not None:
        by, parts = trial.parted(by)
        if by in _COLUMNS:
            raise InputError(f"by={by!r} is also the name of a column of the result. Rename it in X.")
        if by in asked and features is not None:
            raise InputError(
                f"{by!r} cannot both be varied and make the subgroups. Leave it out of features."
            )
        asked.pop(by, None)
    is_ratio, (first, *others) = scale != "difference", parts
    records: list[dict[str, Any]] = []
    altered: list[pd.DataFrame] = []
    rests_on: list[list[int]] = []
    for name, given in asked.items():
        values = given or trial.table.levels.get(name) or trial.written(name, _contrasted(*trial.seen(name)))
        if len(values) < 2:
            continue
        changes = {group: part.changes(name, values, scale) for group, part in parts.items()}
        for at, value in enumerate(values[1:]):
            draws = {group: own[at] for group, own in changes.items()}
            judged = {group: at for at, group in enumerate(parts, len(altered))}
            for part in parts.values():
                altered.append(pd.concat(part.altered(name, v)[:_JUDGED_ROWS] for v in (values[0], value)))
            lines = [(group, draws[group], [group]) for group in parts] + [
                (f"{group} {'/' if is_ratio else '-'} {first}", draws[group] - draws[first], [group, first])
                for group in others
            ]
            for heading, own, groups in lines:
                where = {"feature": name, "reference": values[0], "value": value}
                where |= {} if by is None else {by: heading}
                found = summarise(own, interval_levels(trial.ci_prob))
                effect, lower, upper = np.exp(found) if is_ratio else found
                positive = (own > 0).mean(axis=0) if len(own) > 1 else np.full(len(effect), np.nan)
                records += trial.records(where, effect=effect, lower=lower, upper=upper, p_positive=positive)
                rests_on.append([judged[group] for group in groups])
    if not records:
        raise InputError("No feature takes two values in X. Pass more rows, or give the values in features.")
    novel = _novel_shares(trial.fit, altered)
    unfamiliar = np.repeat([novel[own].max() for own in rests_on], len(trial.fit.classes))
    table = _frame(records, trial.ci_prob, by).assign(unfamiliar=unfamiliar)
    table.attrs["scale"] = scale
    return table


def _novel_shares(fit: Fit, tables: list[pd.DataFrame]) -> Floats:
    with quietly():
        typicality = fit.typicality_of(pd.concat(tables, ignore_index=True))
    novel = np.where(np.isnan(typicality), np.nan, typicality < NOVEL_BELOW)
    return np.array([own.mean() for own in np.split(novel, np.cumsum([len(own) for own in tables[:-1]]))])


def effect_curves(trial: "Trial", features: Any, n_points: int) -> pd.DataFrame:
    """See `Classifier.effect_curves`."""
    check_count("n_points", n_points, 2)
    asked, records = trial.asked(features), []
    for name, given in asked.items():
        values = given or trial.table.levels.get(name) or trial.grid(name, n_points)
        for value, outcome in zip(values, trial.outcomes(name, values), strict=True):
            mean, lower, upper = trial.average(outcome)
            records += trial.records(
                {"feature": name, "value": value}, probability=mean, lower=lower, upper=upper
            )
    if not records:
        raise InputError("X has no cell of these features. Give their values in features.")
    curves = _frame(records, trial.ci_prob)
    worded = {each["feature"] for each in records if isinstance(each["value"], str)}
    curves.attrs["with_levels"] = [name for name in asked if name in trial.table.levels or name in worded]
    return curves


class _Sample(NamedTuple):
    """The rows that are averaged over.

    Attributes:
        luck: The standard error of their mean, for each standard deviation among them; 0 if they are all.
    """

    rows: pd.DataFrame
    weight: Floats
    luck: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit with fewer draws, and the rows in which a feature is set to one value after another.

    Attributes:
        X: The table as it was given, with any column that is no feature.
        weight: That of each row of the `table`. Outside a subgroup it is 0.
        seed: Each subgroup has its own, since their samples are independent.
    """

    fit: Fit
    X: Any
    table: FeatureTable
    weight: Floats
    ci_prob: float
    max_rows: int
    seed: int = 0

    @staticmethod
    def of(fit: Fit, X: Any, sample_weight: Any, ci_prob: float, max_rows: int) -> "Trial":
        check_count("max_rows", max_rows, 2)
        check_fraction("ci_prob", ci_prob)
        check_same_index(X, sample_weight, "sample_weight")
        table = fit.feature_table(X)
        weight = read_weights(sample_weight, len(table.cells))
        return Trial(fit.thin(_MOST_DRAWS), X, table, weight, ci_prob, max_rows)

    @cached_property
    def sample(self) -> _Sample:
        weight, rng = self.weight, np.random.default_rng(self.seed)
        chosen = rng.permutation(np.flatnonzero(weight))[: self.max_rows]
        row_weight, luck = weight[chosen], np.sqrt(1 / len(chosen) - 1 / np.count_nonzero(weight))
        if luck and np.ptp(weight[weight > 0]):  # a sample in proportion to the weights misses no heavy row
            chosen = rng.choice(len(weight), self.max_rows, p=weight / weight.sum())
            row_weight, luck = np.ones(self.max_rows), self.max_rows**-0.5
        return _Sample(self.table.cells.iloc[chosen], row_weight, luck)

    def parted(self, by: Any) -> tuple[Any, dict[Any, "Trial"]]:
        """The column's name, and a trial on the rows of each of its values."""
        name, members = subgroups(self.table, self.X, by, self.weight, self.fit.schema.site)
        return name, {
            value: replace(self, weight=self.weight * rows, seed=seed)
            for seed, (value, rows) in enumerate(members.items())
        }

    def seen(self, name: Any) -> tuple[Floats, Floats]:
        """A numeric feature's cells that are there, and their weights."""
        cells = self.table.cells[name].to_numpy(dtype=float, na_value=np.nan)
        known = ~np.isnan(cells) & (self.weight > 0)
        return cells[known], self.weight[known]

    def written(self, name: Any, values: list[Any]) -> list[Any]:
        """A numeric feature's values, with each limit as a cell such as ">50"."""
        words = self.table.words(name)
        return [words.get(value, value) for value in values]

    def grid(self, name: Any, n_points: int) -> list[Any]:
        """Where a number's curve is drawn. That is among its measurements, if they differ."""
        seen, weight = self.seen(name)
        measured = ~np.isin(seen, list(self.table.words(name)))
        if len(np.unique(seen[measured])) < 2:
            return self.written(name, np.unique(seen).tolist())
        return _grid(seen[measured], weight[measured], n_points)

    def asked(self, features: Any) -> dict[Any, list[Any] | None]:
        """The features by name, each with the values that the user gave it, if any."""
        if not isinstance(features, Mapping):
            return dict.fromkeys(self.table.find(features))
        asked = dict(zip(self.table.find(list(features)), features.values(), strict=True))
        return {
            name: None if values is None else self._checked(name, values) for name, values in asked.items()
        }

    def _checked(self, name: Any, given: Any) -> list[Any]:
        values, levels = list(given) if np.ndim(given) == 1 else [], self.table.levels.get(name)
        if len(values) < 2:
            raise InputError(f"Give {name!r} a list of two or more values, not {given!r}.")
        for value in values:
            if levels is not None and value not in levels:
                raise InputError(f"{name!r} has no level {value!r}. Its levels are {quoted(levels)}.")
            if levels is None:
                self.table.number(name, value)
        return values

    def altered(self, name: Any, value: Any) -> pd.DataFrame:
        rows = self.sample.rows.copy()
        if name in self.table.levels:
            rows[name] = pd.Series(value, rows.index, rows[name].dtype)
        else:
            rows[name] = self.table.number(name, value)
        return rows

    def outcomes(self, name: Any, values: list[Any]) -> Iterator[Floats]:
        """For each value, the probabilities (draw, row, class) with every row's feature set to it."""
        for start in range(0, len(values), _VALUES_AT_ONCE):
            versions = [self.altered(name, value) for value in values[start : start + _VALUES_AT_ONCE]]
            draws = predictions.draws(self.fit, pd.concat(versions, ignore_index=True)).to_numpy()
            yield from np.split(draws.reshape(-1, *draws.shape[2:]), len(versions), axis=1)

    def average(self, by_row: Floats) -> Floats:
        """The mean probability over the rows, with its interval."""
        draws = self._with_luck(*self._mean(by_row, "difference"))
        return np.clip(summarise(draws, interval_levels(self.ci_prob)), 0, 1)

    def changes(self, name: Any, values: list[Any], scale: str) -> list[Floats]:
        """The draws (draw, class) of each later value against the first. Those of a ratio are logarithms."""
        means = (self._mean(outcome, scale) for outcome in self.outcomes(name, values))
        base, base_influence = next(means)
        changes = [self._with_luck(mean - base, influence - base_influence) for mean, influence in means]
        return [np.clip(each, -1, 1) for each in changes] if scale == "difference" else changes

    def _mean(self, by_row: Floats, scale: str) -> tuple[Floats, Floats]:
        """Each draw's mean probability, or its log or log odds; and each row's influence on that."""
        if scale == "odds_ratio":  # the other classes are added up, since 1 - p loses its digits near 1
            rest = by_row @ (1 - np.eye(by_row.shape[2]))
            (own, influence), (other, against) = self._mean(by_row, "ratio"), self._mean(rest, "ratio")
            return own - other, influence - against
        draws, influence = np.average(by_row, axis=1, weights=self.sample.weight), by_row.mean(axis=0)
        if scale == "difference":
            return draws, influence
        draws = np.maximum(draws, _SMALLEST)
        return np.log(draws), influence / draws.mean(axis=0)

    def _with_luck(self, draws: Floats, influence: Floats) -> Floats:
        """The draws, spread by the error of having taken only a sample of the rows (the delta method)."""
        scores = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
        error = influence.std(axis=0) * self.sample.luck
        return np.asarray(draws + np.outer(np.random.default_rng(self.seed).permutation(scores), error))

    def records(self, where: dict[str, Any], **by_class: Floats) -> list[dict[str, Any]]:
        return [
            where | {"label": label} | {name: values[k] for name, values in by_class.items()}
            for k, label in enumerate(self.fit.classes.tolist())
        ]


def _frame(records: list[dict[str, Any]], ci_prob: float, by: Any = None) -> pd.DataFrame:
    # As objects, so that one feature's level 1 does not become 1.0 beside another's numbers.
    frame = pd.DataFrame(records, dtype=object)
    typed = [name for name in frame if name not in ("reference", "value", by)]
    frame[typed] = frame[typed].infer_objects()
    frame.attrs["ci_prob"] = ci_prob
    return frame


def _contrasted(seen: Floats, weight: Floats) -> list[Any]:
    """Each value of a number that has few, since they may be codes with no line through them; else two."""
    values = np.unique(seen)
    n_rows = weight.sum() if is_whole(weight) else len(seen)
    if len(values) <= FEW_VALUES and (is_whole(values) or 2 * len(values) <= n_rows):
        return [as_written(value) if is_whole(values) else value for value in values.tolist()]
    return _ends(seen, weight, _CONTRAST)


def _ends(seen: Floats, weight: Floats, quantiles: list[float]) -> list[Any]:
    """Two of the column's own cells: at these quantiles, or if those are alike, at its very ends."""
    if not len(seen):
        return []
    low, high = np.quantile(seen, quantiles, method="inverted_cdf", weights=weight)
    ends = np.unique([low, high] if low < high else [seen.min(), seen.max()]).tolist()
    return list(map(as_written, ends) if is_whole(seen) else ends)


def _grid(seen: Floats, weight: Floats, n_points: int) -> list[Any]:
    values = np.unique(seen)
    if len(values) <= n_points:
        return list(values.tolist())
    low, high = _ends(seen, weight, _CURVE)
    grid = np.linspace(low, high, n_points)
    return list(np.unique(grid if (values % 1).any() else grid.round()).tolist())
