"""The small table and the fits that the interface tests share."""

import re
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import latentzoo as lz
from tests.zoo import CLASSIFIERS

ENGINES = ("gibbs", "em")
CLASSES = ["blue", "green", "red"]
SHARES = [0.5, 0.3, 0.2]
COLUMNS = ["length", "mass", "depth", "tint"]
ORIGIN, UNIT = np.array([30.0, 1500.0, -2.0, 0.0]), np.array([4.0, 250.0, 0.01, 1.0])
CENTRES = np.array([[0, 0, 0, 0], [2.0, 0, 1.5, 0], [3.0, 2.5, 3.0, 0.5]])
CORRELATION = 0.6 * np.eye(4) + 0.4


def specimens(n_rows=90, seed=0, shares=SHARES):
    """Three overlapping Gaussian classes, in unlike units and on an index of text."""
    rng = np.random.default_rng(seed)
    numbers = rng.permutation(np.repeat([0, 1, 2], np.round(np.multiply(shares, n_rows)).astype(int)))
    x = CENTRES[numbers] + rng.multivariate_normal(np.zeros(4), CORRELATION, len(numbers), method="cholesky")
    index = pd.Index([f"tag{i}" for i in range(len(x))])
    return pd.DataFrame(ORIGIN + UNIT * x, index, COLUMNS), pd.Series(
        np.take(CLASSES, numbers), index, name="kind"
    )


def new_rows(n_rows=20):
    """Rows that no fit has seen."""
    return specimens(n_rows, seed=1)[0]


def with_gaps(X, share=0.25, seed=2):
    """The table with cells removed at random."""
    return X.mask(np.random.default_rng(seed).random(X.shape) < share)


class Case(NamedTuple):
    """One of the zoo's estimators under one engine."""

    name: str
    engine: str

    def __str__(self):
        return f"{self.name}-{self.engine}"

    def make(self, **settings):
        """A seeded, unfitted copy. A wrapper hands to its calibrator the settings that it lacks."""
        estimator = clone(CLASSIFIERS[self.name])
        own = estimator.get_params(deep=False)
        settings = {"inference": self.engine, "random_state": 0, "n_jobs": 1} | settings
        if "calibrator" not in own:  # not every model has restarts, or a warm-up
            settings = {k: v for k, v in settings.items() if k in own or k not in ("n_init", "tune")}
        return estimator.set_params(
            **{name if name in own else f"calibrator__{name}": value for name, value in settings.items()}
        )

    def brief(self, **settings):
        """A copy with only a few draws, for tests that compare two fits with one seed."""
        return self.make(**{"draws": 5, "tune": 5} | settings)

    def has(self, argument):
        return argument in CLASSIFIERS[self.name].get_params(deep=False)

    @property
    def fitted(self):
        """`make()` fitted to `specimens()`. It is shared, so leave it unchanged."""
        return _fitted(self, Case.make)

    @property
    def briefly_fitted(self):
        """Likewise for `brief()`."""
        return _fitted(self, Case.brief)


def cases(names, engines=ENGINES, quick=None):
    """Test parameters. If `quick` names some of them, the others are marked slow."""
    every = [Case(name, engine) for name in names for engine in engines]
    slow = [quick is not None and str(case) not in quick for case in every]
    return [
        pytest.param(case, id=str(case), marks=[pytest.mark.slow] * is_slow)
        for case, is_slow in zip(every, slow, strict=True)
    ]


@cache
def _fitted(case, maker):
    return maker(case).fit(*specimens())


@contextmanager
def refused(*fragments):
    """Expect a one-line `InputError` that holds each of these pieces of text."""
    with pytest.raises(lz.InputError) as caught:
        yield
    message = str(caught.value)
    assert "\n" not in message
    for fragment in fragments:
        assert fragment in message


def noticed(text, category=lz.DataNotice):
    """Expect a warning that holds this text."""
    return pytest.warns(category, match=re.escape(text))


def assert_probabilities(probability, n_classes=3):
    assert probability.shape[-1] == n_classes
    assert np.isfinite(probability).all() and (probability >= 0).all()
    np.testing.assert_allclose(probability.sum(axis=-1), 1, atol=1e-9)


def assert_same_answers(first, second, atol=1e-6):
    np.testing.assert_allclose(first, second, rtol=0, atol=atol)
