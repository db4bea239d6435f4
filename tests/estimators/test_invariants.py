"""What must hold for any table, tried on tables that Hypothesis makes up."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import latentzoo as lz
from tests.estimators.support import (
    CLASSES,
    COLUMNS,
    ORIGIN,
    UNIT,
    Case,
    assert_probabilities,
    assert_same_answers,
    new_rows,
    specimens,
    with_gaps,
)


def examples(count):
    """Every example is a fit, so they are few and are not shrunk. The fixtures hold no state."""
    return settings(
        max_examples=count,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )


def for_each_column(elements):
    return arrays(float, 4, elements=elements, unique=True)


seeds = st.integers(0, 2**32 - 1)
any_cell = st.floats(allow_infinity=False) | st.floats(-5, 5) | st.just(np.nan)


@examples(3)
@given(powers=for_each_column(st.floats(-12, 12)), shifts=for_each_column(st.floats(-1e4, 1e4)))
@example(powers=np.array([-100, 100, 3, 0.5]), shifts=np.array([1e4, -1e4, 0, 7]))
def test_units_change_no_probability(costly, powers, shifts):
    def converted(X):
        return (X + shifts * UNIT) * 10.0**powers

    X, y = specimens()
    classifier, X_new = costly.brief().fit(converted(X), y), with_gaps(new_rows())
    assert_same_answers(
        classifier.predict_proba(converted(X_new)), costly.briefly_fitted.predict_proba(X_new)
    )


@examples(5)
@given(order=st.permutations(COLUMNS))
def test_the_order_of_named_columns_changes_no_probability(case, order):
    X = with_gaps(new_rows())
    np.testing.assert_array_equal(case.fitted.predict_proba(X[order]), case.fitted.predict_proba(X))


names = st.lists(st.integers(-9, 9), min_size=3, max_size=3, unique=True) | st.lists(
    st.text("aZ9é$/", min_size=1, max_size=4), min_size=3, max_size=3, unique_by=str.casefold
)


@examples(4)
@given(names=names)
@example(names=["c", "b", "a"])
def test_the_names_of_the_classes_change_no_point_estimate(point, names):
    X, y = specimens()
    classifier = point.make().fit(X, y.map(dict(zip(CLASSES, names, strict=True))))
    renamed = pd.DataFrame(classifier.predict_proba(new_rows()), columns=classifier.classes_)
    assert_same_answers(renamed[names], point.fitted.predict_proba(new_rows()), atol=1e-4)


@pytest.mark.slow
@examples(1)
@given(names=names.filter(lambda names: names != sorted(names)))
def test_the_names_of_the_classes_change_no_posterior_beyond_its_error(sampled, names):
    X, y = specimens()
    relabelled = y.map(dict(zip(CLASSES, names, strict=True)))
    means, variances = [], []
    for labels, order in ((y, CLASSES), (relabelled, names)):
        classifier = sampled.make(chains=4, draws=300, tune=100).fit(X, labels)
        draws = classifier.predict_draws(new_rows()).sel(label=order)
        means.append(draws.mean(("chain", "draw")).to_numpy())
        variances.append(az.mcse(draws).to_numpy() ** 2)
    # The floor is for a probability near 0, whose mean rests on a few draws and has no reliable error.
    assert (np.abs(means[0] - means[1]) < 4.5 * np.sqrt(sum(variances)) + 0.003).all()


@examples(10)
@given(cells=arrays(float, (6, 4), elements=any_cell, fill=st.nothing()))
def test_any_finite_rows_get_probabilities(case, cells):
    with np.errstate(over="ignore"):
        X = np.nan_to_num(ORIGIN + UNIT * cells, nan=np.nan)
    assert_probabilities(case.fitted.predict_draws(X).to_numpy())


@examples(4)
@given(data=st.data())
@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_any_small_table_gives_probabilities_for_every_class_or_is_refused(costly, data):
    n_rows, n_columns = data.draw(st.integers(4, 12)), data.draw(st.integers(2, 5))
    cell = st.sampled_from([0.0, 1.0, np.nan]) | st.floats(-1e6, 1e6)
    X = data.draw(arrays(float, (n_rows, n_columns), elements=cell, fill=st.nothing()))
    X[:2, 0] = -1, 2
    y = [
        0,
        1,
        *data.draw(st.lists(st.sampled_from([0, 1, 2, 3, None]), min_size=n_rows - 2, max_size=n_rows - 2)),
    ]
    try:
        classifier = costly.brief().fit(X, y)
    except lz.InputError:
        assert costly.name in ("mda-rank", "calibrated"), (
            "only a rank or a fold can ask too much of such a table"
        )
        return
    assert classifier.classes_.tolist() == sorted(set(y) - {None})
    assert_probabilities(classifier.predict_proba(X), len(classifier.classes_))


@examples(3)
@given(rows=st.lists(st.integers(0, 19), min_size=1, max_size=6), far=st.booleans())
@example(rows=[7, 3, 3], far=True)
def test_a_rows_answer_does_not_depend_on_its_batch(costly, rows, far):
    X = with_gaps(new_rows(), 0.1)
    company = pd.concat([X] * 15 + [X * 1e9] * far)  # more than one tile of rows
    whole, alone = (
        costly.briefly_fitted.predict_table(company),
        costly.briefly_fitted.predict_table(X.iloc[rows]),
    )
    pd.testing.assert_frame_equal(alone, whole.iloc[np.add(rows, 280)], rtol=0, atol=1e-9)


CONTAINERS = {
    "integers": lambda X: X.to_numpy(np.int16),
    "float32, by column": lambda X: np.asfortranarray(X, np.float32),
    "lists": lambda X: X.to_numpy().tolist(),
    "nullable": lambda X: X.astype("Int64"),
    "polars": lambda X: pl.from_pandas(X.astype(np.float32)),
}


@examples(1)
@given(seed=seeds)
def test_the_type_of_the_numbers_changes_nothing(costly, seed):
    X, y = specimens(40, seed)
    X, y = ((X - ORIGIN) / UNIT * 100).round(), y.to_numpy()
    expected = costly.brief().fit(X, y).predict_proba(X)
    for name, convert in CONTAINERS.items():
        actual = costly.brief().fit(convert(X), y).predict_proba(convert(X))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype("Float64"),
        lambda X: X.astype("double[pyarrow]"),
        lambda X: X.astype("Float64").to_numpy(object),
        lambda X: X.astype(object).where(X.notna(), None),
        lambda X: np.ma.array(X.fillna(-999).to_numpy(), mask=X.isna().to_numpy()),
        pl.from_pandas,
    ],
)
def test_every_spelling_of_a_missing_cell_means_the_same(convert):
    X, y = specimens()
    X, classifier = with_gaps(X), lz.GaussianClassifier(inference="em")
    expected = classifier.fit(X, y).predict_proba(X)
    assert_same_answers(classifier.fit(convert(X), y).predict_proba(convert(X)), expected, atol=1e-9)


@examples(2)
@given(seed=seeds, ignored=st.sampled_from(CLASSES))
@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_every_class_keeps_its_column_and_the_callers_arrays_stay_as_they_were(costly, seed, ignored):
    X, y = specimens(40, seed)
    weight = np.where(y == ignored, 0.0, 1.0)
    inputs = [np.array(with_gaps(X, 0.1, seed), order="C"), y.to_numpy(copy=True), weight]
    copies = [array.copy() for array in inputs]
    classifier = costly.brief().fit(*inputs)
    table = classifier.predict_table(inputs[0])
    assert_probabilities(table[[f"p_{label}" for label in CLASSES]].to_numpy())
    for array, copy in zip(inputs, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


@examples(1)
@given(seed=seeds, n_jobs=st.sampled_from([2, 3, -1]))
def test_one_seed_gives_one_result_whatever_n_jobs_is(costly, seed, n_jobs):
    X, y = specimens()
    X, many = with_gaps(X, 0.05), new_rows(4200)  # more than one block of rows
    serial, parallel = (
        costly.brief(random_state=seed, n_init=2, n_jobs=n).fit(X, y).predict_draws(many) for n in (1, n_jobs)
    )
    np.testing.assert_array_equal(parallel, serial)


@pytest.mark.slow
def test_where_arrays_lie_in_memory_changes_no_digit():
    """A kernel's loop that both stores and sums is compiled twice, and the addresses choose the version."""
    X, y = specimens()
    X, model = with_gaps(X, 0.05), Case("mda", "em").brief(random_state=0, n_init=2, n_jobs=2)
    results = {model.fit(X, y).predict_proba(X).tobytes() for _ in range(500)}
    assert len(results) == 1


def test_another_seed_gives_other_draws(sampled):
    other = sampled.brief(random_state=1).fit(*specimens())
    assert not np.allclose(other.predict_draws(new_rows()), sampled.briefly_fitted.predict_draws(new_rows()))
