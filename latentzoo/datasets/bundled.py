"""Small public data sets that load offline. NOTICE.md beside this file credits each one."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

import numpy as np
import pandas as pd

from latentzoo.errors import InputError

TARGET = "class"


@dataclass(frozen=True)
class _Entry:
    build: Callable[[], pd.DataFrame]
    summary: str
    credit: str


def _read(name: str) -> pd.DataFrame:
    with files("latentzoo.datasets").joinpath("tables", f"{name}.csv").open("rb") as stream:
        return pd.read_csv(stream)


def _window_glass() -> pd.DataFrame:
    process = {"building_float": "float", "vehicle_float": "float", "building_non_float": "non_float"}
    glass = _read("glass")
    glass[TARGET] = glass[TARGET].map(process)
    return glass.dropna(ignore_index=True)


def _titanic() -> pd.DataFrame:
    return _read("titanic").astype({"pclass": pd.CategoricalDtype(["1st", "2nd", "3rd"], ordered=True)})


def _wine() -> pd.DataFrame:
    from sklearn.datasets import load_wine  # slow to import, and needed for this set alone

    features, cultivars = load_wine(return_X_y=True, as_frame=True)
    table = features.rename(columns=lambda name: name.replace("/", "_"))
    table[TARGET] = [f"cultivar_{cultivar + 1}" for cultivar in cultivars]
    return table


def _balance_scale() -> pd.DataFrame:
    table = pd.DataFrame(
        itertools.product(range(1, 6), repeat=4),
        columns=["left_weight", "left_distance", "right_weight", "right_distance"],
    )
    torque = table.left_weight * table.left_distance - table.right_weight * table.right_distance
    table[TARGET] = np.select([torque > 0, torque < 0], ["left", "right"], "balanced")
    return table


_GLASS_CREDIT = "B. German, Home Office Forensic Science Service; from the R package mlbench (GPL-2)."

_CATALOGUE = {
    "b3": _Entry(
        partial(_read, "b3"),
        "Phases of the West German business cycle, one row a quarter from 1955 to 1994. The rows are a "
        "time series, so shuffled cross-validation overstates how well the phase can be forecast.",
        "RWI Essen; Heilemann and Münch (1996); from the R package klaR (GPL-2 or GPL-3).",
    ),
    "balance_scale": _Entry(
        _balance_scale,
        "Which way a balance tips, for every choice of weight and distance from 1 to 5 on each arm.",
        "After Siegler (1976); computed from the law of the lever.",
    ),
    "crabs": _Entry(
        partial(_read, "crabs"),
        "Body measurements of rock crabs in millimetres, by colour form and sex. Overall size makes the "
        "features strongly correlated.",
        "Campbell and Mahon (1974); from the R package MASS (GPL-2 or GPL-3).",
    ),
    "glass": _Entry(
        partial(_read, "glass"),
        "Refractive index and oxide content of glass fragments, by what the glass was used for.",
        _GLASS_CREDIT,
    ),
    "glass2": _Entry(
        _window_glass,
        "The window fragments of the glass data, by whether they were made by the float process.",
        _GLASS_CREDIT,
    ),
    "iris": _Entry(
        partial(_read, "iris"),
        "Sepal and petal sizes in centimetres of three species of iris.",
        "Anderson (1935) and Fisher (1936); from R's datasets package.",
    ),
    "thyroid": _Entry(
        partial(_read, "thyroid"),
        "Five laboratory tests of patients with a normal, overactive or underactive thyroid.",
        "Coomans and others (1983); from the R package mclust (GPL-2 or later).",
    ),
    "titanic": _Entry(
        _titanic,
        "Who survived among the Titanic's passengers, by ticket class (an ordered category), sex, age (often "
        "missing), and the numbers of siblings or spouses (sibsp) and parents or children (parch) aboard.",
        "Compiled by Frank Harrell and Robert Dawson; from the R package vcdExtra (GPL-2 or later).",
    ),
    "wine": _Entry(
        _wine,
        "Chemical analyses of Italian wines from three cultivars.",
        "Forina and others, Genoa; read from scikit-learn's copy.",
    ),
}


def _look_up(name: str) -> _Entry:
    if not isinstance(name, str) or name not in _CATALOGUE:
        raise InputError(f"There is no bundled data set {name!r}. Choose one of: {', '.join(names())}.")
    return _CATALOGUE[name]


def names() -> list[str]:
    """The names that `load` and `describe` accept, in alphabetical order."""
    return sorted(_CATALOGUE)


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The features (float64, or categories) and the text labels of a bundled data set, as a fresh copy."""
    table = _look_up(name).build()
    numbers = dict.fromkeys(table.select_dtypes("number"), "float64")
    return table.drop(columns=TARGET).astype(numbers), table[TARGET]


def describe(name: str) -> str:
    """A few lines on what a bundled data set measures, its size, its classes and who collected it."""
    entry = _look_up(name)
    features, labels = load(name)
    classes = ", ".join(f"{label} ({count})" for label, count in labels.value_counts().sort_index().items())
    return "\n".join(
        [
            f"{name}: {len(features)} rows, {features.shape[1]} features, {labels.nunique()} classes",
            entry.summary,
            f"Features: {', '.join(features.columns)}",
            f"Classes: {classes}",
            f"Source: {entry.credit}",
            "The MIT licence does not cover the data: see latentzoo/datasets/NOTICE.md.",
        ]
    )
