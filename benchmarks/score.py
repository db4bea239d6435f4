"""Score estimators on a folder of data sets, beside the peers in its peers.csv.

    python -m benchmarks.score DATA LocalizedLDA
    python -m benchmarks.score DATA LocalizedLDA inference=em GaussianClassifier --sets iris crabs
    python -m benchmarks.score DATA sklearn.ensemble.RandomForestClassifier --out scores.csv

An estimator is a class in latentzoo or a dotted import path, followed by its `key=value` settings.
`random_state` is 0 unless set. Scores pool the out-of-fold probabilities. Log loss is in nats, with
probabilities clipped below at 1e-15; Brier is the squared error summed over classes; seconds are fit plus
predict over all folds, and include any compiling on first use. `r_hat` is the worst over the folds,
`agreeing` is the share of folds where it is at most 1.05, `warned` says whether any fold gave a
ConvergenceWarning, and `slowest_fit` is in seconds.
"""

import argparse
import ast
import pkgutil
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks.data_folder import DataSet, load_peers, load_set, set_names
from latentzoo.atomic import atomic_path

CLIP = 1e-15
R_HAT_LIMIT = 1.05
KEY = ["dataset", "method", "folds", "imputed"]
SCORES = ["accuracy", "log_loss", "brier", "seconds"]
COLUMNS = [*KEY, *SCORES, "cpu_seconds", "slowest_fit", "r_hat", "agreeing", "warned", "error"]


