"""The checks on matrices with a known answer, and the repair against its spectral definition."""

from itertools import permutations

import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from latentzoo import InputError
from latentzoo.kernels import (
    InvariantKernel,
    Shift,
    SpectrumRepair,
    check_definiteness,
    check_triangle_inequality,
)

X = np.random.default_rng(0).normal(size=(60, 2))
KERNEL = InvariantKernel(Shift([1, 0], -0.5, 0.5))
GRAM = KERNEL(X)


def test_a_known_spectrum():
    verdict = check_definiteness([[1, 2], [2, 1]])
    assert (verdict.smallest_eigenvalue, verdict.negative_share) == pytest.approx((-1, 0.25))
    assert not verdict.conditionally_positive_definite


def test_a_large_constant_hides_nothing():
    assert not check_definiteness(GRAM + 1e9).positive_definite
    assert check_definiteness(X @ X.T - 1e9).conditionally_positive_definite


def test_the_triangle_check_matches_a_loop_over_triples():
    D = KERNEL.distances(X[:12])
    excess = {(i, j, k): D[i, k] - D[i, j] - D[j, k] for i, j, k in permutations(range(12), 3)}
    verdict = check_triangle_inequality(D)
    assert verdict.n_violations == len({(i, k) for (i, _, k), gap in excess.items() if gap > 1e-6 and i < k})
    assert verdict.worst_excess == pytest.approx(max(excess.values()))
    assert verdict.worst_excess == pytest.approx(excess[verdict.worst_triple])


@pytest.mark.parametrize("method", ["clip", "flip"])
def test_the_repair_has_the_stated_spectrum_and_extends_to_rows(method):
    gram = GRAM[:15, :15]
    absolute = sqrtm(gram @ gram).real
    repair = SpectrumRepair(method).fit(gram)
    repaired = repair.transform(gram)
    np.testing.assert_allclose(repaired, absolute if method == "flip" else (gram + absolute) / 2, atol=1e-7)
    assert check_definiteness(repaired).positive_definite and not check_definiteness(gram).positive_definite
    np.testing.assert_allclose(repair.transform(KERNEL(X[:3] + 1e-8, X[:15])), repaired[:3], atol=1e-6)


def test_a_definite_matrix_is_left_alone():
    new = np.random.default_rng(1).normal(size=(4, 60))
    np.testing.assert_array_equal(SpectrumRepair().fit(X @ X.T).transform(new), new)


def test_the_repair_is_refitted_in_cross_validation():
    model = make_pipeline(SpectrumRepair(), SVC(kernel="precomputed"))
    assert cross_val_score(model, GRAM, X[:, 1] > 0, error_score="raise").mean() > 0.9


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: check_definiteness(X), "square"),
        (lambda: check_definiteness(np.triu(GRAM)), "symmetric"),
        (lambda: check_triangle_inequality(GRAM), "zero diagonal"),
        (lambda: SpectrumRepair("shift").fit(GRAM), "method"),
        (lambda: SpectrumRepair().fit(GRAM).transform(X), "2 columns, for 60"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
