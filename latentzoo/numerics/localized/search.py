"""Choosing the settings of localized LDA by the log loss of rows, or groups, left out one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import SingularFitError
from latentzoo.numerics.localized.draws import CommonNumbers, expected_squared_distance
from latentzoo.numerics.localized.estimates import conjugate_fit, effective_moments, unshrunk_fit
from latentzoo.numerics.localized.link import Evidence
from latentzoo.numerics.localized.neighbours import Neighbours
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.numerics.localized.reference import Reference
from latentzoo.numerics.localized.rule import LocalRule, blocks
from latentzoo.numerics.localized.widening import widening_factor
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.rows import Rows, spread_over_classes

GAMMAS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
PRIORS = tuple(LocalPrior(covariance_rows=rows) for rows in (0.25, 1.0, 4.0, 16.0, 64.0))
DEGREES_OF_FREEDOM = (None, 30.0, 8.0)
TEMPERATURES = tuple(2 ** (step / 4) for step in range(-4, 13))
COLUMNS = (
    *("n_neighbors", "gamma", "covariance_rows", "df", "temperature"),
    *("log_loss", "standard_error", "accuracy", "chosen"),
)

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 8, 2048
_FEWEST_HELD_OUT = 100
_LOG_TEMPERATURE_SD = 0.5  # or classes that the rows happen to separate would call for endless confidence
_FLOOR = 1e-6  # the flat prior gives exact zeros
_TUNING_DRAWS = 64
_BY_CHANCE = 0.1


@dataclass(frozen=True)
class Grid:
    """The values that each setting may take. A setting that the user fixed has one."""

    n_neighbors: Sequence[int]
    gamma: Sequence[float]
    prior: Sequence[LocalPrior | None]
    df: Sequence[float | None]
    temperature: Sequence[float]
    kernel: str
    equal_shares: bool

    @property
    def is_settled(self) -> bool:
        return all(len(v) == 1 for v in (self.n_neighbors, self.gamma, self.prior, self.df, self.temperature))

    def middle(self) -> LocalRule:
        """The rule that a search starts from, and that stands if no row can be held out."""
        return LocalRule(
            n_neighbors=self.n_neighbors[len(self.n_neighbors) // 2],
            gamma=self.gamma[len(self.gamma) // 2],
            kernel=self.kernel,
            prior=self.prior[len(self.prior) // 2],
            df=self.df[0],
            temperature=min(self.temperature, key=lambda value: abs(value - 1)),
            equal_shares=self.equal_shares,
        )


def neighbourhood_sizes(count: Floats) -> list[int]:
    """All rows, or as many as are quick to fit, then half of that, and so on; smallest first."""
    sizes = [int(np.ceil(round(count.mean() * min(len(count), _MOST_NEIGHBOURS), 6)))]
    while sizes[-1] // 2 >= max(_FEWEST_NEIGHBOURS, count.mean() / 2):
        sizes.append(sizes[-1] // 2)
    return sizes[::-1]


@dataclass(frozen=True, eq=False)
class _Units:
    """What is left out together: a group, or else a row with its copies.

    Attributes:
        number: Each row's unit.
        removed: How much of its count goes when its unit is left out.
        class_mates: How much of its class goes then.
        eligible: The rows whose class is left to be learnt.
        largest_group: Its count, or 0 without groups.
    """

    number: Ints
    removed: Floats
    class_mates: Floats
    eligible: Ints
    largest_group: int

    @staticmethod
    def of(rows: Rows) -> "_Units":
        number = np.arange(len(rows)) if rows.groups is None else rows.groups
        removed = _copies_to_remove(rows) if rows.groups is None else rows.weight
        cell = np.unique(number * rows.n_classes + rows.y, return_inverse=True)[1]
        class_mates = np.bincount(cell, removed)[cell]
        eligible = np.flatnonzero(rows.class_counts[rows.y] > class_mates * (1 + 1e-9))
        if rows.groups is None:
            return _Units(number, removed, class_mates, eligible, 0)
        if not len(eligible):  # as in `tuning_folds`
            return _Units.of(replace(rows, groups=None))
        return _Units(
            number, removed, class_mates, eligible, int(np.ceil(np.bincount(number, removed).max()))
        )


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """A block of training rows as queries, each with its unit taken out of the neighbours and the means."""

    x: Floats
    neighbours: Neighbours
    centre: Floats


@dataclass(frozen=True, eq=False)
class _Trial:
    """A rule, its penalised log loss, and its held-out results unless it was singular."""

    rule: LocalRule
    objective: float = np.inf
    loss: Floats | None = None
    probability: Floats | None = None


class Search:
    """Climbs the grid of neighbourhoods, trying every prior, tail and temperature at each step.

    With a `seed` the rule is tuned for the mean of the posterior's draws, and otherwise for plugging in.
    """

    def __init__(
        self,
        reference: Reference,
        usable: Rows,
        grid: Grid,
        seed: int | None,
        most_rows: int,
        n_jobs: int | None,
    ) -> None:
        self.reference, self.grid, self.n_jobs = reference, grid, n_jobs
        self.numbers = None if seed is None else CommonNumbers(seed, _TUNING_DRAWS, reference.n_classes)
        self.class_sizes = np.bincount(usable.y, usable.weight, usable.n_classes)
        self.units = _Units.of(usable)
        chosen = self.units.eligible[
            spread_over_classes(usable.y[self.units.eligible], self._affordable_rows(most_rows))
        ]
        self.y, self.weight, self.unit = usable.y[chosen], usable.weight[chosen], self.units.number[chosen]
        if grid.equal_shares:
            self.weight = self.weight / np.bincount(self.y, self.weight)[self.y]
        self.weight = self.weight / self.weight.sum()
        parts = [chosen[block] for block in blocks(reference, len(chosen), self.reach)]
        self.held_out = parallel_map(lambda rows: self._hold_out(usable.x[rows], rows), parts, n_jobs)
        self.tried: dict[tuple[int, int], _Trial] = {}

    def run(self, bar: Progress) -> tuple[LocalRule, pd.DataFrame]:
        """The best rule, and a table with the best at each neighbourhood that was tried."""
        if not self.held_out:
            return self.grid.middle(), self._table(None)
        shape = len(self.grid.n_neighbors), len(self.grid.gamma)
        steps = list(product(range(shape[0]), range(shape[1])))
        here, best = None, (shape[0] // 2, shape[1] // 2)
        while best != here:
            here = best
            lost = np.isinf(self._visit(here, bar))  # singular, so there is no slope to follow
            for step in steps:
                near = lost or max(abs(step[0] - here[0]), abs(step[1] - here[1])) == 1
                if near and self._visit(step, bar) < self._visit(best, bar) - 1e-6:
                    best = step
        rule = self.tried[best].rule
        if np.isinf(self.tried[best].objective):
            raise SingularFitError(
                "The covariance is singular in every neighbourhood that was tried. Use the default prior "
                'in place of prior="flat" or a very weak one.'
            )
        if self.numbers:
            self.tried[best] = self._weigh_links(rule, self._evidence([rule], self.numbers)[0])
        return self.tried[best].rule, self._table(self.tried[best])

    def widened(self, rule: LocalRule) -> LocalRule:
        """The rule, with its draws widened by how far the held-out rows move in a finer neighbourhood."""
        if not self.held_out:
            return rule
        link = rule.link(self.reference, self.numbers)
        try:
            chosen, finer = (
                link.probability(link.score(self._evidence([each], self.numbers)[0]))
                for each in (rule, rule.finer())
            )
        except SingularFitError:  # a very weak prior leaves nothing to compare with
            return rule
        return replace(rule, widening=widening_factor(chosen, finer, self.weight))

    def _affordable_rows(self, most: int) -> int:
        """Fewer rows are held out where each has very many neighbours to keep, or features to factor."""
        width, p = self.reference.index.width(self.reach), self.reference.rows.x.shape[1]
        return int(np.clip(min(4e6 / width, 1e9 / p**3), _FEWEST_HELD_OUT, most))

    @property
    def reach(self) -> int:
        """A number of neighbours that leaves enough when the query's group is taken out."""
        return max(self.grid.n_neighbors) + self.units.largest_group

    def _hold_out(self, x: Floats, row: Ints) -> _HeldOut:
        reference, units = self.reference, self.units
        found, unit = reference.index.nearest(x, self.reach), units.number[row]
        is_own = units.number[found.row] == unit[:, None]
        count = np.maximum(found.count - is_own * units.removed[found.row], 0.0)
        centre = np.repeat(reference.class_means[None], len(row), axis=0)
        query, member = np.nonzero(unit[:, None] == units.number)
        y = reference.y[member]
        left = self.class_sizes[y] - units.class_mates[member]
        leverage = np.divide(
            units.removed[member], left, out=np.zeros(len(y)), where=left > 1e-9 * self.class_sizes[y]
        )
        np.subtract.at(
            centre, (query, y), leverage[:, None] * (reference.rows.x[member] - reference.class_means[y])
        )
        return _HeldOut(x, replace(found, count=count), centre)

    def _visit(self, step: tuple[int, int], bar: Progress) -> float:
        if step not in self.tried:
            grid = self.grid
            rule = replace(grid.middle(), n_neighbors=grid.n_neighbors[step[0]], gamma=grid.gamma[step[1]])
            rules = [replace(rule, prior=prior) for prior in grid.prior]
            try:
                self.tried[step] = self._calibrate(rules, self._evidence(rules, None))
            except SingularFitError:
                self.tried[step] = _Trial(rule)
            bar.advance()
        return self.tried[step].objective

    def _evidence(self, rules: list[LocalRule], numbers: CommonNumbers | None) -> list[Evidence]:
        """The held-out evidence under rules that differ only in their prior, and so share their moments."""
        reference, rule = self.reference, rules[0]

        def of_block(block: _HeldOut) -> list[Evidence]:
            neighbours, radius = block.neighbours.within(rule.n_neighbors)
            closeness = neighbours.closeness(radius, rule.kernel, rule.gamma)
            if rule.prior is None:
                return [rule.evidence(unshrunk_fit(block.x, reference, neighbours, closeness), None)]
            moments = effective_moments(reference, neighbours, closeness)
            priors = [each.prior for each in rules if each.prior]
            fits = [conjugate_fit(block.x, moments, prior, reference, block.centre) for prior in priors]
            found = [rule.evidence(fit, numbers) for fit in fits]
            if self.numbers is None or numbers:
                return found
            # During the climb, each distance's expectation stands in for its draws.
            return [
                evidence._replace(squared_distance=expected_squared_distance(fit)[..., None])
                for evidence, fit in zip(found, fits, strict=True)
            ]

        by_rule = zip(*parallel_map(of_block, self.held_out, self.n_jobs), strict=True)
        return [Evidence._make(map(np.concatenate, zip(*parts, strict=True))) for parts in by_rule]

    def _calibrate(self, rules: list[LocalRule], evidence: list[Evidence]) -> _Trial:
        """The best of `rules` with its best tails and temperature."""
        trials, start = [], self.grid.temperature.index(self.grid.middle().temperature)
        for (rule, found), df in product(zip(rules, evidence, strict=True), self.grid.df):
            trials.append(self._temper(replace(rule, df=df), found, start))
            start = self.grid.temperature.index(trials[-1].rule.temperature)
        return min(trials, key=lambda trial: round(trial.objective, 9))

    def _temper(self, rule: LocalRule, evidence: Evidence, start: int) -> _Trial:
        """Walk along the temperatures from `start` for as long as the objective falls."""
        score, temperatures = self._score(rule, evidence), self.grid.temperature
        best = self._judge(replace(rule, temperature=temperatures[start]), score)
        for onward in (temperatures[start + 1 :], temperatures[:start][::-1]):
            for temperature in onward:
                trial = self._judge(replace(rule, temperature=temperature), score)
                if trial.objective >= best.objective:
                    break
                best = trial
        return best

    def _weigh_links(self, rule: LocalRule, evidence: Evidence) -> _Trial:
        """The best tails and temperature, with every pair weighted by its held-out likelihood and prior."""
        trials = []
        for df in self.grid.df:
            score = self._score(replace(rule, df=df), evidence)
            trials += [self._judge(replace(rule, df=df, temperature=t), score) for t in self.grid.temperature]
        best = min(trials, key=lambda trial: round(trial.objective, 9))
        weights = np.exp([len(self.y) * (best.objective - trial.objective) for trial in trials])
        plausible = tuple(
            (trial.rule.df or np.inf, trial.rule.temperature, float(weight))
            for trial, weight in zip(trials, weights, strict=True)
        )
        return replace(best, rule=replace(best.rule, plausible=plausible))

    def _score(self, rule: LocalRule, evidence: Evidence) -> Floats:
        """(draw, class, query): with the queries last, sums over the few classes vectorise."""
        return rule.link(self.reference).score(evidence).T.copy()

    def _judge(self, rule: LocalRule, score: Floats) -> _Trial:
        probability = rule.link(self.reference).probability(score).mean(axis=0)
        loss = -np.log(np.maximum(probability[self.y, np.arange(len(self.y))], _FLOOR))
        penalty = (np.log(rule.temperature) / _LOG_TEMPERATURE_SD) ** 2 / (2 * len(self.y))
        return _Trial(rule, float(self.weight @ loss + penalty), loss, probability)

    def _table(self, chosen: _Trial | None) -> pd.DataFrame:
        records = []
        for _, trial in sorted(self.tried.items()):
            rule = trial.rule
            record = vars(rule) | {"df": rule.df or np.inf, "chosen": trial is chosen}
            record["covariance_rows"] = rule.prior.covariance_rows if rule.prior else 0.0
            if trial.loss is not None and trial.probability is not None:
                record["log_loss"] = mean = self.weight @ trial.loss
                record["standard_error"] = np.linalg.norm(
                    np.bincount(self.unit, self.weight * (trial.loss - mean))
                )
                record["accuracy"] = self.weight @ (trial.probability.argmax(axis=0) == self.y)
            records.append(record)
        return pd.DataFrame(records, columns=COLUMNS)


def _copies_to_remove(rows: Rows) -> Floats:
    """How much of each distinct row's count is held out with it.

    Copies normally all go, or they would vouch for each other and the neighbourhood would collapse on to
    them. But where the columns take so few values that a new row would repeat an old one by chance, the
    copies are separate observations, and only one goes.
    """
    if rows.unit != "auto":
        return np.minimum(rows.weight, 1.0)
    chance_copies = np.full(len(rows), float(len(rows)))
    for column in rows.x.T:
        _, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
        chance_copies *= (sizes[level] - 1) / max(len(rows) - 1, 1)
    return np.where(chance_copies > _BY_CHANCE, np.minimum(rows.weight, 1.0), rows.weight)
