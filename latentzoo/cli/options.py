"""The options that several commands share."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from latentzoo.catalogue import CALIBRATORS, CLASSIFIERS

CLASSIFIER_NAMES = ", ".join(CLASSIFIERS)
CALIBRATOR_NAMES = ", ".join(CALIBRATORS)
ONLY_NUMBERS = "continuous"


def option(metavar: str, description: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=description)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Excel, Parquet, Stata, SPSS or other file, a Parquet folder, or a bundled set: crabs.",
    ),
]
Target = Annotated[str | None, option("COLUMN", "The column of class labels; by default the last.")]
Id = Annotated[str | None, option("COLUMN", "The column that names the rows.", "--id")]
Ignore = Annotated[list[str] | None, option("COLUMN", "A column to leave out. Repeat it, or use commas.")]
Kinds = Annotated[
    list[str] | None,
    option(
        "COLUMN=KIND",
        "continuous, skewed, categorical, ordinal, floored, or levels in order as in ordinal:low,mid,high. "
        "That also orders the column of labels. "
        f"Repeat it for more; the rest are chosen from the data. Just '{ONLY_NUMBERS}' takes every number as "
        "continuous, and leaves out text.",
        "--kind",
    ),
]
Site = Annotated[
    str | None,
    option("COLUMN", "A column of sites or subjects, for logistic, ordinal, gp and auto.", "--site"),
]
Formula = Annotated[
    str | None,
    option("TERMS", "For logistic and ordinal, such as 'cr(age, df=4) + drug * sex'.", "--formula"),
]
Delimiter = Annotated[str | None, option("CHAR", "Between the cells, or tab or space; detected by default.")]
Decimal = Annotated[str | None, option("CHAR", "The decimal mark, '.' or ','; detected by default.")]
Encoding = Annotated[str | None, option("NAME", "The text encoding; detected by default.", "--encoding")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook.", "--sheet")]
HeaderLine = Annotated[int | None, option("N", "The line of the column names, from 1; 0 if there are none.")]
Transpose = Annotated[bool | None, Option("--transpose", help="The file has a column for each sample.")]
NaValues = Annotated[
    list[str] | None,
    option(
        "TEXT",
        "What marks a missing cell, in place of NA, ? and the like. Repeat it; '' leaves only blanks.",
        "--na",
        "--na-values",
    ),
]

BY_DEFAULT = "By default the pool, auto, where it suits the table."
Model = Annotated[str | None, option("NAME", f"One of {CLASSIFIER_NAMES}. {BY_DEFAULT}")]
Inference = Annotated[str | None, option("ENGINE", "gibbs (the default), em or nuts.")]
Settings = Annotated[
    list[str] | None,
    option("NAME=VALUE", "Any argument of the model, such as n_factors=4. Repeat it for more.", "--set"),
]
CiProb = Annotated[float, option("P", "The probability inside each interval.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="One seed gives one result.")]
Jobs = Annotated[int, option("N", "The number of threads; -1 for all cores.")]
Folds = Annotated[int | None, Option(metavar="N", min=2, help="Cross-validate with this many folds.")]
FoldCount = Annotated[int, Option(metavar="N", min=2, help="The number of folds.")]
Groups = Annotated[
    str | None,
    option(
        "COLUMN",
        "A column of groups, such as patients, to hold out whole; or none. By default a repeating id.",
    ),
]
Weights = Annotated[str | None, option("COLUMN", "A column of weights, for the fit and for every score.")]
Loss = Annotated[
    list[str] | None, option("TRUE:CHOSEN=COST", "The cost of a mistake, as in ill:well=10. Others cost 1.")
]
SavedModel = Annotated[Path | None, option("FILE", "Save the fitted model here, such as model.nc.")]
SavedTable = Annotated[Path | None, option("FILE", "Write a .csv, .tsv, .xlsx or .parquet file.")]
UseDask = Annotated[
    bool, Option("--dask", help="Read a Parquet folder in partitions, as one too large for memory always is.")
]
Scheduler = Annotated[str | None, option("ADDRESS", "Do the same on the Dask cluster with this scheduler.")]


@dataclass(frozen=True)
class Source:
    """Where a table is, and how to read it."""

    data: str
    target: str | None = None
    id: str | None = None
    ignore: list[str] | None = None
    format: dict[str, Any] = field(default_factory=dict)
    """The reader's options that were given."""
    dask: bool = False
    scheduler: str | None = None
    kinds: list[str] | None = None
    site: str | None = None
    formula: str | None = None
    groups: str | None = None
    weights: str | None = None

    @property
    def only_numbers(self) -> bool:
        return ONLY_NUMBERS in (self.kinds or [])

    @property
    def has_no_groups(self) -> bool:
        """Whether the rows were declared independent."""
        return self.groups == "none"

    @staticmethod
    def of(given: dict[str, Any]) -> "Source":
        """The source that a command's `locals()` describe."""
        names = ("delimiter", "decimal", "encoding", "sheet", "header_line", "transpose", "na_values")
        if given["na_values"] is not None:
            given = given | {"na_values": commas_apart(given["na_values"])}
        if outcome := re.match(r"\s*`?([^~`]+?)`?\s*~", given.get("formula") or ""):
            given = given | {"target": given["target"] or (None if outcome[1] == "y" else outcome[1])}
        return Source(
            **{each.name: given[each.name] for each in fields(Source) if each.name in given},
            format={name: given[name] for name in names if given[name] is not None},
        )


@dataclass(frozen=True)
class Recipe:
    """How to set up a model."""

    inference: str | None
    settings: list[str]
    seed: int
    jobs: int


def commas_apart(given: Iterable[str], whole: Collection[str] = ()) -> list[str]:
    r"""The names in a repeatable option. A comma parts two of them, unless it is written `\,`."""
    parts = (part for text in given for part in ([text] if text in whole else re.split(r"(?<!\\),", text)))
    return [part.replace(r"\,", ",").strip() for part in parts if part.strip()]
