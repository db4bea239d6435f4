"""Localized LDA, which tunes its settings and keeps its rows, and has no joint model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from latentzoo.arguments import check_choice, check_count, check_flag, check_positive, is_auto, read_seed
from latentzoo.arrays import Floats
from latentzoo.errors import InputError, warn
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.inference.diagnostics import ESS_LIMIT, SCOPE, Diagnosis
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.memory import require_memory
from latentzoo.numerics.localized import search
from latentzoo.numerics.localized.draws import CommonNumbers
from latentzoo.numerics.localized.neighbours import KERNELS
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.numerics.localized.reference import Reference, column_scale, usable_rows
from latentzoo.numerics.localized.rule import LocalRule
from latentzoo.numerics.localized.typicality import Isolation
from latentzoo.parallel import progress
from latentzoo.predictive.decisions import shift_prior
from latentzoo.prior_settings import check_prior
from latentzoo.storage.deferred import Deferred, resolved
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Rows
from latentzoo.tables.training import code

NO_JOINT_MODEL = "LocalizedLDA fits a model around each query and has no single PyMC model"


@storable("LocalSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class LocalSpec(Spec):
    """The arguments of `LocalizedLDA`, and two that it does not offer.

    Attributes:
        widen_draws: Whether the draws allow for the error of smoothing. Their mean is the same either way,
            so a fit that gives only means, or whose user has a discrepancy of its own, can save the time.
        tuning_rows: The most rows that the search leaves out in turn.
    """

    title = "LocalizedLDA"
    prior_type = LocalPrior

    n_neighbors: int | str = "auto"
    gamma: float | str = "auto"
    kernel: str = "exponential"
    standardize: bool = True
    local_shares: str = "weighted"
    df: float | str | None = "auto"
    temperature: float | str = "auto"
    widen_draws: bool = True
    tuning_rows: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.inference, str) and self.inference == "nuts":
            raise InputError(f'{NO_JOINT_MODEL} for NUTS to sample; use inference="gibbs", which is exact.')
        check_choice("inference", self.inference, ("gibbs", "em"))
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("local_shares", self.local_shares, ("weighted", "equal"))
        check_count("n_neighbors", self.n_neighbors, auto=True)
        check_positive("gamma", self.gamma, zero=True, auto=True)
        check_positive("temperature", self.temperature, auto=True)
        if self.df is not None:
            check_positive("df", self.df, auto=True)
        check_flag("standardize", self.standardize)
        check_prior(self.prior, LocalPrior, samples=self.inference == "gibbs")

    def fit(self, data: Dataset) -> "LocalFit":
        drawn = int(read_seed(self.random_state).integers(2**53))
        seed = drawn if self.inference == "gibbs" else None
        shape = (1, 1) if seed is None else (int(self.chains), int(self.draws))
        schema, rows = code(self.read(data), "local", standardize=self.standardize)
        n_draws, n_classes, p = shape[0] * shape[1], rows.n_classes, rows.n_features
        require_memory(
            48.0 * p * p + 16.0 * n_draws * n_classes * (n_classes + 50),
            f"Making {n_draws:,} draws of a local covariance of {p:,} features",
            "Lower draws or chains, or use fewer features.",
        )
        usable, scale = usable_rows(rows), column_scale(rows)
        reference = Reference.of(usable, rows.class_counts, scale, self.max_iter, self.tol)
        rule, table = self._rule(reference, usable, seed)
        if not (diagnosis := _diagnose(reference, None if seed is None else n_draws)).converged:
            warn(diagnosis.verdict, ConvergenceWarning)
        return LocalFit(
            spec=self, schema=schema, diagnosis=diagnosis, search=table, reference=reference, rule=rule,
            sizes={"n_neighbors": rule.n_neighbors, "gamma": rule.gamma}, seed=seed, sample_shape=shape,
            isolation=Deferred(partial(Isolation.of, rows, scale, self.max_iter, self.tol)),
        )  # fmt: skip

    def brief(self, diagnosis: Diagnosis | None = None) -> Self:
        return replace(self, widen_draws=False)

    def _rule(self, reference: Reference, usable: Rows, seed: int | None) -> tuple[LocalRule, pd.DataFrame]:
        """The rule, and the table of its search. No row is held out unless something needs it."""
        grid, widens = self._grid(usable.weight), self.widen_draws and seed is not None
        rule, table = grid.middle(), pd.DataFrame(columns=search.COLUMNS)
        if grid.is_settled and not widens:
            return rule, table
        held_out = search.Search(reference, usable, grid, seed, self.tuning_rows, self.n_jobs)
        if not grid.is_settled:
            with progress("Tuning", len(grid.n_neighbors) * len(grid.gamma), self.progressbar) as bar:
                rule, table = held_out.run(bar)
        return held_out.widened(rule) if widens else rule, table

    def _grid(self, count: Floats) -> search.Grid:
        def choices(value: Any, tuned: Any) -> Any:
            return tuned if is_auto(value) else [None if value is None else float(value)]

        flat, sizes = isinstance(self.prior, str), search.neighbourhood_sizes(count)
        if not is_auto(self.n_neighbors):
            sizes = [min(int(self.n_neighbors), int(np.ceil(count.sum())))]
        given = self.prior if isinstance(self.prior, LocalPrior) else None
        return search.Grid(
            n_neighbors=sizes,
            gamma=choices(self.gamma, search.GAMMAS),
            prior=search.PRIORS if self.prior is None else [given],
            df=choices(self.df, [None] if flat else search.DEGREES_OF_FREEDOM),
            temperature=choices(self.temperature, [1.0] if flat else search.TEMPERATURES),
            kernel=self.kernel,
            equal_shares=self.local_shares == "equal",
        )


@storable("LocalFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class LocalFit(Fit):
    """The training rows, and the rule that classifies by them.

    Attributes:
        seed: That of the draws, which are made afresh for each query; None for a point estimate.
    """

    reference: Reference
    isolation: Isolation | Deferred[Isolation]
    rule: LocalRule
    seed: int | None
    sample_shape: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.sample_shape

    @property
    def prior(self) -> LocalPrior | None:
        return self.rule.prior

    @property
    def tuned(self) -> dict[str, Any]:
        """The value in use of each argument that the search may set."""
        rule = self.rule
        return self.sizes | {"prior": rule.prior or "flat", "df": rule.df, "temperature": rule.temperature}

    def settled(self) -> Spec:
        """What was fitted, with nothing left to search for."""
        return replace(self.spec, **self.tuned)

    def with_scaled_prior(self, factor: float) -> Spec | None:
        """Tails and a temperature suit one prior, so any that were tuned are tuned again."""
        return None if self.prior is None else replace(super().settled(), prior=self.prior.scaled(factor))

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        reference, rule = self.reference, self.rule
        numbers = None if self.seed is None else CommonNumbers(self.seed, self.n_draws, reference.n_classes)

        def predict(rows: Rows) -> Scores:
            probability = rule.predict(reference, rows.x, numbers).T
            if class_prior is not None:
                # A local share is the overall share times a local density, so only that factor is replaced.
                probability = shift_prior(probability, rule.overall_shares(reference), class_prior)
                probability[..., np.isnan(rows.x).all(axis=1)] = class_prior[:, None]
            return Scores(probability)

        return predict

    def thin(self, most: int) -> Self:
        return replace(self, sample_shape=(1, min(most, self.n_draws)))

    def typicality(self, rows: Rows) -> Floats:
        return resolved(self.isolation).typicality(rows.x)

    def statement(self) -> tuple[str, list[str]]:
        family = "Normal(" if self.rule.df is None else f"StudentT({self.rule.df:g}, "
        weight = f"the {self.rule.kernel} kernel of d_i / d_n, to the power gamma"
        return "Linear discriminant analysis, fitted afresh around each row that it classifies.", [
            f"w_i = {weight}, for the n training rows nearest to the query, at distances d_i",
            "y ~ Categorical(shares)",
            f"x | y=k ~ {family}mean_k, covariance), row i counting w_i times",
        ]


def _diagnose(reference: Reference, n_draws: int | None) -> Diagnosis:
    if not reference.rows.converged:
        problem = f"EM for the missing cells was still moving after {reference.rows.n_iter} iterations"
        return Diagnosis(False, f"Not converged: {problem}. Raise max_iter.")
    if n_draws is None:
        return Diagnosis(True, "Converged: each local fit is exact. A point estimate gives no intervals.")
    enough = n_draws >= ESS_LIMIT
    verdict = (
        f"Converged: the {n_draws:,} draws are independent and exact, so there are no chains to compare. "
        f"{SCOPE}"
        if enough
        else f"Not converged: the effective sample size is only {n_draws}. Raise draws."
    )
    return Diagnosis(enough, verdict, ess=float(n_draws), median_ess=float(n_draws))
