"""Backward elimination of variables, guided by self-organising maps."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from latentzoo.arguments import check_count, read_seed
from latentzoo.arrays import Bools, Floats, Seed
from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.memory import require_memory
from latentzoo.som.groups import best_groups, chance_silhouette, discrimination
from latentzoo.som.maps import default_shape, measure_map, train_map

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUP_COUNTS = range(2, 9)
_MAX_JUDGED_ROWS = 1000  # the silhouette needs every pair of rows
_MIN_ROWS = 10


class SOMSelector(SelectorMixin, BaseEstimator):
    """Keep the variables that carry the cluster structure. Needs the extra `latentzoo[som]`.

    Train a map on the standardised columns, group its units, drop the column that differs least between
    the groups, and repeat. Each stage is judged by the silhouette of its groups. Labels are not used.

    This is a reconstruction of the method of Migdał-Najman and Najman (2008) from that paper's closing
    paragraph, and its details may differ from theirs.

    Parameters
    ----------
    n_features_to_select
        `"auto"` keeps the stage whose silhouette is furthest above that of pure noise in as many columns.
    n_groups
        The number of groups on each map. `"auto"` takes the best silhouette among 2 to 8.
    map_shape
        Height and width of the map. By default it grows with the rows, up to 10 by 10.
    n_init
        Maps trained at each stage. The one with the least distortion is used.
    n_steps
        Rows presented to each map. By default 20 per unit, and at least 500.

    Attributes
    ----------
    path_
        A DataFrame with a row per stage, indexed by `n_features`: `silhouette`, `chance_silhouette`,
        `n_groups`, `quantization_error`, `topographic_error`, `distortion`, and the `weakest` variable,
        which the next stage drops.
    discrimination_
        A DataFrame of stages by variables: the share of variance that lies between groups. NaN once dropped.
    ranking_
        For each column, 1 for the last one left, up to the number of columns for the first one dropped.
    support_, n_features_
        Which columns are kept, and how many.
    """

    def __init__(
        self,
        n_features_to_select: int | Literal["auto"] = "auto",
        *,
        n_groups: int | Literal["auto"] = "auto",
        map_shape: tuple[int, int] | None = None,
        n_init: int = 3,
        n_steps: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_groups = n_groups
        self.map_shape = map_shape
        self.n_init = n_init
        self.n_steps = n_steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Walk the whole path, from all the variables down to one."""
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite=False)
        default_names = [f"x{column}" for column in range(rows.shape[1])]
        names = np.asarray(getattr(self, "feature_names_in_", default_names), dtype=object)
        varies = _varying_columns(rows, names.tolist())
        self._check_settings(len(rows), int(varies.sum()))

        scaled = rows[:, varies] - rows[:, varies].mean(axis=0)
        scaled /= np.abs(scaled).max(axis=0)  # so that squaring neither overflows nor underflows
        stages, shares = zip(*self._stages(scaled / scaled.std(axis=0)), strict=True)
        path = pd.DataFrame(stages).set_index("n_features")
        dropped = np.flatnonzero(varies)[path["weakest"]]
        self.path_ = path.assign(weakest=names[dropped])
        self.discrimination_ = pd.DataFrame(shares, index=path.index, columns=names[varies])
        self.ranking_ = np.argsort(np.r_[dropped[::-1], np.flatnonzero(~varies)]) + 1
        if self.n_features_to_select == "auto":
            self.n_features_ = int((path["silhouette"] - path["chance_silhouette"]).idxmax())
        else:
            self.n_features_ = int(self.n_features_to_select)
        self.support_: Bools = self.ranking_ <= self.n_features_
        return self

    def plot(self) -> "Figure":
        """The silhouette and the three map errors along the path."""
        from latentzoo.som.plot import plot_path  # matplotlib is slow to import

        check_is_fitted(self)
        return plot_path(self.path_, self.n_features_)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def _stages(self, X: Floats) -> Iterator[tuple[dict[str, Any], Floats]]:
        rng = read_seed(self.random_state)
        shape = self.map_shape or default_shape(len(X))
        sizes = _GROUP_COUNTS if self.n_groups == "auto" else [self.n_groups]
        judged = X[rng.choice(len(X), _MAX_JUDGED_ROWS, replace=False)] if len(X) > _MAX_JUDGED_ROWS else X
        kept = list(range(X.shape[1]))
        while kept:
            training, rows = X[:, kept], judged[:, kept]
            maps = (
                measure_map(train_map(training, shape, self.n_steps, rng), rows) for _ in range(self.n_init)
            )
            best = min(maps, key=lambda trained: trained.distortion)
            groups, silhouette = best_groups(best, rows, sizes, rng)
            n_groups = len(np.unique(groups))
            shares = np.full(X.shape[1], np.nan)
            shares[kept] = discrimination(rows, groups)
            weakest = int(np.nanargmin(shares))
            stage = {
                "n_features": len(kept),
                "silhouette": silhouette,
                "chance_silhouette": chance_silhouette(len(rows), len(kept), n_groups, rng),
                "n_groups": n_groups,
                "quantization_error": best.quantization_error,
                "topographic_error": best.topographic_error,
                "distortion": best.distortion,
                "weakest": weakest,
            }
            yield stage, shares
            kept.remove(weakest)

    def _check_settings(self, n_rows: int, n_features: int) -> None:
        check_count("n_init", self.n_init)
        if self.n_steps is not None:
            check_count("n_steps", self.n_steps)
        if self.n_features_to_select != "auto":
            check_count("n_features_to_select", self.n_features_to_select, 1, n_features)
        shape = default_shape(n_rows) if self.map_shape is None else self.map_shape
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise InputError(f"map_shape must be a height and a width, not {shape!r}.")
        for side in shape:
            check_count("Each side of map_shape", side, 2)
        n_units = shape[0] * shape[1]
        if self.n_groups != "auto":
            check_count("n_groups", self.n_groups, 2, min(n_units, n_rows - 1))
        require_memory(
            8 * 4 * n_units * (n_units + _MAX_JUDGED_ROWS), f"A map of {n_units:,} units", "Lower map_shape."
        )


def _varying_columns(X: Floats, names: list[str]) -> Bools:
    if len(X) < _MIN_ROWS:
        raise InputError(f"A map needs at least {_MIN_ROWS} rows, but n_samples={len(X)}.")
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0]
        raise InputError(
            f"Row {row} of column {names[column]!r} is NaN or infinite. Impute missing cells first."
        )
    varies: Bools = np.ptp(X, axis=0) > 1e-14 * np.abs(X).max(axis=0)
    if not varies.any():
        raise InputError("Every column is constant, so there is nothing to select.")
    if not varies.all():
        constant = ", ".join(repr(names[column]) for column in np.flatnonzero(~varies))
        warn(f"Left out as constant: {constant}.", DataNotice)
    return varies