@dataclass
class Method:
    """An estimator as it was named on the command line."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{key}={value}" for key, value in sorted(self.settings.items()))])

    def build(self) -> Any:
        """The estimator, seeded so that a run can be repeated."""
        estimator_class = pkgutil.resolve_name(self.name if "." in self.name else f"latentzoo.{self.name}")
        estimator = estimator_class(**self.settings)
        if "random_state" in estimator.get_params(deep=False) and "random_state" not in self.settings:
            estimator.set_params(random_state=0)
        return estimator


def parse_methods(words: Sequence[str]) -> list[Method]:
    """Each name starts an estimator, and each `key=value` belongs to the name before it."""
    methods: list[Method] = []
    for word in words:
        key, is_setting, text = word.partition("=")
        if not is_setting:
            methods.append(Method(word))
        elif not methods:
            raise ValueError(f"The setting {word} must follow an estimator's name.")
        else:
            try:
                methods[-1].settings[key] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                methods[-1].settings[key] = text
    return methods


def measures(probability: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    """Accuracy, log loss and Brier score of probabilities that have a column for each class."""
    values = probability.to_numpy()
    if not (np.isfinite(values).all() and np.allclose(values.sum(axis=1), 1, atol=1e-5)):
        raise ValueError("The probabilities are not finite, or do not sum to one.")
    truth = y.to_numpy()[:, None] == probability.columns.to_numpy()
    return {
        "accuracy": float(truth[np.arange(len(y)), values.argmax(axis=1)].mean()),
        "log_loss": float(-np.log(np.maximum(values[truth], CLIP)).mean()),
        "brier": float(((values - truth) ** 2).sum(axis=1).mean()),
    }


def score(
    estimator: Any, data: DataSet, folds: Sequence[int] | None = None, *, impute: bool = False
) -> dict[str, Any]:
    """Cross-validate one estimator on one data set."""
    parts, r_hats, fit_seconds = [], [], []
    seconds = cpu_seconds = 0.0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for split in data.splits(folds, impute=impute):
            start, cpu_start = time.perf_counter(), time.process_time()
            fitted = clone(estimator).fit(split.X_train, split.y_train)
            fit_seconds.append(time.perf_counter() - start)
            part = pd.DataFrame(fitted.predict_proba(split.X_test), split.X_test.index, fitted.classes_)
            seconds += time.perf_counter() - start
            cpu_seconds += time.process_time() - cpu_start
            # A class that is absent from a fold's training rows has probability zero there.
            parts.append(part.reindex(columns=sorted(data.y.unique()), fill_value=0.0))
            r_hats.append(fitted.diagnose().r_hat if hasattr(fitted, "diagnose") else np.nan)
    probability = pd.concat(parts)
    return measures(probability, data.y.loc[probability.index]) | {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "slowest_fit": max(fit_seconds),
        "r_hat": np.fmax.reduce(r_hats),
        "agreeing": np.nan if np.isnan(r_hats).all() else np.mean(np.array(r_hats) <= R_HAT_LIMIT),
        "warned": any(issubclass(warning.category, ConvergenceWarning) for warning in caught),
    }


def run(
    folder: Path,
    methods: Sequence[Method],
    names: Sequence[str],
    folds: Sequence[int] | None = None,
    *,
    impute: bool = False,
    out: Path | None = None,
) -> pd.DataFrame:
    """Score every method on every set. What `out` already holds is kept, but failures are tried again."""
    earlier = pd.read_csv(out, dtype={"folds": str}).to_dict("records") if out and out.exists() else []
    records = {tuple(record[column] for column in KEY): record for record in earlier}
    fold_label = " ".join(map(str, folds)) if folds else "all"
    wanted = []
    for method in methods:
        for name in names:
            key = (name, method.label, fold_label, impute)
            wanted.append(key)
            if key in records and pd.isna(records[key]["error"]):
                continue
            try:
                result = score(method.build(), load_set(folder, name), folds, impute=impute)
                outcome = f"log loss {result['log_loss']:.3f} in {result['seconds']:.1f} s"
            except Exception as error:
                result = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
                outcome = f"FAILED with {result['error']}"
            print(f"{method.label} on {name}: {outcome}", file=sys.stderr, flush=True)
            records[key] = dict.fromkeys(COLUMNS, np.nan) | dict(zip(KEY, key, strict=True)) | result
            if out:
                with atomic_path(out) as scratch:
                    pd.DataFrame(list(records.values())).to_csv(scratch, index=False, float_format="%.5f")
    return pd.DataFrame([records[key] for key in wanted])


def report(results: pd.DataFrame, peers: pd.DataFrame) -> str:
    """A table for each method, then the means of all methods over the sets that were run."""
    peers = peers[peers.dataset.isin(results.dataset)].dropna(subset="log_loss")
    best = peers.sort_values("log_loss").groupby("dataset")[["method", "log_loss"]].first()
    best.columns = pd.Index(["best_peer", "its_log_loss"])
    scored, sections = results[results.error.isna()], []
    for label, rows in scored.groupby("method", sort=False):
        table = rows.set_index("dataset").drop(columns=[*KEY[1:], "error"]).join(best)
        sections.append(f"{label}\n{_text(table.dropna(axis=1, how='all'))}")
        if len(checked := rows[rows.r_hat.notna()]):
            high = checked.r_hat > R_HAT_LIMIT
            warned = checked.dataset[checked.warned.astype(bool)].tolist()
            sections.append(
                f"R-hat is at most {R_HAT_LIMIT} in {checked.agreeing.mean():.0%} of the fits, and in every "
                f"fold of {(~high).sum()} of {len(checked)} sets. "
                f"Some fit warned on: {', '.join(warned) or 'none'}."
            )
    by_method = pd.concat([scored, peers]).astype(dict.fromkeys(SCORES, float)).groupby("method")
    means = by_method[SCORES].mean().assign(sets=by_method.size()).sort_values("log_loss")
    sections.append(f"Means\n{_text(means)}")
    if len(peers) and (results.folds != "all").any():
        sections.append("The peers were scored on all folds, and this run on only some.")
    for failure in results[results.error.notna()].itertuples():
        sections.append(f"FAILED: {failure.method} on {failure.dataset}: {failure.error}")
    return "\n\n".join(sections)


def _text(table: pd.DataFrame) -> str:
    return table.reset_index().to_string(index=False, float_format="{:.3f}".format, na_rep="")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run from the command line. The exit status is 1 if any estimator failed on any set."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of data sets")
    parser.add_argument("estimators", nargs="+", metavar="NAME [key=value]", help="estimators to score")
    parser.add_argument("--sets", nargs="+", metavar="SET", help="only these data sets")
    parser.add_argument("--folds", nargs="+", type=int, metavar="FOLD", help="only these folds")
    parser.add_argument("--impute", action="store_true", help="fill missing cells with the training mean")
    parser.add_argument("--out", type=Path, help="a CSV of results; what it already holds is not run again")
    options = parser.parse_args(arguments)
    try:
        methods, known = parse_methods(options.estimators), set_names(options.folder)
        for method in methods:
            method.build()
    except (ValueError, TypeError, ImportError, AttributeError, FileNotFoundError) as error:
        parser.error(str(error))
    if unknown := sorted(set(options.sets or ()) - set(known)):
        parser.error(f"{options.folder} has no set {unknown[0]!r}. It has {', '.join(known)}.")
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
    names, folds = list(dict.fromkeys(options.sets or known)), sorted(set(options.folds or ()))
    results = run(options.folder, methods, names, folds, impute=options.impute, out=options.out)
    print(report(results, load_peers(options.folder)))
    return int(results.error.notna().any())


if __name__ == "__main__":
    sys.exit(main())
