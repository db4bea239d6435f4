"""Measure the invariant kernels and the map-based variable selector.

    ./run python benchmarks/kernels.py [paper] [digits] [calibration] [speed] [search] [selection]

With no argument, every part runs. The paper gives its experiments' sample sizes and kernels, but not their
coordinates or settings, so those are ours and only the direction of each effect is comparable.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import latentzoo as lz
from latentzoo.kernels import (
    Continuous,
    EnclosingHypersphere,
    InvariantKernel,
    KernelNeighborsClassifier,
    KernelPerceptron,
    Reflection,
    Rotation,
    Scaling,
    Shift,
    TangentDistance,
)

N_REPEATS = 20


def polar(radius, angle):
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def stripes(rng):
    """Perceptron updates on two horizontal stripes, without and with reflection in the y axis."""
    y = rng.permutation(np.repeat([0, 1], 20))
    X = np.column_stack([rng.uniform(-1, 1, 40), (2 * y - 1) * rng.uniform(0.05, 0.5, 40)])
    kernels = [InvariantKernel(steps, "polynomial", gamma=1, degree=2) for steps in (None, Reflection())]
    return {"perceptron updates": [KernelPerceptron(kernel).fit(X, y).n_updates_ for kernel in kernels]}


def slide_along_sine(X, amounts):
    x, y = X.T
    return np.column_stack([x + amounts, y + np.sin(x + amounts) - np.sin(x)])


def sine_curve(rng):
    """The hypersphere's mistakes on 30 points of a sine curve and 10 that lie above or below it."""
    x, offset = rng.uniform(-np.pi, np.pi, 40), np.r_[np.zeros(30), np.tile([0.5, -0.5], 5)]
    X = np.column_stack([x, np.sin(x) + offset])
    novel = [
        EnclosingHypersphere(InvariantKernel(steps, "linear"), nu=0.25).fit_predict(X) == -1
        for steps in (None, Continuous(slide_along_sine, -np.pi, np.pi))
    ]
    return {
        "hypersphere false alarms": [flags[:30].sum() for flags in novel],
        "hypersphere misses": [(~flags[30:]).sum() for flags in novel],
    }


def rings(rng):
    """Support vectors on two rings, without and with rotations of up to a right angle."""
    y = np.repeat([0, 1], 20)
    X = polar(1 + y + rng.uniform(-0.25, 0.25, 40), rng.uniform(-np.pi, np.pi, 40))
    kernels = [InvariantKernel(steps, gamma=0.5) for steps in (None, Rotation(-np.pi / 2, np.pi / 2))]
    return {"support vectors": [len(SVC(kernel=kernel, C=100).fit(X, y).support_) for kernel in kernels]}


def wedges(rng):
    """The nearest neighbour's test error when only the direction of a point matters."""
    angle = rng.uniform(0, np.pi / 2, 520)
    X, y = polar(rng.uniform(0.5, 2, 520), angle), (angle // (np.pi / 8)) % 2
    models = [KernelNeighborsClassifier(InvariantKernel(steps)) for steps in (None, Scaling(0.5, 2))]
    errors = [100 * (1 - model.fit(X[:20], y[:20]).score(X[20:], y[20:])) for model in models]
    return {"nearest-neighbour error, %": errors}


def repeat(experiment):
    """For each measure of an experiment, an array of repeats by (plain, invariant)."""
    runs = [experiment(np.random.default_rng(seed)) for seed in range(N_REPEATS)]
    return {measure: np.array([run[measure] for run in runs]) for measure in runs[0]}


def mean_and_sd(values):
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"


def paper():
    return pd.DataFrame(
        {
            "measure": measure,
            "plain": mean_and_sd(plain),
            "invariant": mean_and_sd(invariant),
            "better / worse": f"{(invariant < plain).sum()} / {(invariant > plain).sum()}",
        }
        for experiment in (stripes, sine_curve, rings, wedges)
        for measure, results in repeat(experiment).items()
        for plain, invariant in [results.T]
    )


def digit_split(y, seed):
    """Row numbers of 20 training images per class, and of the rest."""
    rng = np.random.default_rng(seed)
    train = np.concatenate([rng.choice(np.flatnonzero(y == digit), 20, replace=False) for digit in range(10)])
    return train, np.setdiff1d(np.arange(len(y)), train)


def tuned_svm_error(distances, y, train, test):
    """The test error of an SVM whose gamma and C are chosen on the training rows alone."""
    among_train = distances[np.ix_(train, train)]
    searches = {}
    for gamma in 2.0 ** np.arange(-2, 4) / np.mean(among_train**2):
        search = GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 10, 100]}, cv=5)
        searches[gamma] = search.fit(InvariantKernel(gamma=gamma).from_distances(among_train), y[train])
    gamma = max(searches, key=lambda gamma: searches[gamma].best_score_)
    gram = InvariantKernel(gamma=gamma).from_distances(distances[np.ix_(test, train)])
    return 1 - searches[gamma].score(gram, y[test])


