"""The experimental design of the local-processes study."""

import itertools

import numpy as np
import pandas as pd

# Each factor's (-1, +1) levels. The counts and distances are a reconstruction: see docs/datasets.md.
_LEVELS: dict[str, tuple[float, float]] = {
    "n_processes": (2, 4),
    "equal_process_priors": (False, True),
    "process_distance": (10.0, 7.0),
    "n_classes": (3, 6),
    "equal_class_priors": (False, True),
    "class_distance": (2.6, 2.3),
    "n_features": (4, 12),
    "useless_fraction": (0.0, 0.25),
    "dependent": (False, True),
    "non_normal": (False, True),
}
_N_FREE_FACTORS = 7
# The last three factors are products of these free ones (H = ABCG, J = BCDE, K = ACDF): resolution V.
_GENERATORS = ([0, 1, 2, 6], [1, 2, 3, 4], [0, 2, 3, 5])


def local_processes_design(*, coded: bool = False) -> pd.DataFrame:
    """The 128 settings of a 2^(10-3) fractional factorial design, one a row.

    Each row holds keywords for `make_local_processes`. With `coded`, the same rows hold -1 and +1,
    ready for a regression: no main effect or two-factor interaction is aliased with another.
    """
    free = np.array(list(itertools.product((-1, 1), repeat=_N_FREE_FACTORS)))
    derived = [free[:, factors].prod(axis=1) for factors in _GENERATORS]
    signs = pd.DataFrame(np.column_stack([free, *derived]), columns=list(_LEVELS))
    if coded:
        return signs
    return pd.DataFrame({name: np.where(signs[name] < 0, low, high) for name, (low, high) in _LEVELS.items()})
