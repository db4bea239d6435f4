"""The base learner of Gebel and Weihs: a small network, tuned by 3-fold search."""

import threading
import warnings
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from latentzoo.arguments import check_count, check_positive, is_auto, read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.kernels.inputs import labelled_rows, new_rows
from latentzoo.metrics.forecasts import row_losses
from latentzoo.storage.registry import storable
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.labels import read_groups
from latentzoo.tables.rows import Rows

_HIDDEN = (3, 10)
_ALPHAS = (1.0, 0.1, 0.01)
_FOLDS = 3
_FILTER_LOCK = threading.Lock()  # warning filters are global, so threads take turns to change them


@storable("NetworkClassifier")
class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """scikit-learn's network with one hidden layer, on standardised features.

        y ~ Categorical(softmax(V tanh(W x + a) + b))

    Args:
        n_hidden: The number of hidden units. `"auto"` tries 3 and 10.
        alpha: The weight decay. `"auto"` tries 1, 0.1 and 0.01. Both searches minimise the log loss over
            three stratified folds.
        max_iter: The number of L-BFGS iterations at which training stops, converged or not.
        random_state: Seeds the folds and the starting weights.

    Attributes:
        n_hidden_: The number of hidden units in use.
        alpha_: The weight decay in use.
        network_: The fitted `MLPClassifier`.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        alpha: float | str = "auto",
        max_iter: int = 200,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the settings that were left open, holding out any `groups` whole, and train on all rows."""
        check_count("n_hidden", self.n_hidden, auto=True)
        check_count("max_iter", self.max_iter)
        check_positive("alpha", self.alpha, zero=True, auto=True)
        rows, self.classes_, numbers = labelled_rows(self, X, y)
        self.scaler_ = StandardScaler().fit(rows)
        x, rng = np.asarray(self.scaler_.transform(rows)), read_seed(self.random_state)
        seed = int(rng.integers(2**31))
        group = None if groups is None else read_groups(X, pd.RangeIndex(len(x)), groups)
        table = Rows(x, numbers, np.ones(len(x)), len(self.classes_), groups=group)
        folds = tuning_folds(table, _FOLDS, rng)

        def held_out_loss(settings: tuple[int, float]) -> float:
            def predict(train: Rows, test: Rows, _: int) -> Any:
                return self._train(train.x, train.y, *settings, seed).predict_proba(test.x)

            return row_losses(folds.run(predict, table), numbers[folds.tested]).sum() if folds else 0.0

        sizes = _HIDDEN if is_auto(self.n_hidden) else (int(self.n_hidden),)
        grid = list(product(sizes, _ALPHAS if is_auto(self.alpha) else (float(self.alpha),)))
        self.n_hidden_, self.alpha_ = grid[0] if len(grid) == 1 else min(grid, key=held_out_loss)
        self.network_ = self._train(x, numbers, self.n_hidden_, self.alpha_, seed)
        self.n_iter_ = self.network_.n_iter_
        return self

    def predict_proba(self, X: Any) -> Any:
        """The network's outputs."""
        rows = new_rows(self, X)
        return self.network_.predict_proba(np.asarray(self.scaler_.transform(rows)))

    def predict(self, X: Any) -> Any:
        """The class with the largest output."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _train(self, x: Floats, y: Ints, n_hidden: int, alpha: float, seed: int) -> Any:
        network = MLPClassifier(
            (n_hidden,), "tanh", solver="lbfgs", alpha=alpha, max_iter=self.max_iter, random_state=seed
        )
        with _FILTER_LOCK, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lbfgs failed", ConvergenceWarning)
            return network.fit(x, y)
