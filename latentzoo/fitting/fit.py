"""What is to be fitted, and the result. Every classifier of the zoo has one subclass of each."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from latentzoo.arguments import is_auto, read_seed
from latentzoo.arrays import Floats, Labels, Seed
from latentzoo.errors import InputError
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.results import HeldOut
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.engines import ENGINES
from latentzoo.inference.protocol import OwnPriors, Predictor, Scores
from latentzoo.inference.settings import Settings
from latentzoo.parallel import checkpoint, parallel_map
from latentzoo.predictive.decisions import read_class_prior
from latentzoo.storage.codec import unsaved
from latentzoo.tables.cells import Reading, parse
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import Declared
from latentzoo.tables.digest import Match, match
from latentzoo.tables.folds import Folds
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import labelled

BLOCK_NUMBERS = 2_000_000  # draws x classes x rows that one worker holds at a time
_COSTLY_BLOCK_ROWS = 32  # so that even a short table is shared among the workers


@dataclass(frozen=True, eq=False, kw_only=True)
class Spec(Settings):
    """An estimator's arguments, checked as it is made. `LatentClassifier` describes these fields.

    Attributes:
        title: The estimator's name.
        prior_type: The dataclass that `prior` takes, if it has one.
        takes_scores: Whether its columns are another classifier's scores.
        takes_gaps: Whether it predicts with any feature missing.
        takes_dask: Whether it is fitted to a Dask collection as it is.
    """

    title: ClassVar[str]
    prior_type: ClassVar[type | None] = None
    takes_scores: ClassVar[bool] = False
    takes_gaps: ClassVar[bool] = True
    takes_dask: ClassVar[bool] = False

    kinds: Kinds = "auto"
    site: str | int | None = None
    inference: str = "gibbs"
    prior: Any = None
    priors: OwnPriors | None = None
    class_prior: Any = None
    random_state: Seed = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.site, bool) or not isinstance(self.site, str | Integral | None):
            kind = type(self.site).__name__
            raise InputError(f"site must be the name of one of the columns of X, not a {kind}.")

    def fit(self, data: Dataset) -> "Fit":
        """The fit to these rows. Nothing is changed."""
        raise NotImplementedError

    def read(self, data: Dataset) -> Dataset:
        """The dataset parsed, unless it is already."""
        if data.cells:
            return data
        self.shares_among(data.classes)  # refused now, not at the first prediction
        return replace(data, cells=parse(data.table, self.reading, data.weight))

    def shares_among(self, classes: Labels, given: Any = None) -> Floats | None:
        """The class shares to predict under: those given, or else `class_prior`, if there are any."""
        given = self.class_prior if given is None else given
        return None if given is None else read_class_prior(given, classes)

    @property
    def reading(self) -> Reading:
        rest = None if self.in_own_units else "auto"
        return Reading(self.kinds, rest, self.site)

    @property
    def declared(self) -> Declared:
        """What it, or a model inside it, says of the columns."""
        return Declared.of(self.site, self.kinds)

    @property
    def in_own_units(self) -> bool:
        """Whether an argument speaks of the numbers as the user has them, so that none may be bent."""
        return self.names_columns or isinstance(self.prior, str)

    @property
    def names_columns(self) -> bool:
        """Whether a prior or a formula speaks of particular columns."""
        return bool(self.priors)

    def encode(self, schema: Schema, X: Any) -> tuple[Rows, pd.Index]:
        """A table or a `Dataset` as the rows that the fit's predictor takes, and its index."""
        return schema.encode(X, self.title)

    def labelled(self, schema: Schema, data: Dataset) -> Rows:
        """Encoded rows with their labels and weights."""
        return labelled(data.with_classes(schema.classes), self.encode(schema, data)[0])

    def seeded(self, seed: int) -> Self:
        """With this seed, unless it has its own. A generator becomes a number, which folds can share."""
        if isinstance(self.random_state, Integral):
            return self
        own = self.random_state
        return replace(self, random_state=seed if own is None else draw_seed(copy.deepcopy(own)))

    def brief(self, diagnosis: Diagnosis | None = None) -> Self:
        """With shorter chains, for a fit that gives only mean probabilities. `diagnosis` is a full fit's."""
        return self


