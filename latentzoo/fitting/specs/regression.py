"""What the regressions share; the Gaussian process; and the correction that a pool rests on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo import kernels
from latentzoo.arguments import check_count, is_auto
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.fitting.run import ModelFit, ModelSpec
from latentzoo.fitting.setup import Setup
from latentzoo.inference.engines import ENGINES, Engine
from latentzoo.models.regression import RegressionModel
from latentzoo.models.regression_priors import GPPrior, PoolPrior
from latentzoo.numerics.regression.bases import Additive, Basis, GivenKernel, Radial, Ranks
from latentzoo.numerics.regression.filling import Filling
from latentzoo.numerics.regression.fitting import sample_regression
from latentzoo.numerics.regression.relevance import learn_relevance
from latentzoo.numerics.regression.sample import Distinct, principal_axes
from latentzoo.numerics.softmax import log_softmax
from latentzoo.parallel import on_one_thread
from latentzoo.storage.registry import storable
from latentzoo.tables.cells import Reading
from latentzoo.tables.coding import Style
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned
from latentzoo.tables.rows import UNLABELLED, Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import code

_SAMPLE_ROWS = 2000
_GAPS_FOR_A_MARK = 3
_FEWEST_FUNCTIONS = 30
_FLOOR = 1e-4  # so that no member can rule a class out on its own
_TERMS = {
    "slope": ("x @ slope", "slope ~ Normal(0, slope_scale^2) for standardised x"),
    "gap": ("is_missing(x) @ gap", "gap ~ Normal(0, gap_scale^2)"),
    "additive": ("sum_j f_j(x_j)", "f_j ~ GP(0, additive_scale^2 k(x_j, x_j'))"),
    "radial": ("radial(x)", "radial ~ GP(0, radial_scale^2 Matern(|relevance * (x - x')|))"),
}

# The kernels know nothing of saved files, so they are enrolled here. `Continuous` and `Discrete` hold code.
_TRANSFORMATIONS = ("Shift", "Rotation", "Reflection", "Scaling")
for _name in ("InvariantKernel", "TangentDistance", "DynamicTimeWarping", *_TRANSFORMATIONS):
    storable(_name)(getattr(kernels, _name))


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionSpec(ModelSpec):
    """A `RegressionModel`."""

    summary: ClassVar[str]
    model_type: ClassVar[type[RegressionModel]] = RegressionModel
    rough: ClassVar = {"chains": 4, "draws": 7, "tune": 18, "thin": 2}

    @property
    def style(self) -> Style:
        return "regression"

    @property
    def engines(self) -> Mapping[str, Engine]:
        return {**ENGINES, "gibbs": Engine("Hamiltonian Monte Carlo", sample_regression)}

    def fit(self, data: Dataset | Partitioned) -> ModelFit:
        return on_one_thread(lambda: ModelSpec.fit(self, data))

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        rows, coding = data if isinstance(data, Rows) else data.sample, schema.coding
        sample = Distinct.of(rows, self._expected(schema, rows), _SAMPLE_ROWS)
        filling, marked = Filling.of(sample.x), self._marked(schema, data)
        levels = {}
        for j, table in zip(coding.tabled, rows.layout.tables, strict=True):
            name, other = (
                ("site", "(new)") if schema.features[j] == schema.site else (f"by_{table.name}", "(missing)")
            )
            levels[name] = [*table.labels, other]
        smooth = self._smooth_parts(schema, sample, filling) if rows.n_features else {}
        prior, linear = self.model_prior(schema), rows.n_features > 0
        model = self.model_type(rows.n_classes, prior, filling, linear, None, marked, levels, smooth)
        model = self._with_slopes(model, schema, rows.sample)
        model = replace(model, rows_per_column=float(schema.class_counts.sum() / max(model.slopes.n_free, 1)))
        if rows is data and model.linear and model.slopes.shrinkage != "horseshoe":
            model = replace(model, span=_span(model, rows, sample))
        return Setup(spec=self, schema=schema, model=model)

    def statement(self, model: RegressionModel) -> tuple[str, list[str]]:
        known = (
            _TERMS
            | self._slope_words(model)
            | {part: (f"{part}[row's level]", f"{part} ~ Normal(0, {part}_scale^2)") for part in model.levels}
        )
        if isinstance(getattr(model.smooth.get("radial"), "functions", None), GivenKernel):
            known["radial"] = "radial(x)", "radial ~ GP(0, radial_scale^2 kernel(x, x'))"
        terms = [known[part] for part in known if part in model.dims]
        if model.members:
            evidence = "evidence_m = log(p_m(class | x) / share), with weights_m > 0"
            terms.insert(0, ("log share + sum_m weights_m evidence_m(x)", evidence))
        priors = [] if isinstance(model.prior, str) else [prior for _, prior in terms]
        return self.summary, [*self._link_words(model, [term for term, _ in terms]), *priors]

    def _link_words(self, model: RegressionModel, terms: list[str]) -> list[str]:
        return [f"y ~ Categorical(softmax({' + '.join(['intercept', *terms])}))"]

    def _slope_words(self, model: RegressionModel) -> dict[str, tuple[str, str]]:
        return {}

    def _marked(self, schema: Schema, data: Data) -> dict[str, list[int]]:
        """The columns that get a missingness indicator, as in `RegressionModel`."""
        source = schema.coding.source
        gaps = _count_gaps(data) if isinstance(data, Rows) else data.add_up(_count_gaps)
        return {
            schema.features[j]: np.flatnonzero(source == j).tolist()
            for j in np.unique(source[gaps >= _GAPS_FOR_A_MARK])
        }

    def _with_slopes(self, model: RegressionModel, schema: Schema, sample: Rows) -> RegressionModel:
        return model

    def _expected(self, schema: Schema, rows: Rows) -> Floats:
        """The class probabilities that the smooth parts have to improve on."""
        return schema.class_shares

    def _smooth_parts(self, schema: Schema, sample: Distinct, filling: Filling) -> dict[str, Basis]:
        return {}


@storable("ProcessSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessSpec(RegressionSpec):
    """The arguments of `GPClassifier`, and the numbers of rows behind its basis and its relevances."""

    title = "GPClassifier"
    summary = "A Gaussian process on the log odds."
    prior_type: ClassVar[type | None] = GPPrior
    radial_coefficients: ClassVar = 600
    rough: ClassVar = RegressionSpec.rough | {"n_landmarks": 400, "relevance_rows": 300}

    kernel: Any = None
    n_basis: int | str = "auto"
    n_landmarks: int = 800
    relevance_rows: int = 400

    def __post_init__(self) -> None:
        if isinstance(self.prior, str):
            raise InputError(f"A Gaussian process is its prior, so prior cannot be {self.prior!r}. Use None.")
        super().__post_init__()
        check_count("n_basis", self.n_basis, auto=True)
        if not (self.kernel is None or callable(self.kernel)):
            raise InputError(
                f"kernel must be None or a function such as InvariantKernel(), not {self.kernel!r}."
            )

    @property
    def in_own_units(self) -> bool:
        return super().in_own_units or self.kernel is not None

    @property
    def reading(self) -> Reading:
        return replace(super().reading, missing_codes=self.kernel is None)

    def basis_size(self, n_classes: int) -> int:
        """The value of `n_basis` in use."""
        affordable = max(self.radial_coefficients // max(n_classes - 1, 2), _FEWEST_FUNCTIONS)
        return int(affordable if is_auto(self.n_basis) else self.n_basis)

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        assert isinstance(data, Dataset)
        # A transformation goes by position, so even a constant column keeps its place.
        schema, rows = code(self.read(data), self.style, screen=self.kernel is None)
        for name, kind in schema.kinds.items():
            if self.kernel is not None and kind != "continuous" and name != schema.site:
                raise InputError(f"A kernel of your own takes numbers only, and {name!r} is {kind}.")
        return schema, rows

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        setup = replace(super().settle(schema, data, rng), sizes={"n_basis": self.basis_size(data.n_classes)})
        if self.kernel is None:
            return setup
        return replace(setup, model=replace(setup.model, linear=False, span=None, marked={}))

    def _smooth_parts(self, schema: Schema, sample: Distinct, filling: Filling) -> dict[str, Basis]:
        x, size = filling.fill(sample.x), self.basis_size(len(schema.classes))
        landmarks = x[: max(self.n_landmarks, size)]
        if self.kernel is not None:
            given = GivenKernel(self.kernel, schema.location, schema.scale, landmarks)
            if not (basis := Basis.of_kernel(given, size)).width:
                raise InputError("The kernel tells none of these rows apart. Change its settings.")
            return {"radial": basis}
        ranks, known = Ranks.of(sample.x), np.flatnonzero(sample.weight)[: self.relevance_rows]
        additive, radial = learn_relevance(x[known], sample.surprise[known], sample.weight[known], ranks)
        parts = {"radial": Basis.of_kernel(Radial(ranks, radial, landmarks), size)}
        if len(ranks.columns):
            parts["additive"] = Basis.of_functions(Additive(ranks, additive), x, max(size // 3, 1))
        return {part: basis for part, basis in parts.items() if basis.width}


@storable("CorrectionSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectionSpec(ProcessSpec):
    """A Gaussian process on top of other models' held-out probabilities (Kennedy and O'Hagan 2001).

    The pool and `check_fit` both rest on it. It belongs to one table, and takes only a `Dataset` of that.

    Attributes:
        held_out: Each model's probabilities (row, class) for that table, from fits that did not see the row.
            A row that was never held out has NaN, and counts as unlabelled.
        discount: What each row's weight is multiplied by, since its group's other rows say much the same.
        learns_trust: Whether the weights' prior is drawn towards zero where the models show little skill.
    """

    title = "AutoClassifier"
    summary = (
        "A pool of the zoo's models, weighed and corrected by a regression on their out-of-fold predictions."
    )
    prior_type = PoolPrior
    radial_coefficients = 200

    held_out: dict[str, Floats]
    discount: Floats | None = None
    learns_trust: bool = False
    n_landmarks: int = 400
    draws: int = 250
    tune: int = 50

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        assert isinstance(data, Dataset)
        schema, rows = code(self.read(data), self.style)
        return schema, self._with_evidence(schema, rows, data.positions[data.weight > 0])

    def labelled(self, schema: Schema, data: Dataset) -> Rows:
        return self._with_evidence(schema, super().labelled(schema, data), data.positions)

    def encode(self, schema: Schema, X: Dataset) -> tuple[Rows, pd.Index]:
        return self._with_evidence(schema, super().encode(schema, X)[0], X.positions), X.index

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        setup = super().settle(schema, data, rng)
        log_share = np.log(schema.class_shares)
        trust = _trust(data.in_memory().labelled(), log_share) if self.learns_trust else 1.0
        pooled = replace(setup.model, members=list(self.held_out), log_share=log_share, trust=trust)
        return replace(setup, model=pooled)

    def _expected(self, schema: Schema, rows: Rows) -> Floats:
        assert rows.evidence is not None
        return np.exp(log_softmax(np.log(schema.class_shares) + rows.evidence.mean(axis=1), axis=1))

    def _with_evidence(self, schema: Schema, rows: Rows, positions: Any) -> Rows:
        logs = floored_log(np.stack(list(self.held_out.values()), axis=1)[positions])
        evidence, untested = logs - np.log(schema.class_shares), np.isnan(logs[:, 0, 0])
        y, share = (
            np.where(untested, UNLABELLED, rows.y),
            1 if self.discount is None else self.discount[positions],
        )
        return replace(rows, y=y, weight=rows.weight * share, evidence=np.nan_to_num(evidence))


def floored_log(probability: Floats) -> Floats:
    """The logarithm that a member's evidence is taken with."""
    return np.log(probability + _FLOOR)