def least_squares_error(distances, y, train, test):
    """The test error with gamma at one over the mean squared training distance."""
    kernel = InvariantKernel(gamma=1 / np.mean(distances[np.ix_(train, train)] ** 2))
    gram = kernel.from_distances(distances[:, train])
    return 1 - lz.LeastSquaresSVC(kernel="precomputed").fit(gram[train], y[train]).score(gram[test], y[test])


def digits():
    X, y = load_digits(return_X_y=True)
    splits = [digit_split(y, seed) for seed in range(N_REPEATS)]
    rows = []
    for name, steps in {"plain": None, "tangent": TangentDistance((8, 8))}.items():
        distances = InvariantKernel(steps).distances(X)
        svm = [100 * tuned_svm_error(distances, y, train, test) for train, test in splits]
        least_squares = [100 * least_squares_error(distances, y, train, test) for train, test in splits]
        nearest = [
            100 * np.mean(y[train][distances[np.ix_(test, train)].argmin(axis=1)] != y[test])
            for train, test in splits
        ]
        errors = {"SVC": svm, "LeastSquaresSVC": least_squares, "nearest neighbour": nearest}
        rows.append({"error, %": name} | {model: mean_and_sd(values) for model, values in errors.items()})
    return pd.DataFrame(rows)


def calibration():
    X, y = load_digits(return_X_y=True)
    train, test = digit_split(y, seed=0)
    rows = []
    for name, steps in {"plain": None, "tangent": TangentDistance((8, 8))}.items():
        gamma = 1 / np.mean(InvariantKernel(steps).distances(X[train]) ** 2)
        learner = lz.LeastSquaresSVC(kernel=InvariantKernel(steps, gamma=gamma))
        model = lz.CalibratedClassifier(learner, random_state=0, n_jobs=1)
        table = model.fit(X[train], y[train]).predict_table(X[test])
        right, width = table["label"] == y[test], table["upper"] - table["lower"]
        rows.append(
            {
                "kernel": name,
                "error, %": 100 * (1 - right.mean()),
                "log loss": log_loss(y[test], table[[f"p_{digit}" for digit in range(10)]]),
                "interval width if right": width[right].mean(),
                "if wrong": width[~right].mean(),
            }
        )
    return pd.DataFrame(rows).round(3)


def least_seconds(*jobs):
    """Processor time, with the jobs taking turns so that a busy machine slows them alike."""
    seconds = np.empty((7, len(jobs)))
    for turn, index in np.ndindex(seconds.shape):
        start = time.process_time()
        jobs[index]()
        seconds[turn, index] = time.process_time() - start
    return seconds.min(axis=0)


def peak_memory_ratio(kernel, X, Y):
    tracemalloc.start()
    try:
        size = kernel(X, Y).nbytes
        return tracemalloc.get_traced_memory()[1] / size
    finally:
        tracemalloc.stop()


