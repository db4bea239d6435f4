"""Score the Python peers again, and put their scores in the folder's peers.csv.

    python -m benchmarks.peers DATA [--sets NAME ...] [--only PEER ...]

CatBoost is left out unless it is installed. Other lines of peers.csv, such as those of R's packages, stay.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.data_folder import PEER_COLUMNS, DataSet, load_peers, load_set, set_names
from benchmarks.score import score
from latentzoo.atomic import atomic_path

CATBOOST_ROWS = 1500  # beyond these it takes too long
BAGGED_SETTINGS = {
    "learning_rate": 0.1,
    "early_stopping_rounds": 50,
    "border_count": 32,
    "one_hot_max_size": 16,  # target statistics cost a column for each class
    "thread_count": 1,
}


class UnitSpread(TransformerMixin, BaseEstimator):
    """Scales all columns alike, to a total variance of 1, so that one grid of widths suits any table."""

    def fit(self, X: Any, y: Any = None) -> "UnitSpread":
        self.spread_ = np.sqrt(X.var(axis=0).sum())
        return self

    def transform(self, X: Any) -> Any:
        return X / self.spread_


class CatBoost(BaseEstimator):
    """CatBoost's defaults, with text columns as its own categories."""

    def __init__(self, iterations: int) -> None:
        self.iterations = iterations

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "CatBoost":
        self.gaps_ = dict.fromkeys(X.select_dtypes(exclude="number"), "missing")
        self.models_ = self._boost(X.fillna(self.gaps_), y)
        self.classes_ = self.models_[0].classes_
        return self

    def predict_proba(self, X: pd.DataFrame) -> Any:
        return np.mean([model.predict_proba(X.fillna(self.gaps_)) for model in self.models_], axis=0)

    def _boost(self, X: pd.DataFrame, y: pd.Series) -> list[Any]:
        return [self._unfitted().fit(X, y)]

    def _unfitted(self, **settings: Any) -> Any:
        from catboost import CatBoostClassifier

        return CatBoostClassifier(
            self.iterations,
            cat_features=list(self.gaps_),
            verbose=False,
            allow_writing_files=False,
            **settings,
        )


class BaggedCatBoost(CatBoost):
    """The mean of five models, each stopped at its best log loss on its own fifth of the rows."""

    def _boost(self, X: pd.DataFrame, y: pd.Series) -> list[Any]:
        return [
            self._unfitted(random_seed=fold, **BAGGED_SETTINGS).fit(
                X.iloc[kept], y.iloc[kept], eval_set=(X.iloc[held_out], y.iloc[held_out])
            )
            for fold, (kept, held_out) in enumerate(_shuffled(5).split(X, y))
        ]


def _shuffled(n_folds: int) -> StratifiedKFold:
    return StratifiedKFold(n_folds, shuffle=True, random_state=0)


def peers(data: DataSet) -> Iterator[tuple[str, Any]]:
    """Categories get a 0/1 column for each level and for a gap. A missing number gets the training mean."""
    numbers = list(data.X.select_dtypes("number"))
    is_mixed, is_wide = len(numbers) < data.X.shape[1], data.X.shape[1] > len(data.X)

    def coded(for_numbers: Any, *steps: Any) -> Any:
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_pipeline(make_column_transformer((for_numbers, numbers), remainder=levels), *steps)

    filled = make_pipeline(StandardScaler(), SimpleImputer(add_indicator=is_mixed))
    # libsvm's own probabilities couple the pairs of classes, which CalibratedClassifierCV does not.
    grid = {"C": [1, 10, 100], "gamma": [0.1, 1, 5]}
    svm = GridSearchCV(SVC(probability=True, random_state=0), grid, cv=_shuffled(3))
    logistic = LogisticRegressionCV(cv=_shuffled(5), scoring="neg_log_loss", max_iter=1000)
    yield "logistic_cv", coded(filled, logistic)
    yield "svc_rbf", coded(filled, UnitSpread(), svm)
    yield "random_forest", coded("passthrough", RandomForestClassifier(300, random_state=0))
    if not (is_mixed or is_wide):
        yield "lda", coded(filled, LinearDiscriminantAnalysis())
        yield "gaussian_nb", coded(filled, GaussianNB())
    if find_spec("catboost") and not is_wide:
        yield "catboost_bagged", BaggedCatBoost(1000)
        if len(data.X) <= CATBOOST_ROWS:
            yield "catboost", CatBoost(150 if data.y.nunique() > 10 else 500)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", metavar="NAME")
    parser.add_argument("--only", nargs="+", metavar="PEER")
    options = parser.parse_args(arguments)
    scores = load_peers(options.folder).set_index(PEER_COLUMNS[:2])
    for name in options.sets or set_names(options.folder):
        data = load_set(options.folder, name)
        for method, estimator in peers(data):
            if options.only and method not in options.only:
                continue
            with warnings.catch_warnings(action="ignore"):
                found = score(estimator, data)
            earlier = scores["log_loss"].get((name, method), np.nan)
            print(f"{method} on {name}: log loss {found['log_loss']:.3f}; it was {earlier:.3f}", flush=True)
            scores.loc[(name, method), PEER_COLUMNS[2:]] = [round(found[key], 5) for key in PEER_COLUMNS[2:]]
            with atomic_path(options.folder / "peers.csv") as scratch:
                scores.sort_index().to_csv(scratch)


if __name__ == "__main__":
    main()
