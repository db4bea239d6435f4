"""Logistic regression and the Gaussian process."""

from typing import Any

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.regression import LogisticSpec, ProcessSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.regression import GPPrior, LogisticPrior
from latentzoo.numerics.regression.bases import Additive, Radial
from latentzoo.queries import coefficients
from latentzoo.queries.estimate import Estimate
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("LogisticClassifier")
class LogisticClassifier(ModelClassifier):
    """Multinomial logistic regression, with the amount of shrinkage learnt from the data.

    ```text
    y ~ Categorical(softmax(intercept + x @ slope + site[row's site]))
    slope ~ Normal(0, slope_scale^2) for standardised x        site ~ Normal(0, site_scale^2)
    ```

    The arguments not listed here are as in `LatentClassifier`.

    Args:
        site: A column whose levels, such as hospitals or subjects, get partially pooled intercepts.
            A level that was not seen in training draws its own, and so has wider intervals.
        inference: "gibbs" for the fast sampler, which here is Hamiltonian Monte Carlo; "em" for the mode,
            with the scales set by marginal likelihood; or "nuts".
        prior: A `LogisticPrior`, or "flat" for maximum likelihood under EM.

    Attributes:
        coef_: The posterior mean of the slopes, in log odds per unit of each column, after any power. A
            category has one for each level against its commonest. Two classes give one row, for the second;
            more give a row for each, and those sum to zero.
        intercept_: The same for the log odds where every column is zero or at its commonest level.
    """

    _spec_type = LogisticSpec

    def __init__(
        self,
        *,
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
        level against the first, as in `effects`. A skewed column has a power, so its unit is taken near the
        middle of its cells. The ratios are shrunk by the prior, and are associations, not causes.
        """
        return coefficients.odds_ratios(self._fit, ci_prob, reference)

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """What each site adds to the log odds, in the columns that `coef_` has as rows.

        The last row is for a site that was not seen in training.
        """
        return coefficients.site_effects(self._fit, ci_prob)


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
