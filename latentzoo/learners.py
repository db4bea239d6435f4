"""The least-squares support vector machine, a base learner whose margins can be calibrated."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from latentzoo.arguments import check_positive
from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.kernels.inputs import check_symmetric, gram_matrix, labelled_rows, new_rows
from latentzoo.memory import require_memory
from latentzoo.storage.registry import storable
from latentzoo.tables.labels import read_groups

_N_FOLDS = 3
# Both grids are relative to the spread of the data, so that a change of units changes no margin.
_RELATIVE_C = 10.0 ** np.arange(-2, 4.5, 0.5)
_RELATIVE_GAMMA = 2.0 ** np.arange(-6, 5)
_MATRICES_HELD = 5


@storable("LeastSquaresSVC")
class LeastSquaresSVC(ClassifierMixin, BaseEstimator):
    """Suykens and Vandewalle's least-squares support vector classifier.

    With targets t of -1 and +1, the margin is `f(x) = sum_i a_i k(x, x_i) + b`, where

        (K + I / C) a + b = t,    sum_i a_i = 0.

    More than two classes are fitted one against the rest, with one `C` and one `gamma`. Columns are
    not standardised: put a `StandardScaler` in front if their units differ. If the centred Gram matrix has
    negative eigenvalues, as with tangent distance, their directions are left out of the fit.

    Parameters
    ----------
    C
        The weight of the squared errors; smaller is smoother. `"auto"` chooses it by 3-fold search on the
        squared hinge loss. The folds are stratified and involve no randomness.
    kernel
        `"rbf"`, `"linear"`, `"precomputed"`, or a function `kernel(X, Y)` that returns the Gram matrix.
    gamma
        The RBF kernel is `exp(-gamma |x - x'|^2)`; `"auto"` searches it together with `C`. Other kernels
        do not use it.

    Attributes
    ----------
    C_, gamma_
        The values in use. `gamma_` is None unless the kernel is `"rbf"`.
    dual_coef_
        The weights a, of shape (tasks, training rows). Two classes make one task.
    intercept_
        The offsets b, of shape (tasks,).
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        C: float | Literal["auto"] = "auto",
        *,
        kernel: Literal["rbf", "linear", "precomputed"] | Callable[[Floats, Floats], ArrayLike] = "rbf",
        gamma: float | Literal["auto"] = "auto",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Solve for the margins. With `kernel="precomputed"`, X is the square Gram matrix.

        The search holds out any `groups` whole.
        """
        self._check_settings()
        rows, self.classes_, codes = labelled_rows(self, X, y)
        unit = np.arange(len(rows)) if groups is None else read_groups(X, pd.RangeIndex(len(rows)), groups)
        require_memory(
            _MATRICES_HELD * 8 * len(rows) ** 2,
            f"A least-squares SVM on {len(rows):,} rows",
            "Use fewer rows, or scikit-learn's SVC, which holds no full Gram matrix.",
        )
        targets = np.where(codes[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        if len(self.classes_) == 2:
            targets = targets[:, 1:]

        self.X_fit_ = None if self.kernel == "precomputed" else rows.copy()
        pairwise = self._pairwise(rows)
        check_symmetric(pairwise, "The training Gram matrix")
        self.C_, self.gamma_ = self._search(pairwise, targets, codes, unit)
        weights, self.intercept_ = next(_solve(_gram(pairwise, self.gamma_), targets, np.array([self.C_])))
        self.dual_coef_ = weights.T
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Margins: one per row for two classes (positive for the second), otherwise one per class."""
        rows = new_rows(self, X)
        block_size = max(1, 2**24 // self.dual_coef_.shape[1])
        blocks = (rows[start : start + block_size] for start in range(0, len(rows), block_size))
        margins: Floats = self.intercept_ + np.vstack(
            [_gram(self._pairwise(block), self.gamma_) @ self.dual_coef_.T for block in blocks]
        )
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(self, X: ArrayLike) -> Labels:
        """The class with the largest margin."""
        margins = self.decision_function(X)
        labels: Labels = self.classes_[(margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(1)]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_settings(self) -> None:
        if not callable(self.kernel) and self.kernel not in ("rbf", "linear", "precomputed"):
            raise InputError(
                f"kernel must be 'rbf', 'linear', 'precomputed' or a function, not {self.kernel!r}."
            )
        check_positive("C", self.C, auto=True)
        check_positive("gamma", self.gamma, auto=True)

    def _pairwise(self, rows: Floats) -> Floats:
        """What does not depend on gamma: squared distances for the RBF kernel, else the Gram matrix."""
        if self.X_fit_ is None:
            return rows
        if callable(self.kernel):
            return gram_matrix(self.kernel, rows, self.X_fit_)
        if self.kernel == "rbf":
            return np.asarray(cdist(rows, self.X_fit_, "sqeuclidean"))
        # The intercept absorbs the centre, and products of centred rows do not cancel.
        centre = self.X_fit_.mean(axis=0)
        return np.asarray((rows - centre) @ (self.X_fit_ - centre).T)

    def _search(
        self, pairwise: Floats, targets: Floats, codes: Ints, unit: Ints
    ) -> tuple[float, float | None]:
        gammas: list[float | None]
        if self.kernel != "rbf":
            gammas = [None]
        elif self.gamma == "auto":
            gammas = (_RELATIVE_GAMMA / (pairwise.mean() or 1.0)).tolist()
        else:
            gammas = [float(self.gamma)]
        if self.C != "auto" and len(gammas) == 1:
            return float(self.C), gammas[0]
        if not unit.any():
            raise InputError("All rows are in one group, so none can be held out. Give C and gamma.")

        # Dealing the rows, or groups, of each class in turn stratifies even a class of one or two.
        order = np.argsort(codes[np.unique(unit, return_index=True)[1]], kind="stable")
        folds = (np.argsort(order) % _N_FOLDS)[unit]
        candidates = []
        for gamma in gammas:
            gram = _gram(pairwise, gamma)
            spread = abs(np.diag(gram).mean() - gram.mean()) or 1.0
            costs = _RELATIVE_C / spread if self.C == "auto" else np.array([float(self.C)])
            losses = _held_out_losses(gram, targets, costs, folds)
            candidates.append((losses.min(), float(costs[losses.argmin()]), gamma))
        return min(candidates, key=lambda candidate: candidate[0])[1:]


def _gram(pairwise: Floats, gamma: float | None) -> Floats:
    return pairwise if gamma is None else np.exp(-gamma * pairwise)


def _solve(gram: Floats, targets: Floats, costs: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Weights and intercepts for each C, from one eigendecomposition.

    Centring the Gram matrix removes the constraint on the weights, and makes a conditionally positive
    definite kernel positive definite.
    """
    means = gram.mean(axis=0)
    values, vectors = eigh(gram - means - means[:, None] + means.mean(), overwrite_a=True, driver="evd")
    # A negative eigenvalue would cancel the ridge at some C, and blow the weights up.
    usable = values >= -1e-10 * np.abs(values).max()
    values, vectors = np.maximum(values[usable], 0), vectors[:, usable]
    projected = vectors.T @ (targets - targets.mean(axis=0))
    for cost in costs:
        weights = vectors @ (projected / (values[:, None] + 1 / cost))
        weights -= weights.mean(axis=0)  # a large C magnifies rounding along the constant vector
        yield weights, targets.mean(axis=0) - means @ weights


def _held_out_losses(gram: Floats, targets: Floats, costs: Floats, folds: Ints) -> Floats:
    """The squared hinge loss for each C. It varies smoothly, where the error rate is full of ties."""
    losses = np.zeros(len(costs))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        cross = gram[np.ix_(test, train)]
        solutions = _solve(gram[np.ix_(train, train)], targets[train], costs)
        for index, (weights, intercept) in enumerate(solutions):
            losses[index] += (np.maximum(1 - targets[test] * (cross @ weights + intercept), 0) ** 2).sum()
    return losses
