"""A fitted pool: how its members and its correction predict together."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.arguments import read_seed
from latentzoo.arrays import Floats, Ints, evenly_spaced, shares
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.fit import Fit, Part, Spec
from latentzoo.fitting.pool.candidates import Candidate, on_ranks
from latentzoo.fitting.pool.fading import Fading
from latentzoo.fitting.pool.scoring import FoldFits
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.regression import floored_log
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.numerics.anchoring import near_mean
from latentzoo.predictive.decisions import draw_labels, shift_prior, with_empty_rows_at
from latentzoo.storage.codec import unsaved
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.digest import Match
from latentzoo.tables.folds import Folds
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.rows import Rows


@storable("PoolFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class PoolFit(Fit):
    """Its schema gives the cells as they are, and each member codes them in its own way.

    Attributes:
        candidates: What each member was, by name.
        members: Their fits to all the rows.
        correction: The regression on their out-of-fold evidence.
        normal_scores: What the members on ranks see.
        weights: Each member's weight with its 90% interval and its own log loss, the heaviest first.
        failures: The error of each candidate that could not be fitted.
        noise_from: For each draw, the member whose posterior noise it takes.
        noise_share: How much of it. Under 1, since the correction's draws carry some of the same doubt.
        fading: What holds the correction back on emptier rows. A pool from an old file has none.
        own_score: Its held-out probabilities, by position. A pool in a fold or from an old file has none.
        row_names: The training table's index. It may name people, so a saved file does not hold it.
        fold_fits: The fits behind that score, which a saved file does not hold either.
    """

    candidates: dict[str, Candidate]
    members: dict[str, Fit]
    correction: ModelFit
    normal_scores: NormalScores | None
    weights: pd.DataFrame
    failures: dict[str, str]
    noise_from: Ints
    noise_share: float = 0.85
    fading: Fading | None = None
    own_score: HeldOut | None = None
    row_names: pd.Index | None = field(default=None, metadata=unsaved)
    fold_fits: FoldFits | None = field(default=None, metadata=unsaved)

    @property
    def shape(self) -> tuple[int, int]:
        return self.correction.shape

    @property
    def used_folds(self) -> bool:
        return True

    @property
    def generative(self) -> ModelFit:
        """The heaviest generative member that saw the features as they are."""
        for name in self._heaviest():
            if isinstance(member := self.members[name], ModelFit) and member.models_features:
                return member
        raise InputError("No member of this pool is a generative model. Add one, such as 'gaussian'.")

    @property
    def held_out(self) -> HeldOut | None:
        """`own_score` under the rows' names."""
        score = self.own_score
        return score if score is None or self.row_names is None else score.named(self.row_names)

    def held_out_of(self, data: Dataset) -> tuple[HeldOut, Folds] | None:
        score, kept = self.own_score, self.fold_fits
        if score is None or kept is None or self.design is None or self.spec.class_prior is not None:
            return None
        if not (all(self.match(data)) and np.array_equal(self.design["groups"], data.design["groups"])):
            return None
        noise_from = self.noise_from[evenly_spaced(self.n_draws, kept.corrections[0].n_draws)]
        fits = [
            (replace(self, members=members, correction=correction, noise_from=noise_from), rows)
            for members, correction, rows in kept.with_unseen_rows(data)
        ]
        return replace(score.named(data.index), fits=fits), kept.folds

    def correction_of(self, X: object, y: object) -> ModelFit:
        """The correction, for a table that must be the one that it has evidence on."""
        evidence, data = self.correction.spec.held_out, Dataset.read(X, y)  # type: ignore[attr-defined]
        if not (len(data) == len(next(iter(evidence.values()))) and self.match(data).order):
            raise InputError(
                "A pool has out-of-fold predictions only for its training table. Pass that, in order."
            )
        return self.correction

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        trained, draws = self.schema.class_shares, self.correction.posterior.draws
        regression, log_share = self.correction.model.predictor(draws), np.log(trained)[:, None]
        known = {name: pd.Index(self.classes).get_indexer(fit.classes) for name, fit in self.members.items()}
        # Given shares are certain, so the members' doubt about the training shares is then left out.
        predictors = {
            name: self.members[name].predictor(
                self.members[name].spec.shares_among(self.classes[at])
                if class_prior is None
                else trained[at] / trained[at].sum()
            )
            for name, at in known.items()
        }
        noise_size = draws["weights"].sum(axis=1)[:, None, None] * self.noise_share

        def predict(rows: Rows) -> Scores:
            evidence = np.empty((len(predictors), len(trained), len(rows)))
            deviation = np.empty((self.n_draws, *evidence.shape[1:]))
            for m, (name, member) in enumerate(self.members.items()):
                own = np.zeros((member.n_draws, *evidence.shape[1:]))
                seen = self._as_seen_by(member, rows, self.candidates[name].on_ranks)
                own[:, known[name]] = predictors[name](seen).probability
                evidence[m] = floored_log(own.mean(axis=0)) - log_share
                logs, takers = floored_log(own), np.flatnonzero(self.noise_from == m)
                deviation[takers] = logs[takers * len(own) // self.n_draws] - logs.mean(axis=0)
            coded = replace(self._as_seen_by(self.correction, rows), evidence=evidence.transpose(2, 0, 1))
            probability = regression(coded).probability
            mean = probability.mean(axis=0, keepdims=True)
            if self.fading is not None:
                mean = self.fading.faded(mean, rows, self.correction, coded)
            # The weights were learnt for the mean, which added spread would pull towards equal odds.
            noisy = probability * np.exp(noise_size * deviation)
            probability = near_mean(noisy.T, mean.T).T if self.n_draws > 1 else mean
            if class_prior is not None:
                probability = shift_prior(probability, trained, class_prior)
            prior = trained if class_prior is None else class_prior
            return Scores(with_empty_rows_at(prior, probability, np.isnan(rows.x).all(axis=1)))

        return predict

    def thin(self, most: int) -> Self:
        members = {name: member.thin(most) for name, member in self.members.items()}
        noise_from = self.noise_from[evenly_spaced(self.n_draws, most)]
        return replace(self, members=members, correction=self.correction.thin(most), noise_from=noise_from)

    def typicality(self, rows: Rows) -> Floats:
        name = min([*self._heaviest(), *self.members], key=lambda name: self.candidates[name].screened)
        member = self.members[name]
        return member.typicality(self._as_seen_by(member, rows, self.candidates[name].on_ranks))

    def statement(self) -> tuple[str, list[str]]:
        return self.correction.statement()

    def parts(self, X: object) -> list[Part]:
        table = self.feature_table(X).cells
        return [
            Part(f"the member {name}", self.members[name], None if self.candidates[name].on_ranks else table)
            for name in self.weights.index
        ]

    def match(self, data: Dataset) -> Match:
        return self.correction.match(data)

    def refitted(self, spec: Spec, data: Dataset) -> Fit:
        """On its own table only the regression is fitted again, under the prior of `spec`."""
        if self.own_score is None or not all(self.match(data)):
            return super().refitted(spec, data)
        regression = replace(self.correction.spec, prior=spec.prior, random_state=spec.random_state)
        correction = regression.brief(self.diagnosis).fit(data)
        noise_from = pick_members(correction, read_seed(spec.random_state))
        return replace(self, correction=correction, noise_from=noise_from, diagnosis=correction.diagnosis)

    def _as_seen_by(self, fit: Fit, rows: Rows, ranked: bool = False) -> Rows:
        names, schema = self.schema.features, fit.schema
        cells = on_ranks(self.schema, self.normal_scores, rows.x) if ranked else rows.x
        levels = {name: column.text for name, column in self.schema.described.items() if column.text}
        with quietly():
            coded = schema.rows_of(schema.translate(cells, names, levels))
        if rows.withheld is None:
            return coded
        own = pd.Index(names).get_indexer(pd.Index(schema.features))
        return replace(
            coded,
            withheld=rows.withheld[:, own[np.r_[schema.coding.source, schema.coding.tabled]]],
            has_new_level=rows.has_new_level,
        )

    def _heaviest(self) -> list[str]:
        """The members that saw the features as they are, generative ones first, then by weight."""
        names = [name for name in self.weights.index if not self.candidates[name].on_ranks]
        return sorted(names, key=lambda name: not self.members[name].models_features)


def pick_members(correction: ModelFit, rng: np.random.Generator) -> Ints:
    """One for each draw, in proportion to that draw's weights."""
    return draw_labels(shares(correction.posterior.draws["weights"]), rng)
