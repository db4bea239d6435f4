"""Small dense linear algebra and random draws, for use inside compiled kernels.

At these sizes plain loops beat calls to LAPACK, and they compile several times faster than array expressions.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats
from latentzoo.compiling import inlined, inner, lean

_SMALL_PRODUCT = 300  # multiplications, which take as long as a call to BLAS
_INVERSE_FACTORIALS = np.array([1 / math.factorial(order) for order in range(12)])


@inlined
def dot(left: Floats, right: Floats) -> float:
    """The inner product of two vectors."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@lean
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    """target += factor * source, for vectors."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@lean
def add_outer(target: Floats, factor: float, left: Floats, right: Floats) -> None:
    """target += factor * left right'."""
    for i in range(len(left)):
        scaled = factor * left[i]
        for j in range(len(right)):
            target[i, j] += scaled * right[j]


@lean
def add_matrix(target: Floats, factor: float, source: Floats) -> None:
    """target += factor * source, for matrices."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] += factor * source[i, j]


@inner
def assign(target: Floats, source: Floats) -> None:
    """Copy one contiguous array into another of the same shape."""
    for i in range(target.size):
        target.flat[i] = source.flat[i]


@lean
def multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    """out = matrix @ vector."""
    for i in range(matrix.shape[0]):
        total = 0.0
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * vector[j]
        out[i] = total


@inner
def cholesky(matrix: Floats) -> Floats:
    """The lower factor of a positive definite matrix. A pivot lost to rounding is kept just above zero."""
    size = len(matrix)
    lower = np.zeros((size, size))
    for j in range(size):
        for i in range(j, size):
            total = matrix[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(total, 1e-15 * matrix[j, j])) if i == j else total / lower[j, j]
    return lower


@lean
def log_det(lower: Floats) -> float:
    """The log determinant of a matrix, from its Cholesky factor."""
    total = 0.0
    for i in range(len(lower)):
        total += math.log(lower[i, i])
    return 2 * total


@inner
def invert_lower(lower: Floats) -> Floats:
    """The inverse of a lower triangular matrix."""
    size = len(lower)
    result = np.zeros((size, size))
    for i in range(size):
        result[i, i] = 1 / lower[i, i]
        for k in range(i):
            factor = lower[i, k] * result[i, i]
            for j in range(k + 1):
                result[i, j] -= factor * result[k, j]
    return result


@inner
def product(left: Floats, right: Floats) -> Floats:
    """left @ right."""
    if left.size * right.shape[1] > _SMALL_PRODUCT:
        return np.dot(left, right)  # type: ignore[no-any-return]
    result = np.empty((len(left), right.shape[1]))
    for i in range(len(left)):
        for j in range(right.shape[1]):
            total = 0.0
            for k in range(len(right)):
                total += left[i, k] * right[k, j]
            result[i, j] = total
    return result


@inner
def gram(matrix: Floats) -> Floats:
    """matrix' matrix."""
    return product(matrix.T, matrix)


@inner
def inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    return gram(invert_lower(cholesky(matrix)))


@lean
def solve_lower(lower: Floats, vector: Floats) -> None:
    """Replace `vector` by lower^-1 vector."""
    for i in range(len(vector)):
        total = vector[i]
        for k in range(i):
            total -= lower[i, k] * vector[k]
        vector[i] = total / lower[i, i]


@lean
def solve_upper(lower: Floats, vector: Floats) -> None:
    """Replace `vector` by lower'^-1 vector."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        for k in range(i):
            vector[k] -= lower[i, k] * vector[i]


@inner
def gaussian(precision: Floats, linear: Floats, rng: Generator, draw: bool) -> Floats:
    """A draw from, or else the mode of, the density exp(linear' v - v' precision v / 2)."""
    lower = cholesky(precision)
    result = linear.copy()
    solve_lower(lower, result)
    if draw:
        for i in range(len(result)):
            result[i] += rng.standard_normal()
    solve_upper(lower, result)
    return result


@inner
def bartlett(dof: float, size: int, rng: Generator) -> Floats:
    """An upper triangle whose Gram matrix is Wishart(dof, I). A whole `dof` may be less than `size`."""
    upper = np.zeros((size, size))
    for i in range(size):
        if dof - i > 1e-9:
            upper[i, i] = math.sqrt(2 * rng.standard_gamma((dof - i) / 2))
            for j in range(i + 1, size):
                upper[i, j] = rng.standard_normal()
    return upper


@inner
def wishart(dof: float, scatter_lower: Floats, rng: Generator) -> Floats:
    """A draw from Wishart(dof, scatter^-1), given the Cholesky factor of the scatter."""
    return gram(product(bartlett(dof, len(scatter_lower), rng), invert_lower(scatter_lower)))


@inlined
def exp_below_zero(value: float, least: float) -> float:
    """exp(max(value, least)) to about 1e-13, for `least` above -700. Unlike the library's, it vectorises."""
    power = (least if value < least else value) * (1 / math.log(2))
    whole = np.rint(power)
    rest, series = (power - whole) * math.log(2), 0.0
    for order in range(len(_INVERSE_FACTORIALS) - 1, -1, -1):
        series = series * rest + _INVERSE_FACTORIALS[order]
    # Adding 2^52 puts a whole number in the last bits, from where it is moved into the exponent's.
    bits = np.float64(whole + (2.0**52 + 1023)).view(np.int64)
    return series * np.int64(bits << 52).view(np.float64)


@inlined
def normalise(log_weights: Floats) -> float:
    """Turn log weights into probabilities in place, and give the log of their former sum."""
    top = log_weights[0]
    for value in log_weights:
        top = max(top, value)
    total = 0.0
    for i in range(len(log_weights)):
        gap = log_weights[i] - top
        log_weights[i] = math.exp(gap) if gap > -50 else 0.0
        total += log_weights[i]
    for i in range(len(log_weights)):
        log_weights[i] /= total
    return top + math.log(total)  # type: ignore[no-any-return]


@inlined
def choose(probabilities: Floats, rng: Generator) -> int:
    """A position, drawn with these probabilities."""
    remaining, last = rng.random(), 0
    for i in range(len(probabilities)):
        if probabilities[i] > 0:
            last = i
            remaining -= probabilities[i]
            if remaining < 0:
                break
    return last


@lean
def accept(log_ratio: float, rng: Generator) -> bool:
    """The Metropolis test. A ratio that is NaN is refused."""
    return math.log(rng.random()) < log_ratio


@lean
def log_gamma_sum(value: float, size: int) -> float:
    """The multivariate log gamma function, without its constant."""
    total = 0.0
    for i in range(size):
        total += math.lgamma(value - i / 2)
    return total
