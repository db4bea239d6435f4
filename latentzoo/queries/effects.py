"""What a change in one feature does to the class probabilities, averaged over a table's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentzoo.arguments import check_count, check_fraction, interval_levels
from latentzoo.arrays import Floats, summarise
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.fit import Fit
from latentzoo.queries import predictions
from latentzoo.tables.labels import check_same_index, read_weights
from latentzoo.words import quoted

_MOST_DRAWS = 400
_VALUES_AT_ONCE = 8
_CONTRAST, _CURVE = [0.1, 0.9], [0.025, 0.975]  # quantiles, since few rows stand behind the very ends
_NOVEL_BELOW, _JUDGED_ROWS = 0.01, 20


def effects(trial: "Trial", features: Any) -> pd.DataFrame:
    """See `Classifier.effects`."""
    fit, records, altered = trial.fit, [], []
    for name, given in trial.asked(features).items():
        values = given or trial.table.levels.get(name) or _ends(*trial.seen(name), _CONTRAST)
        if len(values) < 2:
            continue
        outcomes = trial.outcomes(name, values)
        reference = next(outcomes)
        for value, outcome in zip(values[1:], outcomes, strict=True):
            effect, lower, upper = trial.average(outcome - reference, floor=-1)
            where = {"feature": name, "reference": values[0], "value": value}
            records += trial.records(where, effect=effect, lower=lower, upper=upper)
            altered += [trial.altered(name, each)[:_JUDGED_ROWS] for each in (values[0], value)]
    if not records:
        raise InputError("No feature takes two values in X. Pass more rows, or give the values in features.")
    with quietly():  # in one call, since typicality first simulates ordinary rows
        typicality = fit.typicality_of(pd.concat(altered, ignore_index=True))
    novel = np.where(np.isnan(typicality), np.nan, typicality < _NOVEL_BELOW)
    unfamiliar = novel.reshape(len(altered) // 2, -1).mean(axis=1).repeat(len(fit.classes))
    return _frame(records, trial.ci_prob).assign(unfamiliar=unfamiliar)


def effect_curves(trial: "Trial", features: Any, n_points: int) -> pd.DataFrame:
    """See `Classifier.effect_curves`."""
    check_count("n_points", n_points, 2)
    asked, records = trial.asked(features), []
    for name, given in asked.items():
        values = given or trial.table.levels.get(name) or _grid(*trial.seen(name), n_points)
        for value, outcome in zip(values, trial.outcomes(name, values), strict=True):
            mean, lower, upper = trial.average(outcome, floor=0)
            records += trial.records(
                {"feature": name, "value": value}, probability=mean, lower=lower, upper=upper
            )
    if not records:
        raise InputError("X has no cell of these features. Give their values in features.")
    curves = _frame(records, trial.ci_prob)
    curves.attrs["with_levels"] = [name for name in asked if name in trial.table.levels]
    return curves


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit with fewer draws, and the rows in which a feature is set to one value after another.

    Attributes:
        weight: That of each row of the `table`.
        row_weight: That of each of the `rows`, which may be a sample.
        luck: The standard error of a mean over that sample, for each standard deviation among the rows.
    """

    fit: Fit
    table: FeatureTable
    rows: pd.DataFrame
    weight: Floats
    row_weight: Floats
    luck: float
    ci_prob: float

    @staticmethod
    def of(fit: Fit, X: Any, sample_weight: Any, ci_prob: float, max_rows: int) -> "Trial":
        check_count("max_rows", max_rows, 2)
        check_fraction("ci_prob", ci_prob)
        check_same_index(X, sample_weight, "sample_weight")
        table, rng = fit.feature_table(X), np.random.default_rng(0)
        weight = read_weights(sample_weight, len(table.cells))
        chosen = rng.permutation(np.flatnonzero(weight))[:max_rows]
        row_weight, luck = weight[chosen], np.sqrt(1 / len(chosen) - 1 / np.count_nonzero(weight))
        if luck and np.ptp(weight[weight > 0]):  # a sample in proportion to the weights misses no heavy row
            chosen = rng.choice(len(weight), max_rows, p=weight / weight.sum())
            row_weight, luck = np.ones(max_rows), max_rows**-0.5
        return Trial(
            fit.thin(_MOST_DRAWS), table, table.cells.iloc[chosen], weight, row_weight, luck, ci_prob
        )

    def seen(self, name: Any) -> tuple[Floats, Floats]:
        """A numeric feature's cells that are there, and their weights."""
        cells = self.table.cells[name].to_numpy(dtype=float, na_value=np.nan)
        known = ~np.isnan(cells) & (self.weight > 0)
        return cells[known], self.weight[known]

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
            if levels is None and not (pd.api.types.is_number(value) and np.isfinite(value)):
                raise InputError(f"The values of {name!r} must be numbers, not {value!r}.")
        return values

    def altered(self, name: Any, value: Any) -> pd.DataFrame:
        rows = self.rows.copy()
        rows[name] = pd.Series(value, rows.index, rows[name].dtype if name in self.table.levels else float)
        return rows

    def outcomes(self, name: Any, values: list[Any]) -> Iterator[Floats]:
        """For each value, the probabilities (draw, row, class) with every row's feature set to it."""
        for start in range(0, len(values), _VALUES_AT_ONCE):
            versions = [self.altered(name, value) for value in values[start : start + _VALUES_AT_ONCE]]
            draws = predictions.draws(self.fit, pd.concat(versions, ignore_index=True)).to_numpy()
            yield from np.split(draws.reshape(-1, *draws.shape[2:]), len(versions), axis=1)

    def average(self, by_row: Floats, floor: float) -> Floats:
        """The mean over rows, with its interval. That allows for the luck of a sample of the rows."""
        draws, n_draws = np.average(by_row, axis=1, weights=self.row_weight), len(by_row)
        luck = by_row.mean(axis=0).std(axis=0) * self.luck
        scores = np.random.default_rng(0).permutation(ndtri((np.arange(n_draws) + 0.5) / n_draws))
        return np.clip(summarise(draws + np.outer(scores, luck), interval_levels(self.ci_prob)), floor, 1)

    def records(self, where: dict[str, Any], **by_class: Floats) -> list[dict[str, Any]]:
        return [
            where | {"label": label} | {name: values[k] for name, values in by_class.items()}
            for k, label in enumerate(self.fit.classes.tolist())
        ]


def _frame(records: list[dict[str, Any]], ci_prob: float) -> pd.DataFrame:
    # As objects, so that one feature's level 1 does not become 1.0 beside another's numbers.
    frame = pd.DataFrame(records, dtype=object)
    typed = [name for name in frame if name not in ("reference", "value")]
    frame[typed] = frame[typed].infer_objects()
    frame.attrs["ci_prob"] = ci_prob
    return frame


def _ends(seen: Floats, weight: Floats, quantiles: list[float]) -> list[Any]:
    """Two of the column's own cells: at these quantiles, or if those are alike, at its very ends."""
    if not len(seen):
        return []
    low, high = np.quantile(seen, quantiles, method="inverted_cdf", weights=weight)
    return list(np.unique([low, high] if low < high else [seen.min(), seen.max()]).tolist())


def _grid(seen: Floats, weight: Floats, n_points: int) -> list[Any]:
    values = np.unique(seen)
    if len(values) <= n_points:
        return list(values.tolist())
    low, high = _ends(seen, weight, _CURVE)
    grid = np.linspace(low, high, n_points)
    return list(np.unique(grid if (values % 1).any() else grid.round()).tolist())
