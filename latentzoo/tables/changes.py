"""Noticing that new rows were not recorded as the training rows were."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import DataWarning, InputError, is_quiet, warn
from latentzoo.tables.features import any_frame, as_frame, column_names

if TYPE_CHECKING:
    from latentzoo.tables.schema import Schema


def stated_units(table: Any) -> dict[str, str] | None:
    """The units that the reader took off a table's numbers; None if it did not come from the reader."""
    units = table.attrs.get("units") if isinstance(table, pd.DataFrame) else None
    return {str(name): str(unit) for name, unit in units.items()} if isinstance(units, dict) else None


def check_units(schema: "Schema", table: Any) -> None:
    """Refuse a column in another unit, and warn of one that has a unit in only one of the two tables."""
    if schema.units is None or (units := stated_units(table)) is None or units == schema.units:
        return
    for name in schema.features:
        then, now = schema.units.get(name), units.get(name)
        if then == now or name not in table or table[name].isna().all():
            continue
        before, after = (f"in {unit!r}" if unit else "without a unit" for unit in (then, now))
        message = f"Column {name!r} was written {before} in training, but is written {after} here."
        if then and now:
            raise InputError(f"{message} Convert it in the file, or convert X and clear X.attrs.")
        scale = "20% is read as 0.2, and a bare 20 as 20" if "%" in (then, now) else "Nothing is converted"
        warn(f"{message} {scale}, so write them alike.", DataWarning)


def check_left_out(schema: "Schema", table: Any, cells: Floats) -> None:
    """Warn where a constant or a total that the model leaves out is no longer what it was in training."""
    if not schema.implied or is_quiet():
        return
    frame = any_frame(table)
    if not (schema.named and as_frame(table) is not None) and frame.shape[1] == len(schema.columns):
        frame = frame.set_axis(schema.columns, axis=1)
    present = column_names(frame)
    known = schema.standardize(cells) if schema.coding is None else cells
    for name in (name for name in schema.implied if present.count(name) == 1):
        given, weights = frame.iloc[:, present.index(name)], schema.rebuild[:, [*schema.left_out].index(name)]
        parts = np.flatnonzero(np.abs(weights[1:]) > 1e-9 * np.abs(weights[1:]).max())
        expected = weights[0] + known[:, parts] @ weights[1 + parts]
        if name in schema.rebuilt and (levels := schema.rebuilt[name].text) is not None:
            if len(parts):
                continue
            usual = str(levels.cells(expected[:1])[0]).casefold()
            differs = (given.notna() & (given.astype(str).str.strip().str.casefold() != usual)).to_numpy()
        else:
            slack = 1e-6 * abs(weights[0]) + 1e-3 * (1 + np.abs(known[:, parts])) @ np.abs(weights[1 + parts])
            numbers = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
            differs = np.abs(numbers - expected) > slack
        if differs.any():
            warn(
                f"The model leaves out column {name!r}, as in training {schema.left_out[name]}. That fails "
                f"in {differs.sum():,} of these rows, first in row {frame.index[differs.argmax()]}. They are "
                "unlike the training rows in a way that neither the probabilities nor `novel` reflect.",
                DataWarning,
            )