def _trust(rows: Rows, log_share: Floats) -> float:
    """The posterior mean of a factor on the mean evidence. It is 1 or, as likely, anywhere from 0 to 1."""
    assert rows.evidence is not None
    factors, evidence, truth = (
        np.linspace(0, 1, 21),
        rows.evidence.mean(axis=1),
        (np.arange(len(rows)), rows.y),
    )
    heights = np.array([rows.weight @ log_softmax(log_share + f * evidence, axis=1)[truth] for f in factors])
    heights[-1] += np.log(len(factors) - 1)
    return float(max(factors @ softmax(heights), factors[1]))


def _span(model: RegressionModel, rows: Rows, sample: Distinct) -> Floats | None:
    """As in `RegressionModel`. None if the rows span every direction."""
    is_free = ~model.slopes.is_given
    if is_free.sum() <= len(sample.x):
        return None
    completed = model.complete(rows)
    basis = model.slopes.whitened(model.bases(completed.rows, completed.x)["slope"])[0]
    distinct = basis[np.unique(basis[:, is_free].round(9), axis=0, return_index=True)[1]][:, is_free]
    return principal_axes(distinct, len(distinct))[1] if len(distinct) < is_free.sum() else None


def _count_gaps(rows: Rows) -> Any:
    return (rows.weight * (rows.y != UNLABELLED)) @ np.isnan(rows.x)
