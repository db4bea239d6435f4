"""The Gaussian process classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_count, is_auto
from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.estimators.regression import RegressionClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.kernels import (
    DynamicTimeWarping,
    InvariantKernel,
    Reflection,
    Rotation,
    Scaling,
    Shift,
    TangentDistance,
)
from latentzoo.models.regression import GPPrior, RegressionModel
from latentzoo.numerics.regression.bases import Additive, Basis, GivenKernel, Radial, Ranks
from latentzoo.numerics.regression.filling import Filling
from latentzoo.numerics.regression.relevance import learn_relevance
from latentzoo.numerics.regression.sample import Distinct
from latentzoo.storage.registry import storable
from latentzoo.tables.features import require_in_memory
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import Reading, read_training

_RELEVANCE_ROWS = 400
_LANDMARKS = 800
_FEWEST_FUNCTIONS = 30

# The kernels know nothing of saved files, so they are enrolled here. `Continuous` and `Discrete` hold code.
_KERNELS = (InvariantKernel, Shift, Rotation, Reflection, Scaling, TangentDistance, DynamicTimeWarping)
for _kind in _KERNELS:
    storable(_kind.__name__)(_kind)


@storable("GPClassifier")
class GPClassifier(RegressionClassifier):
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

    prior_type = GPPrior
    _sizes = ("n_basis",)
    _radial_coefficients = 600

    def __init__(
        self,
        kernel: Any = None,
        *,
        site: str | int | None = None,
        n_basis: int | str = "auto",
        kinds: Kinds = None,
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
        check_is_fitted(self)
        functions = {part: basis.functions for part, basis in self.model_.smooth.items()}
        found = {part: f.relevance for part, f in functions.items() if isinstance(f, Additive | Radial)}
        table = pd.DataFrame(found, pd.Index(self.schema_.axes, name="feature"))
        return table / table.mean()

    @classmethod
    def affordable_basis(cls, n_classes: int) -> int:
        """What `n_basis="auto"` takes."""
        return max(cls._radial_coefficients // max(n_classes - 1, 2), _FEWEST_FUNCTIONS)

    def _check_arguments(self) -> None:
        if isinstance(self.prior, str):
            raise InputError(f"A Gaussian process is its prior, so prior cannot be {self.prior!r}. Use None.")
        super()._check_arguments()
        check_count("n_basis", self.n_basis, auto=True)
        if not (self.kernel is None or callable(self.kernel)):
            raise InputError(
                f"kernel must be None or a function such as InvariantKernel(), not {self.kernel!r}."
            )

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Data]:
        require_in_memory(X)
        if self.kernel is None:
            return super()._read(X, y, sample_weight)
        # A transformation goes by position, so even a constant column keeps its place.
        kinds = None if is_auto(self.kinds) else self.kinds  # "auto" would bend the columns
        reading = Reading("regression", kinds, site=self.site)
        schema, rows = read_training(X, y, sample_weight, screen=False, reading=reading)
        if coded := [
            name for name, kind in schema.kinds.items() if kind != "continuous" and name != schema.site
        ]:
            raise InputError(
                f"A kernel of your own takes numbers only, and {coded[0]!r} is {schema.kinds[coded[0]]}."
            )
        return schema, rows

    def _build_model(self, data: Data, rng: np.random.Generator) -> RegressionModel:
        affordable = self.affordable_basis(data.n_classes)
        self.n_basis_ = affordable if is_auto(self.n_basis) else int(self.n_basis)
        model = super()._build_model(data, rng)
        return model if self.kernel is None else replace(model, linear=False, span=None, marked={})

    def _smooth_parts(self, sample: Distinct, filling: Filling) -> dict[str, Basis]:
        x, schema = filling.fill(sample.x), self.schema_
        landmarks = x[: max(_LANDMARKS, self.n_basis_)]
        if self.kernel is not None:
            given = GivenKernel(self.kernel, schema.location, schema.scale, landmarks)
            if not (basis := Basis.of_kernel(given, self.n_basis_)).width:
                raise InputError("The kernel tells none of these rows apart. Change its settings.")
            return {"radial": basis}
        ranks, known = Ranks.of(sample.x), np.flatnonzero(sample.weight)[:_RELEVANCE_ROWS]
        additive, radial = learn_relevance(x[known], sample.surprise[known], sample.weight[known], ranks)
        parts = {"radial": Basis.of_kernel(Radial(ranks, radial, landmarks), self.n_basis_)}
        if len(ranks.columns):
            parts["additive"] = Basis.of_functions(Additive(ranks, additive), x, max(self.n_basis_ // 3, 1))
        return {part: basis for part, basis in parts.items() if basis.width}
