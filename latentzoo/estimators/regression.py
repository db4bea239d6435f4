"""Logistic regression, the cumulative logit and the Gaussian process."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.fit import Spec
from latentzoo.fitting.specs.linear import LogisticSpec, OrdinalSpec
from latentzoo.fitting.specs.regression import ProcessSpec
from latentzoo.inference.protocol import OwnPriors
from latentzoo.models.regression_priors import GPPrior, LogisticPrior
from latentzoo.numerics.regression.bases import Additive, Radial
from latentzoo.queries import coefficients, predictions
from latentzoo.queries.estimate import Estimate
from latentzoo.queries.summaries import regression
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("LogisticClassifier")
class LogisticClassifier(ModelClassifier):
    """Logistic regression for two classes or more, with coefficients that can be reported.

    ```text
    y ~ Categorical(softmax(intercept + terms(x) @ slope + site[row's site]))
    slope ~ Normal(0, sd^2) for standardised terms        site ~ Normal(0, site_scale^2)
    ```

    By default sd is 2.5, or 7 / sqrt(terms) if that is less. It is widened where the slopes are larger.
    A number is taken as it is given. A missing cell is averaged over values that suit its row and its label.
    The arguments not listed here are as in `LatentClassifier`.

    Args:
        formula: The terms, as in `"cr(age, df=4) + drug * sex + log(creatinine)"`. By default, each column.
        shrinkage: "none" for a weak fixed prior on the slopes; "ridge" or "horseshoe" to learn how far they
            are shrunk, which helps prediction and biases them. "auto" takes a ridge only where there are
            under five rows for each term.
        coef_priors: For a coefficient's name, the mean and the SD of its normal prior: a log odds ratio per
            unit of that term, as in `{"drug": (-0.36, 0.2)}`.
        site: A column whose levels, such as hospitals or subjects, get random intercepts. A level that was
            not seen in training draws its own, and so has wider intervals.
        inference: "gibbs" for the fast sampler, which here is Hamiltonian Monte Carlo; "em" for the mode,
            with any scales set by marginal likelihood; or "nuts".
        prior: A `LogisticPrior`, or "flat" for maximum likelihood under EM.

    Attributes:
        coef_: The posterior mean of the slopes, in log odds per unit of each term. A category has one for
            each level but its reference. Two classes give one row, for the second or the higher; more give
            a row for each, and those sum to zero.
        intercept_: The same for the log odds where every term is zero.
        shrinkage_: The one in use.
    """

    _spec_type: ClassVar[type[Spec]] = LogisticSpec

    def __init__(
        self,
        *,
        formula: str | None = None,
        shrinkage: str = "auto",
        coef_priors: Mapping[str, tuple[float, float]] | None = None,
        site: str | int | None = None,
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: LogisticPrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-8,
        chains: int = 4,
        draws: int = 1000,
        tune: int = 150,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def coef_(self) -> pd.DataFrame:
        return coefficients.mean_line(self._fit)[0]

    @property
    def intercept_(self) -> "pd.Series[float]":
        return coefficients.mean_line(self._fit)[1]

    def odds_ratios(self, ci_prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """The factor by which each feature multiplies the odds of each class against the `reference` class.

        The reference is the first class by default. There is a row for each `feature`, `contrast` and
        `label`, with the `odds_ratio`, `lower` and `upper`. The contrast is one more unit of a number, or a
        level against the reference level. A number inside a function is compared at its quartiles. A column
        in an interaction is taken at each level of the other, or at its median.
        """
        return coefficients.odds_ratios(self._fit, ci_prob, reference)

    def summary(self, ci_prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """Every parameter of the model's equation, as a paper prints it.

        Each has its `kind`, the class `label` whose log odds against the `reference` class it adds to, and
        its `estimate` (the posterior mean), `sd`, `lower` and `upper`. A coefficient also has its
        `odds_ratio` with that interval, the probability `p_positive` that it is above zero, and its `prior`.
        `r_hat` and `chains_agree` judge its draws. The last rows are the constants of the terms, such as a
        spline's knots.
        """
        return regression.summary(self._fit, ci_prob, reference)

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """What each site adds to the log odds, in the columns that `coef_` has as rows.

        The last row is for a site that was not seen in training.
        """
        return coefficients.site_effects(self._fit, ci_prob)


@storable("OrdinalClassifier")
class OrdinalClassifier(LogisticClassifier):
    """The cumulative logit, or proportional odds model, for classes that have an order.

    ```text
    P(y <= k) = logistic(cutpoints[k] - terms(x) @ slope - site[row's site])
    ```

    The labels are numbers, or an ordered categorical. Each term has one odds ratio: that of a higher class,
    wherever the line between the classes is drawn. `check_fit` tells when one is not enough. The arguments
    are those of `LogisticClassifier`.

    Attributes:
        coef_: The posterior mean of the slopes, in one row.
        cutpoints_: The same for the cutpoints. `intercept_` has them with the other sign.
    """

    _spec_type = OrdinalSpec

    @property
    def cutpoints_(self) -> "pd.Series[float]":
        return coefficients.mean_line(self._fit)[1]

    @property
    def intercept_(self) -> "pd.Series[float]":
        return -self.cutpoints_

    def predict_at_least(self, X: Any, ci_prob: float = 0.9) -> Estimate:
        """For each row and each class but the lowest, the probability of that class or a higher one."""
        return predictions.at_least(self._fit, X, ci_prob)


@storable("GPClassifier")
class GPClassifier(ModelClassifier):
    """A Gaussian process on the log odds, at a cost linear in the rows.

    ```text
    y ~ Categorical(softmax(intercept + linear(x) + sum_j f_j(x_j) + radial(x) + site[row's site]))
    radial ~ GP(0, radial_scale^2 Matern(|relevance * (x - x')|))
    ```

    Each part has a learnt scale, so the model is logistic regression where that is enough. The arguments
    not listed here are as in `LogisticClassifier`.

    Args:
        kernel: A function `kernel(X, Y)` that gives a Gram matrix, such as an `InvariantKernel`. It takes the
            place of all three parts, and sees every column but the site, in the table's units.
        n_basis: The most basis functions for the radial part or `kernel`; the additive part gets a third as
            many. "auto" takes 300 for two or three classes, and fewer for more.

    Attributes:
        relevance_: How fast the additive and the radial part vary with each column, against the average one.
        n_basis_: The limit in use.
    """

    _spec_type = ProcessSpec

    def __init__(
        self,
        kernel: Any = None,
        *,
        site: str | int | None = None,
        n_basis: int | str = "auto",
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: GPPrior | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-7,
        chains: int = 4,
        draws: int = 400,
        tune: int = 100,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def relevance_(self) -> pd.DataFrame:
        functions = {part: basis.functions for part, basis in self._fit.model.smooth.items()}
        found = {part: f.relevance for part, f in functions.items() if isinstance(f, Additive | Radial)}
        table = pd.DataFrame(found, pd.Index(self.schema_.axes, name="feature"))
        return table / table.mean()

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """As in `LogisticClassifier`."""
        return coefficients.site_effects(self._fit, ci_prob)