def speed():
    rows = []
    for n_features in (2, 64):
        X, Y = np.random.default_rng(0).normal(size=(2, 2000, n_features))
        closed_forms = {
            "Shift, whole line": Shift(np.ones(n_features)),
            "Shift, bounded": Shift(np.ones(n_features), -0.5, 0.5),
            "Rotation, bounded": Rotation(-0.5, 0.5, plane=(0, 1)),
            "Reflection": Reflection(),
            "Scaling": Scaling(),
        }
        for name, step in closed_forms.items():
            for penalty in filter(step.has_closed_form, (0, 0.3)):
                kernel = InvariantKernel(step, penalty=penalty)
                ours, theirs = least_seconds(partial(kernel, X, Y), partial(rbf_kernel, X, Y))
                rows.append(
                    [name, n_features, penalty, 1e3 * theirs, ours / theirs, peak_memory_ratio(kernel, X, Y)]
                )
    columns = ["transformation", "columns", "penalty", "rbf_kernel, ms", "time ratio", "memory ratio"]
    return pd.DataFrame(rows, columns=columns).round(2)


def search():
    """The search's excess over the closed form, when a transformation is disguised as a user's function."""
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 2))
    cases = {
        "shift": (Shift([1, 2], -0.5, 0.5), [Shift([1, 2], -0.5, 0.5)]),
        "rotation by 0.5": (Rotation(-0.5, 0.5), [Rotation(-0.5, 0.5)]),
        "two rotations by 0.25": (Rotation(-0.5, 0.5), [Rotation(-0.25, 0.25)] * 2),
        "any rotation": (Rotation(), [Rotation()]),
    }
    rows = []
    for name, (exact, parts) in cases.items():
        for penalty in (0, 0.3):
            disguised = [Continuous(part.move, part.low, part.high) for part in parts]
            start = time.process_time()
            found = InvariantKernel(disguised, penalty=penalty).distances(X, Y)
            microseconds = 1e6 * (time.process_time() - start) / found.size
            excess = np.abs(found - InvariantKernel(exact, penalty=penalty).distances(X, Y))
            rows.append(
                [
                    name,
                    penalty,
                    f"{np.quantile(excess, 0.99):.0e}",
                    f"{excess.max():.0e}",
                    round(microseconds),
                ]
            )
    return pd.DataFrame(rows, columns=["case", "penalty", "99% within", "worst", "µs per pair"])


def clusters_with_noise(n_informative, n_clusters, noise, seed):
    """300 rows of Gaussian clusters in the first columns, and as many columns of noise after them."""
    signal, _ = make_blobs(300, n_informative, centers=n_clusters, random_state=seed)
    return np.hstack([signal, getattr(np.random.default_rng(seed), noise)(size=signal.shape)])


def selection():
    rows = []
    for n_informative, n_clusters, noise in [
        (2, 4, "normal"),
        (4, 3, "normal"),
        (4, 3, "uniform"),
        (5, 5, "normal"),
    ]:
        start = time.process_time()
        fits = [
            lz.SOMSelector(random_state=seed).fit(clusters_with_noise(n_informative, n_clusters, noise, seed))
            for seed in range(10)
        ]
        rows.append(
            {
                "informative": n_informative,
                "clusters": n_clusters,
                "noise": noise,
                "noise dropped first": sum(
                    fit.ranking_[:n_informative].max() == n_informative for fit in fits
                ),
                "no noise kept": sum(not fit.support_[n_informative:].any() for fit in fits),
                "mean kept": np.mean([fit.n_features_ for fit in fits]),
                "seconds per fit": round((time.process_time() - start) / len(fits), 1),
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, digits, calibration, speed, search, selection)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"Unknown part {', '.join(sorted(unknown))}. Choose from: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        print(f"\n{name}\n{parts[name]().to_string(index=False)}", flush=True)