class Part(NamedTuple):
    """One fitted model inside a classifier, with the table that it takes.

    Attributes:
        name: Empty where the model is the whole classifier.
        fit: The model.
        X: None for a member of a pool that sees ranks, since nothing of it is in the user's units.
    """

    name: str
    fit: Any
    X: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """A fitted classifier. A subclass provides `shape`, `predictor`, `thin` and `statement`.

    Attributes:
        spec: What was fitted.
        schema: The training table's columns, units and notices.
        diagnosis: Whether it converged.
        sizes: The value in use of each argument that may be "auto".
        search: The score of every size that was tried, if any was.
        design: The training rows' weights and groups, which a saved file does not hold.
    """

    spec: Spec
    schema: Schema
    diagnosis: Diagnosis
    sizes: dict[str, Any] = field(default_factory=dict)
    search: pd.DataFrame | None = None
    design: dict[str, Any] | None = field(default=None, metadata=unsaved)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        raise NotImplementedError

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        """A function from encoded rows to their scores under every draw, and under these class shares."""
        raise NotImplementedError

    def thin(self, most: int) -> Self:
        """A copy that predicts from at most so many of the draws."""
        raise NotImplementedError

    def statement(self) -> tuple[str, list[str]]:
        """The model in a sentence, and its equations with only the terms that were fitted."""
        raise NotImplementedError

    def typicality(self, rows: Rows) -> Floats:
        """That of encoded rows; NaN where the model cannot judge it."""
        return np.full(len(rows), np.nan)

    def ranking_among(self, rows: Rows) -> Self:
        """With its training rows for `typicality` to rank by, which a fit to part of a table goes without."""
        return self

    # Predicting.

    @property
    def classes(self) -> Labels:
        return self.schema.classes

    @property
    def n_draws(self) -> int:
        return self.shape[0] * self.shape[1]

    def encode(self, X: Any) -> tuple[Rows, pd.Index]:
        """As `Spec.encode`."""
        return self.spec.encode(self.schema, X)

    def map_scores[T](self, rows: Rows, reduce: Callable[[Scores], T], class_prior: Any = None) -> list[T]:
        """`reduce` of each block's scores, so that draws x rows x classes is never held at once."""
        predictor = self.predictor(self.spec.shares_among(self.classes, class_prior))
        return by_block(rows, lambda block: reduce(predictor(block)), self.n_draws, self.spec.n_jobs)

    def probabilities(self, X: Any) -> Floats:
        """(row, class): the mean over the draws."""
        return np.concatenate(self.map_scores(self.encode(X)[0], lambda s: s.probability.mean(axis=0).T))

    def typicality_of(self, X: Any, rows: Rows | None = None) -> Floats:
        """That of a table, whose encoded `rows` may be there already."""
        return self.reader.typicality(
            self.reader.encode(X)[0] if rows is None or self.reader is not self else rows
        )

    # What it is.

    @property
    def reader(self) -> "Fit":
        """The fit that reads the user's columns, which may be one that this wraps."""
        return self

    @property
    def feature_names(self) -> list[str] | None:
        """The training table's columns, if they had names."""
        return self.schema.columns if self.schema.named else None

    @property
    def allows_nan(self) -> bool:
        """Whether it takes a table with missing cells."""
        return self.spec.takes_gaps

    @property
    def models_features(self) -> bool:
        """Whether it is one model of the features and the class together."""
        return False

    @property
    def used_folds(self) -> bool:
        """Whether it held out rows of its own, so that groups bear on it."""
        return self.search is not None and len(self.search) > 0

    @property
    def engine(self) -> str | None:
        """Its name in a sentence."""
        return ENGINES[self.spec.inference].title

    @property
    def chosen(self) -> dict[str, Any]:
        """Those of `sizes` that were set from the data."""
        return {name: value for name, value in self.sizes.items() if is_auto(getattr(self.spec, name))}

    @property
    def prior(self) -> Any:
        """The prior in use as its dataclass, or None if it has none."""
        prior, kind = self.spec.prior, self.spec.prior_type
        return None if isinstance(prior, str) or kind is None else prior or kind()

    @property
    def stated_priors(self) -> dict[str, str]:
        """In words, each prior that `prior` does not account for, such as those from `priors`."""
        return {}

    def parts(self, X: Any) -> list[Part]:
        """The zoo's fitted models inside it, the most important first."""
        return [Part("", self, X)]

    def feature_table(self, X: Any) -> FeatureTable:
        """The features of `X`, in a table that the fit takes again when its cells are changed."""
        if self.spec.takes_scores:
            raise InputError(
                "A calibrator's columns are scores, and one of them means nothing without the others. Ask a "
                "CalibratedClassifier, which sees the features."
            )
        return FeatureTable.of(self.schema, X, self.spec.title)

    # Fitting again.

    def match(self, data: Dataset) -> Match:
        """How far these are the training rows."""
        return match(self.schema, data)

    def held_out_of(self, data: Dataset) -> tuple[HeldOut, Folds] | None:
        """The held-out probabilities that it made of this very table as it was fitted, and their folds."""
        return None

    def settled(self) -> Spec:
        """What was fitted, with the sizes that were chosen."""
        return replace(self.spec, **self.chosen)

    def refitted(self, spec: Spec, data: Dataset) -> "Fit":
        """The fit of `spec`, which differs from its own in the prior, to the training table."""
        return spec.brief(self.diagnosis).fit(data)

    def with_scaled_prior(self, factor: float) -> Spec | None:
        """`settled`, with a prior `factor` times as strong; or None if it has none to scale."""
        return self.prior and replace(self.settled(), prior=self.prior.scaled(factor))


def by_block[T](rows: Rows, function: Callable[[Rows], T], n_draws: int, n_jobs: int | None) -> list[T]:
    """`function` of each block of rows whose probabilities under every draw can be held at a time."""
    size = int(np.clip(BLOCK_NUMBERS // (n_draws * rows.n_classes), 32, 4096))
    size = _COSTLY_BLOCK_ROWS if rows.layout.has_probit else size

    def run(start: int) -> T:
        checkpoint()
        return function(rows.take(slice(start, start + size)))

    return parallel_map(run, range(0, len(rows), size), n_jobs)


def draw_seed(random_state: Seed) -> int:
    """A number that seeds an inner fit."""
    return int(read_seed(random_state).integers(2**31))
