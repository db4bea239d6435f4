"""A user's own model, which a subclass of `ModelClassifier` builds."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentzoo.fitting.run import ModelSpec
from latentzoo.fitting.setup import Setup
from latentzoo.storage.registry import storable
from latentzoo.tables.cells import NUMBERS, Reading
from latentzoo.tables.rows import Data
from latentzoo.tables.schema import Schema


@storable("OwnSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class OwnSpec(ModelSpec):
    """Its graph is written in the table's units, so it takes every number as it is, and no text.

    Attributes:
        estimator: An unfitted copy of the user's.
    """

    takes_gaps = False

    estimator: Any

    @property
    def title(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    @property
    def reading(self) -> Reading:
        return NUMBERS

    @property
    def in_own_units(self) -> bool:
        return True

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        return Setup(spec=self, schema=schema, model=self.estimator._build_model(data, rng))

    def statement(self, model: Any) -> tuple[str, list[str]]:
        return " ".join((inspect.getdoc(self.estimator) or "").partition("\n\n")[0].split()), []
