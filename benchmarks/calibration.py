"""Compare the log loss of calibrators that are given the same scores.

    ./run python benchmarks/calibration.py DATA_FOLDER [--cache FOLDER] [--methods NAME ...] [--only NAME ...]

DATA_FOLDER holds NAME.csv with the class in its last column, and folds/NAME.csv with each row's fold.
Each learner scores every row out of fold, once. A calibrator is then fitted on the scores of four folds
and judged on the fifth, and the five folds are pooled. The dirichletcal package is used if it is installed.
"""

import argparse
import importlib.util
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import latentzoo as lz

LEARNERS = {
    "naive Bayes": (GaussianNB(), "probability"),
    "forest": (RandomForestClassifier(100, random_state=0), "probability"),
    "SVM": (SVC(), "logit"),
}


class Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose scores are its input, so that scikit-learn calibrates the stored ones."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X.argmax(axis=1)


class EchoProbability(Echo):
    def predict_proba(self, X):
        return X


class EchoLogit(Echo):
    def decision_function(self, X):
        return X[:, 0] if X.shape[1] == 1 else X


def as_probability(scores, kind):
    if kind == "probability":
        return scores
    return softmax(np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores, axis=1)


def uncalibrated(scores, y, new, kind):
    return as_probability(new, kind)


def scikit_learn(scores, y, new, kind, method):
    echo = (EchoProbability() if kind == "probability" else EchoLogit()).fit(scores, y)
    return CalibratedClassifierCV(FrozenEstimator(echo), method=method).fit(scores, y).predict_proba(new)


@cache
def dirichletcal_class():
    """The package's full calibrator. Its three JAX functions are compiled, which changes only their speed."""
    import jax
    from dirichletcal.calib import fulldirichlet, multinomial

    for name in ("_objective", "_gradient", "_hessian"):
        setattr(multinomial, name, jax.jit(getattr(multinomial, name), static_argnums=(4, 5, 8, 9, 10)))
    return fulldirichlet.FullDirichletCalibrator


def dirichletcal(scores, y, new, kind, penalty=None):
    settings = {} if penalty is None else {"reg_lambda": penalty, "reg_mu": penalty}
    fitted = dirichletcal_class()(**settings).fit(as_probability(scores, kind), y)
    return fitted.predict_proba(as_probability(new, kind))


def log_linear(scores, y, new, kind, **settings):
    calibrator = lz.LogLinearCalibrator(scores=kind, random_state=0, n_jobs=1, **settings)
    return calibrator.fit(scores, y).predict_proba(new)


METHODS = {
    "none": uncalibrated,
    **{name: partial(scikit_learn, method=name) for name in ("sigmoid", "isotonic", "temperature")},
    "loglinear_em": partial(log_linear, inference="em"),
    # The default posterior, with a tenth of the default number of draws.
    "loglinear": partial(log_linear, chains=1, draws=200, tune=30),
}
if importlib.util.find_spec("dirichletcal"):
    METHODS["dirichletcal"] = dirichletcal
    METHODS |= {f"odir_{penalty}": partial(dirichletcal, penalty=penalty) for penalty in (0.001, 0.01, 0.1)}


def remembered(path, compute):
    if not path.exists():
        np.save(path, compute())
    return np.load(path)


def out_of_fold_scores(learner, X, y, folds):
    estimator, kind = LEARNERS[learner]
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), estimator)
    method = "predict_proba" if kind == "probability" else "decision_function"
    return cross_val_predict(pipeline, X, y, cv=PredefinedSplit(folds), method=method).reshape(len(y), -1)


def calibrated(method, scores, y, folds, kind):
    probability = np.empty((len(y), y.max() + 1))
    for fit, held in PredefinedSplit(folds).split():
        probability[held] = METHODS[method](scores[fit], y[fit], scores[held], kind)
    return probability


def run(folder, store, names, methods):
    losses = {}
    for name in names:
        table = pd.read_csv(folder / f"{name}.csv")
        X, y = table.iloc[:, :-1].to_numpy(), np.unique(table.iloc[:, -1], return_inverse=True)[1]
        folds = pd.read_csv(folder / "folds" / f"{name}.csv")["fold"].to_numpy()
        for learner, (_, kind) in LEARNERS.items():
            stem = f"{name}-{learner}"
            scores = remembered(store / f"{stem}.npy", partial(out_of_fold_scores, learner, X, y, folds))
            for method in methods:
                compute = partial(calibrated, method, scores, y, folds, kind)
                probability = remembered(store / f"{stem}-{method}.npy", compute)
                losses[learner, name, method] = lz.metrics.log_loss(y, probability)
    return pd.Series(losses).unstack()[methods]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="keep scores and results here, and reuse them")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--only", nargs="+", help="these data sets")
    options = parser.parse_args()
    names = options.only or sorted(path.stem for path in (options.folder / "folds").glob("*.csv"))
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        store = options.cache or Path(scratch)
        store.mkdir(parents=True, exist_ok=True)
        losses = run(options.folder, store, names, options.methods)
    summary = losses.groupby(level=0).mean()
    summary.loc["mean"], summary.loc["median"] = losses.mean(), losses.median()
    if "loglinear" in losses:
        summary.loc[f"worse than loglinear, of {len(losses)}"] = losses.gt(losses["loglinear"], axis=0).sum()
    print(losses.round(3).to_string(), summary.T.round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
