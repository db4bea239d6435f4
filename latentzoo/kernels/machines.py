"""The kernel methods of the paper that scikit-learn lacks."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import OneClassSVM
from sklearn.utils.validation import validate_data

from latentzoo.arguments import check_count, check_number
from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError, warn
from latentzoo.kernels.inputs import gram_matrix, labelled_rows, new_rows
from latentzoo.kernels.kernel import InvariantKernel
from latentzoo.memory import require_memory

type Kernel = Callable[[Floats, Floats], ArrayLike] | None


class KernelNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """A vote of the nearest rows, where the squared distance is `k(x, x) + k(y, y) - 2 k(x, y)`.

    Parameters
    ----------
    kernel
        A function `kernel(X, Y)` that returns the Gram matrix; the ordinary RBF kernel by default.
    n_neighbors
        The number of rows that vote.
    """

    def __init__(self, kernel: Kernel = None, n_neighbors: int = 1) -> None:
        self.kernel = kernel
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Remember the rows and their classes."""
        check_count("n_neighbors", self.n_neighbors)
        rows, self.classes_, self.codes_ = labelled_rows(self, X, y)
        self.X_fit_ = rows.copy()
        if self.n_neighbors > len(self.X_fit_):
            raise InputError(f"n_neighbors is {self.n_neighbors}, but there are {len(self.X_fit_)} rows.")
        _gram(self.kernel, self.X_fit_[:2], self.X_fit_[:1])  # a kernel that cannot work fails now
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's share of the votes."""
        rows = new_rows(self, X)
        kernel = InvariantKernel() if self.kernel is None else self.kernel
        if isinstance(kernel, InvariantKernel) and kernel.base != "polynomial":
            # These bases rank rows as D does, and D does not underflow into ties as an RBF kernel can.
            remoteness = kernel.distances(rows, self.X_fit_)
        else:
            diagonal = _diagonal(kernel, self.X_fit_)
            remoteness = (diagonal - diagonal.min()) - 2 * _gram(kernel, rows, self.X_fit_)
            remoteness -= remoteness.min(axis=1, keepdims=True)
        # Distances among the training rows are never used, so a view of zeros stands in for them.
        unused = np.broadcast_to(0.0, (len(self.X_fit_),) * 2)
        voters = KNeighborsClassifier(self.n_neighbors, metric="precomputed").fit(unused, self.codes_)
        return np.asarray(voters.predict_proba(remoteness))

    def predict(self, X: ArrayLike) -> Labels:
        """The class with the most votes."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])


class KernelPerceptron(ClassifierMixin, BaseEstimator):
    """The dual perceptron, `f(x) = sum_i a_i k(x, x_i)`: each mistake on row i adds its sign to a_i.

    Rows are visited in the order given, and more than two classes are fitted one against the rest.
    There is no intercept beyond what the kernel supplies.

    Parameters
    ----------
    kernel
        A function `kernel(X, Y)` that returns the Gram matrix; the ordinary RBF kernel by default.
    max_iter
        The most passes over the rows.

    Attributes
    ----------
    dual_coef_
        The weights a, of shape (tasks, training rows). Two classes make one task.
    n_updates_, n_iter_, converged_
        The mistakes corrected in all tasks, the passes made, and whether the last pass was faultless.
    """

    def __init__(self, kernel: Kernel = None, max_iter: int = 1000) -> None:
        self.kernel = kernel
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Correct mistakes until a whole pass makes none."""
        check_count("max_iter", self.max_iter)
        rows, self.classes_, codes = labelled_rows(self, X, y)
        self.X_fit_ = rows.copy()
        gram = _gram(self.kernel, self.X_fit_, self.X_fit_)
        positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))
        runs = [_perceptron(gram, np.where(codes == code, 1.0, -1.0), self.max_iter) for code in positives]
        weights, passes, converged = zip(*runs, strict=True)
        self.dual_coef_, self.n_iter_, self.converged_ = np.array(weights), max(passes), all(converged)
        self.n_updates_ = int(np.abs(self.dual_coef_).sum())
        if not self.converged_:
            warn(
                f"The perceptron still made mistakes in pass {self.max_iter}. The kernel may not separate "
                "the classes: raise max_iter, or use an SVM.",
                ConvergenceWarning,
            )
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Margins: one per row for two classes (positive for the second), otherwise one per class."""
        rows = new_rows(self, X)
        used = self.dual_coef_.any(axis=0)
        margins: Floats = _gram(self.kernel, rows, self.X_fit_[used]) @ self.dual_coef_[:, used].T
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(self, X: ArrayLike) -> Labels:
        """The class with the largest margin."""
        margins = self.decision_function(X)
        return np.asarray(
            self.classes_[(margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(1)]
        )


class EnclosingHypersphere(OutlierMixin, BaseEstimator):
    """The smallest sphere in the kernel's feature space that holds most rows. Rows outside it are novel.

    Parameters
    ----------
    kernel
        A function `kernel(X, Y)` that returns the Gram matrix; the ordinary RBF kernel by default.
    nu
        The largest share of the training rows that may lie outside. Zero encloses them all.

    Attributes
    ----------
    support_, support_vectors_, dual_coef_
        The centre is the mean of these training rows in feature space, with these weights.
    radius_, offset_
        The radius, and minus its square.
    """

    def __init__(self, kernel: Kernel = None, nu: float = 0.1) -> None:
        self.kernel = kernel
        self.nu = nu

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the sphere."""
        check_number("nu", self.nu, "at least 0 and below 1", lambda value: 0 <= value < 1)
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        require_memory(3 * 8 * len(rows) ** 2, f"A hypersphere around {len(rows):,} rows", "Use fewer rows.")
        gram = _gram(self.kernel, rows, rows)
        # On minus half the squared distances, the one-class SVM has the sphere's dual problem, even where
        # k(x, x) varies. Dividing by the spread makes the solver's tolerance relative.
        half_diagonal = np.diag(gram) / 2
        similarity = gram - half_diagonal - half_diagonal[:, None]
        spread = -similarity.min() or 1.0
        similarity /= abs(spread)
        solver = OneClassSVM(kernel="precomputed", nu=max(self.nu, 1 / len(rows)), tol=1e-7).fit(similarity)
        self.support_, self.support_vectors_ = solver.support_, rows[solver.support_]
        self.dual_coef_ = solver.dual_coef_[0] / solver.dual_coef_.sum()

        to_centre = gram[:, self.support_] @ self.dual_coef_
        self._centre_norm = to_centre[self.support_] @ self.dual_coef_
        squared = np.diag(gram) - 2 * to_centre + self._centre_norm
        # Only rows at the solver's upper bound may lie outside. Those on the surface must not, by rounding.
        enclosed = np.delete(squared, self.support_[solver.dual_coef_[0] >= 1])
        self.offset_ = -float(enclosed.max() + 1e-9 * abs(spread))
        self.radius_ = float(np.sqrt(max(-self.offset_, 0)))
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the squared distance from the centre."""
        rows = new_rows(self, X)
        to_centre = _gram(self.kernel, rows, self.support_vectors_) @ self.dual_coef_
        return np.asarray(2 * to_centre - _diagonal(self.kernel, rows) - self._centre_norm)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Positive inside the sphere, and negative outside."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Ints:
        """+1 inside the sphere and -1 outside, as in scikit-learn's outlier detectors."""
        return np.where(self.decision_function(X) >= 0, 1, -1)


def _perceptron(gram: Floats, signs: Floats, max_iter: int) -> tuple[Floats, int, bool]:
    weights, margins = np.zeros(len(signs)), np.zeros(len(signs))
    for n_passes in range(1, max_iter + 1):
        position = 0
        while len(wrong := np.flatnonzero(signs[position:] * margins[position:] <= 0)):
            row = position + int(wrong[0])
            weights[row] += signs[row]
            margins += signs[row] * gram[row]
            position = row + 1
        if position == 0:
            return weights, n_passes, True
    return weights, max_iter, False


def _gram(kernel: Kernel, X: Floats, Y: Floats) -> Floats:
    return gram_matrix(InvariantKernel() if kernel is None else kernel, X, Y)


def _diagonal(kernel: Kernel, X: Floats) -> Floats:
    if isinstance(kernel, InvariantKernel):
        return kernel.diag(X)
    blocks = (X[start : start + 64] for start in range(0, len(X), 64))
    return np.concatenate([np.diag(_gram(kernel, block, block)) for block in blocks])
