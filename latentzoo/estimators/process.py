"""The Gaussian process classifier."""

from typing import Any

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.regression import ProcessSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.regression import GPPrior
from latentzoo.numerics.regression.bases import Additive, Radial
from latentzoo.queries import coefficients
from latentzoo.queries.estimate import Estimate
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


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
