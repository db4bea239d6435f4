"""The table that every model's summary fills."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, evenly_spaced, summarise
from latentzoo.inference.diagnostics import R_HAT_LIMIT
from latentzoo.inference.mixing import FEWEST_FOR_R_HAT, by_run, r_hats
from latentzoo.inference.protocol import Posterior

_FIGURES = ["estimate", "sd", "lower", "upper"]
_MOST_NUMBERS = 8_000_000  # draws x parameters
_FEWEST_DRAWS = 200


class Listing:
    """Rows of parameters, from their draws.

    Attributes:
        draws: The posterior's, or fewer of each run's if there are very many parameters.
    """

    def __init__(self, posterior: Posterior | None, ci_prob: float, n_parameters: int = 1) -> None:
        self.ci_prob, self.levels = ci_prob, interval_levels(ci_prob)
        self._columns: dict[str, dict[int, Any]] = defaultdict(dict)
        self._names: list[str] = []
        if posterior is None:
            return
        self.draws, self._at = posterior.draws, by_run(posterior.runs)
        if (most := max(_MOST_NUMBERS // max(n_parameters, 1), _FEWEST_DRAWS)) < posterior.size:
            n_runs, length = self._at.shape
            kept = self._at[:, evenly_spaced(length, max(most // n_runs, FEWEST_FOR_R_HAT))]
            self.draws = {name: values[kept.ravel()] for name, values in self.draws.items()}
            self._at = np.arange(kept.size).reshape(kept.shape)

    def add(self, kind: str, draws: Floats, names: list[str] | None = None, **columns: Any) -> None:
        """Parameters (draw, parameter). A column is a list with a cell for each, or one value for all.

        Without `names`, each is named by its kind and its cells.
        """
        draws = draws.reshape(len(draws), -1)
        if not draws.size:
            return
        mean, lower, upper = summarise(draws, self.levels)
        spread = draws.std(axis=0) if len(draws) > 1 else lower
        figures = dict(zip(_FIGURES, (mean, spread, lower, upper), strict=True))
        self._append(kind, names, columns, figures | {"r_hat": r_hats(draws.T[:, self._at])})

    def add_constants(self, values: dict[str, Any]) -> None:
        """Numbers that were set from the table, and have no posterior."""
        self._append("constant", list(values), {}, {"estimate": np.array(list(values.values()), float)})

    def table(self) -> pd.DataFrame:
        """A column that only some kinds have is empty for the others."""
        rows = range(len(self._names))
        words = [name for name in self._columns if name not in (*_FIGURES, "r_hat")]
        first = [name for name in ("kind", "label", "component", "feature", "detail") if name in words]
        order = [*first, *_FIGURES, *(name for name in words if name not in first), "r_hat"]
        table = pd.DataFrame(
            {
                name: pd.Series(map(self._columns[name].get, rows), dtype=object if name in words else float)
                for name in dict.fromkeys(["kind", *order])
            }
        )
        table["chains_agree"] = table["r_hat"].astype("Float64") <= R_HAT_LIMIT
        table.attrs["ci_prob"] = self.ci_prob
        return table.set_axis(pd.Index(self._names, name="parameter"))

    def _append(
        self, kind: str, names: list[str] | None, columns: dict[str, Any], figures: dict[str, Floats]
    ) -> None:
        size = len(figures["estimate"])
        cells = {name: own if isinstance(own, list) else [own] * size for name, own in columns.items()}
        for name, values in ({"kind": [kind] * size} | cells | figures).items():
            self._columns[name].update(enumerate(values, len(self._names)))
        places = ([str(own[i]) for own in cells.values() if own[i] is not None] for i in range(size))
        self._names += names or [f"{kind}[{', '.join(place)}]" if place else kind for place in places]
