"""What any classifier of the zoo can say of itself, for the report, the plots and the command line."""

import inspect
import re
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import is_auto
from latentzoo.errors import InputError, quietly
from latentzoo.inference.engines import ENGINES
from latentzoo.tables.schema import Schema
from latentzoo.words import quoted


class Part(NamedTuple):
    """One fitted model inside a classifier, with the table that it takes."""

    name: str
    """Empty where the model is the whole classifier."""
    model: Any
    X: Any
    """None for a member of a pool that sees ranks, since nothing of it is in the user's units."""


class FeatureTable(NamedTuple):
    """The features that a classifier reads, as the user would write them."""

    cells: pd.DataFrame
    levels: dict[Any, list[Any]]
    """For each category, its levels. The first is the one that the others are set against."""
    left_out: dict[str, str]
    """Why each of the other columns is not used."""

    def find(self, wanted: Any) -> list[Any]:
        """The names of all the features, or of one, or of a list. Unnamed columns also go by number."""
        if wanted is None:
            return list(self.cells)
        found = []
        for given in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
            spellings = [str(given), f"x{given}"]
            if reason := next((self.left_out[name] for name in spellings if name in self.left_out), None):
                raise InputError(f"The model leaves out the column {given!r}: {reason}.")
            if not (names := [name for name in self.cells if str(name) in spellings]):
                raise InputError(f"The model has no feature {given!r}. It has {quoted(self.cells)}.")
            found.append(min(names, key=lambda name: spellings.index(str(name))))
        if not found or len(set(found)) < len(found):
            raise InputError(f"features must list different features, not {wanted!r}.")
        return found


class Described(BaseEstimator):
    """A classifier's kind, sizes, prior and parts.

    Attributes:
        takes_scores: Whether its columns are another classifier's scores.
        models_features: Whether it is one model of the features and the class together.
        is_pool: Whether it weighs several `members_`.
        prior_type: The dataclass that `prior` takes, if it has one.
    """

    takes_scores: ClassVar[bool] = False
    models_features: ClassVar[bool] = False
    is_pool: ClassVar[bool] = False
    prior_type: ClassVar[type | None] = None
    _sizes: ClassVar[tuple[str, ...]] = ()

    schema_: Schema

    @property
    def has_graph(self) -> bool:
        """Whether it is one PyMC model, whose likelihood the draws were fitted to."""
        return False

    @property
    def kinds_(self) -> dict[str, str]:
        """The kind of each column that the fit uses."""
        return self.schema_.kinds

    def statement(self) -> tuple[str, list[str]]:
        """The model in a sentence, and its equations. They open the docstring, so are written only there."""
        summary, block = [*(inspect.getdoc(type(self)) or "").split("\n\n"), ""][:2]
        pieces = re.split(r"\n| {4,}(?![ ~=])", re.sub(r"```\w*", "", block))
        equations = [" ".join(piece.split()) for piece in pieces if piece.strip()]
        return " ".join(summary.split()).replace("`", ""), equations * block.startswith(("```", "    "))

    def idle_settings(self) -> set[str]:
        """The fields of the prior that play no part in this fit."""
        return set() if self.schema_.coding and self.schema_.coding.layout.tables else {"level_rows"}

    def wrapped(self) -> Any:
        """The estimator whose scores it calibrates, as it was given; or None."""
        return None

    def fitted_by(self) -> str | None:
        """The engine's name in a sentence."""
        return ENGINES[self.inference].title if hasattr(self, "inference") else None

    def sizes(self) -> dict[str, Any]:
        """The value in use of each argument that may be "auto"."""
        return {name: getattr(self, f"{name}_") for name in self._sizes}

    def chosen_sizes(self) -> dict[str, Any]:
        """Those of `sizes` that were set from the data."""
        return {name: value for name, value in self.sizes().items() if is_auto(getattr(self, name))}

    def settled_copy(self) -> Self:
        """An unfitted copy that will not choose its sizes again."""
        copy: Self = clone(self).set_params(**self.chosen_sizes())
        return copy

    def prior_in_use(self) -> Any:
        """The prior as its dataclass, or None if it has none."""
        prior = getattr(self, "prior", None)
        return None if isinstance(prior, str) or self.prior_type is None else prior or self.prior_type()

    def stated_priors(self) -> dict[str, str]:
        """In words, each prior that `prior_in_use` does not account for, such as those from `priors`."""
        return {}

    def with_scaled_prior(self, factor: float) -> Self | None:
        """A `settled_copy` with a prior `factor` times as strong, or None if it has none to scale."""
        prior = self.prior_in_use()
        return None if prior is None else self.settled_copy().set_params(prior=prior.scaled(factor))

    def parts(self, X: Any) -> list[Part]:
        """The zoo's fitted models inside it, the most important first."""
        return [Part("", self, X)]

    def feature_table(self, X: Any) -> FeatureTable:
        """The features of `X`, in a table that the classifier takes again when its cells are changed."""
        check_is_fitted(self)
        if self.takes_scores:
            raise InputError(
                "A calibrator's columns are scores, and one of them means nothing without the others. Ask a "
                "CalibratedClassifier, which sees the features."
            )
        schema = self.schema_
        given = schema.select(X, type(self).__name__)
        levels = {
            name: column.reference_first
            for name, column in schema.described.items()
            if column.kind == "categorical" or column.text is not None
        }
        return FeatureTable(schema.frame(given.values, given.index), levels, schema.left_out)

    def was_fitted_to(self, X: Any, y: Any) -> bool:
        """Whether these are the training rows, unweighted, as far as a model that keeps none can tell."""
        if not self.__sklearn_is_fitted__():
            return False
        schema = self.schema_
        try:
            with quietly():
                rows, cells = schema.rows(X, y), schema.select(X).values
        except InputError:
            return False
        if len(rows) != schema.n_rows or not np.array_equal(rows.class_counts, schema.class_counts):
            return False
        location, scale = schema.cell_moments
        if not location.any():  # a model that works in raw units keeps no column means
            return True
        with np.errstate(over="ignore"):
            x = np.ma.masked_invalid((cells - location) / scale)
        tolerance = 1e-5 + 1e-14 * np.abs(location) / scale
        return bool((np.abs([x.mean(axis=0).filled(1), x.std(axis=0).filled(0) - 1]) < tolerance).all())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "diagnosis_")
