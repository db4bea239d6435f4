"""Finding out whether a kernel is positive definite on given rows, and mending it if not."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh, eigvalsh
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_positive
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.inputs import as_matrix, as_symmetric
from latentzoo.memory import require_memory


@dataclass(frozen=True)
class Definiteness:
    """The verdict on one Gram matrix. As usual for kernels, "definite" allows zero eigenvalues.

    `negative_share` is the part of the sum of absolute eigenvalues that the negative ones make up.
    """

    positive_definite: bool
    conditionally_positive_definite: bool
    smallest_eigenvalue: float
    negative_share: float


@dataclass(frozen=True)
class TriangleInequality:
    """The verdict on one distance matrix.

    `n_violations` counts the pairs of rows that a detour brings closer. `worst_triple` is the (i, j, k) with
    the largest `D[i, k] - D[i, j] - D[j, k]`, which is `worst_excess`; None and zero if the inequality holds.
    """

    holds: bool
    n_violations: int
    worst_excess: float
    worst_triple: tuple[int, int, int] | None


def check_definiteness(gram: ArrayLike, tol: float = 1e-9) -> Definiteness:
    """Test `v' K v >= 0` for all v, and for all v that sum to zero, which is all that an SVM needs.

    Negative eigenvalues within `tol` of zero, relative to the largest in size, count as rounding. Failing
    disproves that the kernel is definite; passing speaks only for these rows.
    """
    check_positive("tol", tol, zero=True)
    matrix = _as_gram(gram)
    values = eigvalsh(matrix)
    means = matrix.mean(axis=0)
    centred = eigvalsh(matrix - means - means[:, None] + means.mean(), overwrite_a=True)
    size = np.abs(values).max()
    # A large constant in K is irrelevant after centring, except for the rounding that it leaves.
    conditional = bool(centred[0] >= -tol * np.abs(centred).max() - 1e-14 * size)
    return Definiteness(
        positive_definite=conditional and bool(values[0] >= -tol * size),
        conditionally_positive_definite=conditional,
        smallest_eigenvalue=float(values[0]),
        negative_share=float(np.maximum(-values, 0).sum() / (np.abs(values).sum() or 1)),
    )


def check_triangle_inequality(distances: ArrayLike, tol: float = 1e-7) -> TriangleInequality:
    """Test every triple of rows, allowing `tol` times the largest distance. The time grows as rows^3.

    One violation shows that the distance is not Hilbertian, so that its kernels are not all definite.
    """
    check_positive("tol", tol, zero=True)
    matrix = as_symmetric(distances, "distances")
    slack = tol * matrix.max()
    if matrix.min() < 0 or np.diag(matrix).max() > slack:
        raise InputError("distances must be non-negative, with a zero diagonal. Pass kernel.distances(X).")
    excess = np.array([row - (row[:, None] + matrix).min(axis=0) for row in matrix])
    n_violations = int(np.triu(excess > slack).sum())
    if n_violations == 0:
        return TriangleInequality(True, 0, 0.0, None)
    i, k = divmod(int(excess.argmax()), len(matrix))
    return TriangleInequality(
        False, n_violations, float(excess[i, k]), (i, int((matrix[i] + matrix[k]).argmin()), k)
    )


class SpectrumRepair(TransformerMixin, BaseEstimator):
    """Make a Gram matrix positive definite by a linear map that applies to new rows too.

    With the training matrix `K = V diag(l) V'`, any row k of kernel values becomes `k V diag(s) V'`.
    A training row passed as a new row therefore gets its repaired values exactly.

    Parameters
    ----------
    method
        `"clip"` sets negative eigenvalues to zero, which gives the nearest positive definite matrix.
        `"flip"` reverses their sign, which keeps the information that they hold.

    Attributes
    ----------
    eigenvalues_
        Those of the training matrix, in ascending order.
    negative_vectors_
        The eigenvectors that the repair acts on, as columns.
    """

    def __init__(self, method: Literal["clip", "flip"] = "clip") -> None:
        self.method = method

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the repair from `kernel(X_train)`."""
        if self.method not in ("clip", "flip"):
            raise InputError(f"method must be 'clip' or 'flip', not {self.method!r}.")
        self.eigenvalues_, vectors = eigh(_as_gram(X), overwrite_a=True, driver="evd")
        rounding = len(vectors) * np.finfo(float).eps * np.abs(self.eigenvalues_).max()
        self.negative_vectors_ = vectors[:, self.eigenvalues_ < -rounding]
        self.n_features_in_ = len(vectors)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Repair `kernel(X_new, X_train)`."""
        check_is_fitted(self)
        gram = as_matrix(X, "The Gram matrix")
        if gram.shape[1] != self.n_features_in_:
            raise InputError(
                f"The Gram matrix has {gram.shape[1]} columns, for {self.n_features_in_} training rows. "
                "Pass kernel(X_new, X_train)."
            )
        negative_part = (gram @ self.negative_vectors_) @ self.negative_vectors_.T
        return np.asarray(gram - (1 if self.method == "clip" else 2) * negative_part)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def _as_gram(gram: ArrayLike) -> Floats:
    matrix = as_matrix(gram, "The Gram matrix")
    require_memory(4 * matrix.nbytes, f"The spectrum of {len(matrix):,} rows", "Use a sample of the rows.")
    return as_symmetric(matrix, "The Gram matrix")
