"""Localized linear discriminant analysis."""

import copy
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from latentzoo.arguments import check_choice, check_count, check_flag, check_positive, is_auto, read_seed
from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError, warn
from latentzoo.estimators.explaining import Explaining
from latentzoo.inference.diagnostics import ESS_LIMIT, Diagnosis
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.inference.settings import Settings
from latentzoo.memory import require_memory
from latentzoo.numerics.localized import search
from latentzoo.numerics.localized.draws import CommonNumbers
from latentzoo.numerics.localized.neighbours import KERNELS
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.numerics.localized.reference import Reference, column_scale, usable_rows
from latentzoo.numerics.localized.typicality import Isolation
from latentzoo.parallel import progress
from latentzoo.predictive.decisions import shift_prior
from latentzoo.prior_settings import check_prior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Rows
from latentzoo.tables.training import Reading, read_training

_NO_JOINT_MODEL = "LocalizedLDA fits a model around each query and has no single PyMC model"


@storable("LocalizedLDA")
class LocalizedLDA(Explaining):
    """Linear discriminant analysis, fitted afresh around each row that it classifies.

        w_i = exp(-gamma d_i / d_n)     for the n training rows nearest to the query, at distances d_i
        y ~ Categorical(shares)         x | y=k ~ Normal(mean_k, covariance),  row i counting w_i times

    The method is that of Czogiel et al. (2006), with a conjugate prior that keeps every local fit regular.
    Whatever is left at "auto" is chosen by leave-one-out log loss. An interval shows how far the rows near
    the query settle its probability; it leaves out the doubt about the neighbourhood and prior.

    A query's missing cells are left out of its distances and integrated out of its local model. Missing
    training cells enter through their conditional mean and covariance under ordinary LDA. Unlabelled rows
    help to set the units and `typicality`, but are nobody's neighbours.

    Args:
        n_neighbors: The size of a neighbourhood. Rows tied with the last one are included, and a number
            beyond the table's size means all rows.
        gamma: How fast the weights fall with distance. At 0 all neighbours count equally.
        kernel: "exponential", "gaussian", "triangular", "epanechnikov" or "tricube".
        standardize: Whether distances are in standard deviations, or in the columns' own units.
        local_shares: "weighted" estimates the class shares in each neighbourhood; "equal" does not.
        df: Scores the classes with Student-t tails of this many degrees of freedom; None for Gaussian.
        temperature: Divides the log probabilities, so that a value above 1 makes them more modest.
        kinds: As in `LatentClassifier`. A category enters as 0/1 codes of its 20 commonest levels.
        inference: "gibbs" draws from each query's conjugate posterior; "em" plugs in its mean.
        prior: A `LocalPrior`; None for the default one with `covariance_rows` tuned; or "flat" for the
            unshrunk estimators of R's klaR, under which "auto" means Gaussian tails and temperature 1.
        class_prior: The class shares where the model is used, if they differ from those in training.
        chains: With `draws`, the shape of the sample. All draws are independent.
        draws: The number of draws in each chain.
        tune: Has no effect, since exact draws need no warm-up. Every estimator in the zoo accepts it.
        n_init: Has no effect either, since nothing is restarted.
        max_iter: The most iterations of the EM for missing training cells.
        tol: That EM stops once no cell's mean or spread moves by more than this many standard deviations.
        random_state: Seeds the draws. Nothing else is random.
        n_jobs: The number of threads; -1 for all cores.
        progressbar: Whether to show the search's progress; by default, only on a terminal.

    Attributes:
        classes_: The class labels, sorted.
        n_neighbors_: The size of the neighbourhood in use.
        gamma_: The gamma in use.
        prior_: The prior in use, or "flat".
        df_: The best degrees of freedom, or None. Where they were tuned, the draws use other values too.
        temperature_: The best temperature; likewise.
        search_: Leave-one-out scores for each neighbourhood that was tried; empty if nothing was tuned.
        converged_: Whether `diagnose()` found nothing wrong.
        n_iter_: The iterations of the EM for missing cells; 1 if there were none.
        schema_: The training table's columns, units and notices.
    """

    prior_type = LocalPrior
    _sizes = ("n_neighbors", "gamma")

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        gamma: float | str = "auto",
        kernel: str = "exponential",
        standardize: bool = True,
        local_shares: str = "weighted",
        df: float | str | None = "auto",
        temperature: float | str = "auto",
        kinds: Kinds = None,
        inference: str = "gibbs",
        prior: LocalPrior | str | None = None,
        class_prior: Any = None,
        chains: int = 4,
        draws: int = 250,
        tune: int = 0,
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune the settings. A weight of 2 in `sample_weight` counts as the row seen twice."""
        self._check_arguments()
        seed = int(read_seed(self.random_state).integers(2**53))
        reading = Reading("local", self.kinds)
        schema, rows = read_training(X, y, sample_weight, standardize=self.standardize, reading=reading)
        self._start_fit(schema)
        self.seed_ = seed if self.inference == "gibbs" else None
        self.sample_shape_ = (1, 1) if self.seed_ is None else (int(self.chains), int(self.draws))
        n_draws, n_classes, p = int(np.prod(self.sample_shape_)), rows.n_classes, rows.n_features
        require_memory(48.0 * p * p, f"A local covariance of {p:,} features", "Use fewer features.")
        require_memory(
            16.0 * n_draws * n_classes * (n_classes + 50),
            f"Making {n_draws:,} draws",
            "Lower draws or chains.",
        )

        usable, scale = usable_rows(rows), column_scale(rows)
        self.reference_ = Reference.of(usable, rows.class_counts, scale, self.max_iter, self.tol)
        self.isolation_ = Isolation.of(rows, scale, self.max_iter, self.tol)
        grid = self._grid(usable.weight)
        rule, self.search_ = grid.middle(), pd.DataFrame(columns=search.COLUMNS)
        if not grid.is_settled:
            with progress("Tuning", len(grid.n_neighbors) * len(grid.gamma), self.progressbar) as bar:
                rule, self.search_ = search.Search(
                    self.reference_, usable, grid, self.seed_, self.n_jobs
                ).run(bar)
        self.rule_, self.n_neighbors_, self.gamma_ = rule, rule.n_neighbors, rule.gamma
        self.prior_, self.df_, self.temperature_ = rule.prior or "flat", rule.df, rule.temperature

        self.n_iter_ = self.reference_.rows.n_iter
        self.diagnosis_ = self._diagnose(n_draws)
        self.converged_ = self.diagnosis_.converged
        if not self.converged_:
            warn(self.diagnosis_.verdict, ConvergenceWarning)
        return self

    def typicality(self, X: Any) -> Floats:
        """The chance that an ordinary row lies at least as far from its nearest training rows.

        It is uniform on (0, 1) for rows like those in training, and near 0 for a row unlike any of them.
        """
        return self.typicality_of(self.encode(X)[0])

    def to_pymc(self, X: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: there is no joint model to hand over."""
        raise InputError(f"{_NO_JOINT_MODEL}; use GaussianClassifier or a mixture classifier to get one.")

    def prior_in_use(self) -> Any:
        return None if isinstance(self.prior_, str) else self.prior_

    def _check_arguments(self) -> None:
        if isinstance(self.inference, str) and self.inference == "nuts":
            raise InputError(f'{_NO_JOINT_MODEL} for NUTS to sample; use inference="gibbs", which is exact.')
        check_choice("inference", self.inference, ("gibbs", "em"))
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("local_shares", self.local_shares, ("weighted", "equal"))
        check_count("n_neighbors", self.n_neighbors, auto=True)
        for name in ("gamma", "temperature", "df"):
            value = getattr(self, name)
            if not (is_auto(value) or (name == "df" and value is None)):
                check_positive(name, value, zero=name == "gamma")
        Settings.of(self)
        check_flag("standardize", self.standardize)
        check_prior(self.prior, LocalPrior, samples=self.inference == "gibbs")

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

    def _diagnose(self, n_draws: int) -> Diagnosis:
        if not self.reference_.rows.converged:
            problem = f"EM for the missing cells was still moving after {self.n_iter_} iterations"
            return Diagnosis(False, f"Not converged: {problem}. Raise max_iter.")
        if self.seed_ is None:
            return Diagnosis(True, "Converged: each local fit is exact. A point estimate gives no intervals.")
        enough = n_draws >= ESS_LIMIT
        verdict = (
            f"Converged: the {n_draws:,} draws are independent and exact, so there are no chains to compare."
            if enough
            else f"Not converged: the effective sample size is only {n_draws}. Raise draws."
        )
        return Diagnosis(enough, verdict, ess=float(n_draws), median_ess=float(n_draws))

    def sample_shape(self) -> tuple[int, int]:
        return self.sample_shape_

    def thinned(self, most: int) -> Self:
        twin = copy.copy(self)
        twin.sample_shape_ = (1, min(most, int(np.prod(self.sample_shape_))))
        return twin

    def _predictor(self) -> Predictor:
        reference, rule, numbers = self.reference_, self.rule_, None
        if self.seed_ is not None:
            numbers = CommonNumbers(self.seed_, int(np.prod(self.sample_shape_)), reference.n_classes)
        return lambda rows: Scores(rule.predict(reference, rows.x, numbers).T)

    def _predictor_under(self, class_prior: Floats) -> Predictor:
        """A local share is the overall share times a local density, so only that first factor is replaced."""
        predictor, trained = self._predictor(), self.rule_.overall_shares(self.reference_)

        def shifted(rows: Rows) -> Scores:
            probability = shift_prior(predictor(rows).probability, trained, class_prior)
            probability[..., np.isnan(rows.x).all(axis=1)] = class_prior[:, None]
            return Scores(probability)

        return shifted

    def typicality_of(self, rows: Rows) -> Floats:
        return self.isolation_.typicality(rows.x)
