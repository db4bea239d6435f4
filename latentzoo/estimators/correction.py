"""A Gaussian process on top of other models' held-out probabilities: a discrepancy term.

The idea is that of Kennedy and O'Hagan (2001). The pool and `check_fit` both rest on it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError, quietly
from latentzoo.estimators.process import GPClassifier
from latentzoo.models.regression import PoolPrior, RegressionModel
from latentzoo.numerics.softmax import log_softmax
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.labels import read_weights
from latentzoo.tables.rows import UNLABELLED, Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import Reading, read_training

_FLOOR = 1e-4  # so that no member can rule a class out on its own


def floored_log(probability: Floats) -> Floats:
    """The logarithm that a member's evidence is taken with."""
    return np.log(probability + _FLOOR)


@storable("Correction")
class Correction(GPClassifier):
    """The regression of the class on some models' evidence and on smooth functions of the features.

    It belongs to one table. The other arguments are as in `AutoClassifier`.

    Args:
        held_out: Each model's probabilities (row, class) for that table, from fits that did not see the row.
            A row that was never held out has NaN, and counts as unlabelled.
    """

    prior_type = PoolPrior
    _radial_coefficients = 200
    kernel, n_basis, tol, thin = None, "auto", 1e-6, "auto"

    held_out: dict[str, Floats]

    def __init__(
        self,
        held_out: dict[str, Floats],
        *,
        site: str | int | None = None,
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: PoolPrior | None = None,
        chains: int = 4,
        draws: int = 250,
        tune: int = 50,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def labelled_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Rows:
        return self._with_evidence(super().labelled_rows(X, y, sample_weight), self.schema_, slice(None))

    def has_evidence_on(self, X: Any, y: Any) -> bool:
        """Whether this is its table, row for row."""
        try:
            with quietly():
                rows = self.schema_.rows(X, y)
        except InputError:
            return False
        if len(rows) != len(self.used_):
            return False
        return bool(np.isclose(_fingerprint(rows.take(self.used_)), self.fingerprint_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Correction":
        super().fit(X, y, sample_weight)
        self.used_ = self._used(sample_weight)
        self.fingerprint_ = _fingerprint(self.schema_.rows(X, y).take(self.used_))
        return self

    def _used(self, sample_weight: Any) -> Any:
        return read_weights(sample_weight, len(next(iter(self.held_out.values())))) > 0

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Rows]:
        schema, rows = read_training(
            X, y, sample_weight, reading=Reading("regression", self.kinds, "auto", self.site)
        )
        return schema, self._with_evidence(rows, schema, self._used(sample_weight))

    def _with_evidence(self, rows: Rows, schema: Schema, which: Any) -> Rows:
        logs = floored_log(np.stack(list(self.held_out.values()), axis=1)[which])
        evidence, untested = logs - np.log(schema.class_shares), np.isnan(logs[:, 0, 0])
        return replace(rows, y=np.where(untested, UNLABELLED, rows.y), evidence=np.nan_to_num(evidence))

    def _build_model(self, data: Data, rng: np.random.Generator) -> RegressionModel:
        model = super()._build_model(data, rng)
        return replace(model, members=list(self.held_out), log_share=np.log(self.schema_.class_shares))

    def _expected(self, rows: Rows) -> Floats:
        assert rows.evidence is not None
        return np.exp(log_softmax(np.log(self.schema_.class_shares) + rows.evidence.mean(axis=1), axis=1))


def _fingerprint(rows: Rows) -> float:
    return float(np.cos(np.arange(len(rows))) @ (rows.y + np.tanh(np.nan_to_num(rows.x)).sum(axis=1)))
