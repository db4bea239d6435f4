"""Rerun the three tables of Gebel and Weihs (2008) on the bundled iris, B3 and balance-scale data.

    ./run python benchmarks/calibration_paper.py [--cache FOLDER] [--out case_studies/results/calibration.csv]

Ten shuffled, stratified folds, with the predictions pooled. In each fold every binary task is tuned by a
3-fold search. Its calibration margins are then made out of fold, by five refits with the chosen settings.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import latentzoo as lz

DATA_SETS = ("iris", "b3", "balance_scale")
FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
INNER_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def tuned(learner, X, y):
    """An unfitted learner with the settings that its own search chooses, and the one fitted on all rows."""
    if learner == "svm":
        fitted = lz.LeastSquaresSVC().fit(X, y)
        return lz.LeastSquaresSVC(fitted.C_, gamma=fitted.gamma_), fitted
    fitted = lz.NetworkClassifier(random_state=0).fit(X, y)
    return lz.NetworkClassifier(fitted.n_hidden_, alpha=fitted.alpha_, random_state=0), fitted


def margin(model, X):
    return (
        model.decision_function(X)
        if hasattr(model, "decision_function")
        else 2 * model.predict_proba(X)[:, 1] - 1
    )


def fold_margins(name, learner, code):
    """For each fold: the training rows' out-of-fold margins, and the test rows' margins."""
    X, y = lz.datasets.load(name)
    tasks, result = lz.code_matrix(code, np.unique(y)), []
    for train, test in FOLDS.split(X, y):
        x = StandardScaler().fit(X.iloc[train]).transform(X)
        margins = np.empty((len(y), tasks.shape[1]))
        for b, task in enumerate(tasks):
            side = tasks[task][y].to_numpy()
            rows = train[side[train] != 0]
            settled, fitted = tuned(learner, x[rows], side[rows])
            margins[test, b] = margin(fitted, x[test])
            for fit, held in INNER_FOLDS.split(train, y.iloc[train]):
                rows = np.intersect1d(train[fit], np.flatnonzero(side))
                margins[train[held], b] = margin(clone(settled).fit(x[rows], side[rows]), x[train[held]])
        result.append((train, test, margins))
    return result


def calibrators(code):
    point = {"inference": "em", "n_jobs": 1}
    return {
        "none": lz.CouplingCalibrator(code, method="none", **point),
        "mapping": lz.CouplingCalibrator(code, **point),
        "assignment": lz.CouplingCalibrator(code, method="assignment", **point),
        "dirichlet": lz.DirichletCalibrator(code, inference="moments"),
        "dirichlet_mode": lz.DirichletCalibrator(code, **point),
    }


def direct_classifiers():
    def gaussian(covariance_type):
        return lz.GaussianClassifier(covariance_type, kinds=None, prior="flat", inference="em", n_jobs=1)

    return {
        "lda": gaussian("tied"),
        "qda": gaussian("full"),
        "naive_bayes": gaussian("diag"),
        "logistic": LogisticRegression(max_iter=5000),
        "tree": DecisionTreeClassifier(min_samples_split=20, min_samples_leaf=7, random_state=0),
    }


def run(margins_of):
    results = {}
    for name in DATA_SETS:
        X, y = lz.datasets.load(name)
        for learner in ("svm", "network"):
            for code in ("all_pairs", "one_vs_rest"):
                folds = margins_of(name, learner, code)
                for method, calibrator in calibrators(code).items():
                    pooled = np.empty((len(y), y.nunique()))
                    for train, test, margins in folds:
                        pooled[test] = calibrator.fit(margins[train], y.iloc[train]).predict_proba(
                            margins[test]
                        )
                    results[name, learner, code, method] = lz.metrics.summary(y, pooled)
        for method, classifier in direct_classifiers().items():
            pooled = cross_val_predict(classifier, X, y, cv=FOLDS, method="predict_proba")
            results[name, "direct", "multiclass", method] = lz.metrics.summary(y, pooled)
    return pd.DataFrame(results).T.rename_axis(["data", "learner", "code", "method"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="keep the margins here, and reuse them")
    parser.add_argument("--out", type=Path, help="write the table as CSV")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lz.DataNotice)
    with tempfile.TemporaryDirectory() as scratch:
        table = run(joblib.Memory(options.cache or scratch, verbose=0).cache(fold_margins))
    print(table.round(3).to_string())
    if options.out:
        table.round(4).to_csv(options.out)


if __name__ == "__main__":
    main()
