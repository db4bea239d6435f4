"""Reading a folder of benchmark data sets with their fixed folds.

The folder holds `<name>.csv` with the class in its last column, `folds/<name>.csv` with a fold number for
each row, and optionally `peers.csv` with other methods' scores on the same folds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

PEER_COLUMNS = ["dataset", "method", "accuracy", "log_loss", "brier", "seconds"]


@dataclass(frozen=True, eq=False)
class Split:
    """One fold held out. The test rows keep their row numbers in the whole table as their index."""

    fold: int
    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


@dataclass(frozen=True, eq=False)
class DataSet:
    """A table, its labels, and each row's fold."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    folds: NDArray[np.int64]

    def splits(self, folds: Sequence[int] | None = None, *, impute: bool = False) -> Iterator[Split]:
        """The chosen folds, or all. With `impute`, a missing cell gets its column's training mean."""
        known = np.unique(self.folds).tolist()
        if absent := sorted(set(folds or ()) - set(known)):
            raise ValueError(f"{self.name} has the folds {known}, and no fold {absent[0]}.")
        for fold in folds or known:
            held_out = self.folds == fold
            train, test = self.X[~held_out], self.X[held_out]
            if impute:
                means = train.mean(numeric_only=True)
                train, test = train.fillna(means), test.fillna(means)
            yield Split(fold, train, self.y[~held_out], test, self.y[held_out])


def set_names(folder: str | Path) -> list[str]:
    """The names of the folder's data sets, sorted."""
    names = sorted(path.stem for path in Path(folder).glob("*.csv") if path.name != "peers.csv")
    if not names:
        raise FileNotFoundError(f"{folder} holds no data set. It should hold one <name>.csv for each.")
    return names


def five_folds(y: pd.Series) -> NDArray[np.int64]:
    """Each row's fold: stratified, and shuffled with seed 0."""
    folds = np.empty(len(y), np.int64)
    for fold, (_, held_out) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)):
        folds[held_out] = fold
    return folds


def load_set(folder: str | Path, name: str) -> DataSet:
    """One data set. Without a file of folds it gets `five_folds`."""
    table = pd.read_csv(Path(folder) / f"{name}.csv")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    fold_file = Path(folder) / "folds" / f"{name}.csv"
    if fold_file.exists():
        folds = pd.read_csv(fold_file)["fold"].to_numpy(np.int64)
        if len(folds) != len(table):
            raise ValueError(f"{fold_file} has {len(folds)} rows, but {name}.csv has {len(table)}.")
    else:
        folds = five_folds(y)
    return DataSet(name, X, y, folds)


def load_peers(folder: str | Path) -> pd.DataFrame:
    """The peers' scores, one row for each data set and method; no rows if the folder has none."""
    path = Path(folder) / "peers.csv"
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=PEER_COLUMNS)
