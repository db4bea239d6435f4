"""A pool's candidates, and the view of its table that each one is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.arrays import Bools, Floats, shares
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.fitting.localized import LocalFit, LocalSpec
from latentzoo.fitting.pool.screening import MOST_COLUMNS, best_columns
from latentzoo.fitting.run import ModelSpec
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.fitting.specs.mixtures import DiscriminantSpec, HierarchicalSpec
from latentzoo.fitting.specs.regression import ProcessSpec
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.rows import sparing_small_classes
from latentzoo.tables.schema import Schema
from latentzoo.tables.text import Levels
from latentzoo.tables.training import labelled

_TAILS = 5.0
_MOST_ROWS = 40_000


@storable("Candidate")
@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, and how it sees the pool's table.

    Attributes:
        spec: The model.
        on_ranks: Whether it sees the numbers' normal scores.
        screened: Whether each fit sees only the columns that best tell its classes apart.
        most_rows: The limit on the rows that each fit sees, if it has one.
    """

    spec: Spec
    on_ranks: bool = False
    screened: bool = False
    most_rows: int | None = None

    @property
    def gains_from_ranks(self) -> bool:
        """A Gaussian process sees the ranks already, and MDA's subclasses follow a skewed shape as it is."""
        bends = isinstance(self.spec, ProcessSpec | DiscriminantSpec)
        return not (bends or self.spec.names_columns or isinstance(self.spec.kinds, Mapping))

    def for_folds(self, member: Fit) -> "Candidate":
        """A fold wants only the mean that a few draws give, and localized LDA is not tuned again."""
        if isinstance(member, LocalFit):
            return replace(self, spec=member.settled())
        return replace(self, spec=self.spec.roughly()) if isinstance(self.spec, ModelSpec) else self

    def settled_on(
        self, data: Dataset, schema: Schema, scores: NormalScores | None
    ) -> tuple["Candidate", Dataset]:
        """It with the pool's kinds of column, unless it has its own; and its view of the parsed table."""
        assert data.cells is not None
        # The pool's correction allows for the error of smoothing already.
        spec = replace(self.spec, widen_draws=False) if isinstance(self.spec, LocalSpec) else self.spec
        cells = data.cells.only(schema.kept.tolist())
        kinds = {name: "auto" if own.is_pair else own.kind for name, own in schema.described.items()}
        values, names = schema.known_cells(cells.features.values), schema.features
        if self.on_ranks:
            values = on_ranks(schema, scores, values)
            kinds |= dict.fromkeys(np.array(names)[has_ranks(schema)].tolist(), "continuous")
        follows = is_auto(spec.kinds) and not spec.in_own_units
        cells = replace(
            cells,
            features=replace(cells.features, values=values),
            asked=[
                kinds[name] if follows and (asked is not None or kinds[name] != "continuous") else None
                for name, asked in zip(names, cells.asked, strict=True)
            ],
            readers={
                j: reader
                for j, reader in cells.readers.items()
                if isinstance(reader, Levels) or not self.on_ranks
            },
            codes={} if self.on_ranks else cells.codes,
        )
        # The sites are left to the correction, and a user's own model takes no text.
        unseen = [schema.site] * (spec.site is None) + schema.categories * (not spec.reading.text)
        shown = [name for name in names if name not in unseen]
        if len(shown) < len(names):
            cells = cells.only([names.index(name) for name in shown])
        spec = replace(spec, kinds={name: kinds[name] for name in shown}) if follows else spec
        has_terms = isinstance(spec, LogisticSpec) and spec.names_columns
        if spec.site is not None or has_terms or isinstance(self.spec.kinds, Mapping):
            # It reads the table in its own way.
            cells = spec.read(data.with_table(schema.frame(values)[shown])).cells or cells
        return replace(self, spec=spec), replace(data, cells=cells, is_part=True)

    def fit(self, data: Dataset) -> Fit:
        """The fit to some rows of its view."""
        spec = self.spec
        if self.most_rows is not None and len(data) > self.most_rows:
            spec = replace(
                spec, class_prior=dict(zip(data.classes.tolist(), shares(data.class_counts), strict=True))
            )
            data = data.take(sparing_small_classes(data.y, self.most_rows))
        cells = data.cells
        assert cells is not None
        if not self.screened:
            return spec.fit(data)
        is_category = np.array(
            [kind == "categorical" or j in cells.readers for j, kind in enumerate(cells.asked)]
        )
        cells = cells.only(best_columns(labelled(data, cells.features.values), is_category).tolist())
        kinds = {
            name: kind for name, kind in zip(cells.features.names or (), cells.asked, strict=True) if kind
        }
        return replace(spec, kinds=kinds).fit(replace(data, cells=cells))


def default_candidates(inference: str, n_features: int, n_classes: int) -> dict[str, Candidate]:
    """From rigid to flexible. Sizes are fixed, since the pool does the choosing."""
    common: dict[str, Any] = {"inference": inference, "chains": 4, "draws": 50}
    short: dict[str, Any] = common | {"tune": 24, "thin": 1, "max_iter": 5 if inference == "gibbs" else 50}
    regression: dict[str, Any] = common | {"tune": 30, "thin": 1, "max_iter": 200, "tol": 1e-4}
    member = partial(Candidate, most_rows=_MOST_ROWS)
    process = member(ProcessSpec(n_basis=ProcessSpec().basis_size(n_classes) * 3 // 4, **regression))
    if n_features > MOST_COLUMNS:
        return {
            "screened lda": member(
                GaussianSpec(covariance_type="tied", df=2 * _TAILS, **short), screened=True
            ),
            "screened logistic": member(LogisticSpec(shrinkage="ridge", **regression), screened=True),
            "gp": process,
        }
    return {
        "gaussian": member(GaussianSpec(df=2 * _TAILS, **short)),
        "hm": member(HierarchicalSpec(n_components=4, df=_TAILS, **short)),
        "mda": member(DiscriminantSpec(n_components=12, covariance_type="tied", df=_TAILS, **short)),
        "llda": member(LocalSpec(max_iter=100, tol=0.02, tuning_rows=400, **common)),
        "gp": process,
    }


def has_ranks(schema: Schema) -> Bools:
    """The columns that have normal scores: the numbers, grades among them, that are not categories."""
    return np.array(
        [column.kind != "categorical" and column.text is None for column in schema.coding.columns]
    )


def on_ranks(schema: Schema, scores: NormalScores | None, cells: Floats) -> Floats:
    """The cells, with normal scores in those columns."""
    assert scores is not None
    floors = [
        column.low if column.has_floor and column.had_words else -np.inf for column in schema.coding.columns
    ]
    return np.where(has_ranks(schema), scores(np.maximum(cells, floors)), cells)
