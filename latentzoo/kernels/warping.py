"""Dynamic time warping, computed by dtaidistance."""

from dataclasses import dataclass

import numpy as np

from latentzoo.arguments import check_count
from latentzoo.arrays import Floats
from latentzoo.kernels.transformation import Transformation


@dataclass
class DynamicTimeWarping(Transformation):
    """Each row is a time series, and may be slowed down or sped up. Needs the extra `latentzoo[dtw]`.

    The squared distance is the least sum of squared differences along a warping path, plus `penalty^2`
    for each step that advances only one series. `window` is the largest lag between matched time
    points; None sets no limit.
    """

    window: int | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            check_count("window", self.window, 0)

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        try:
            from dtaidistance import dtw
        except ImportError as error:
            raise ImportError(
                "DynamicTimeWarping needs dtaidistance. Install it with: pip install 'latentzoo[dtw]'"
            ) from error
        distances = dtw.distance_matrix(
            np.ascontiguousarray(np.vstack([X, Y])),
            block=((0, len(X)), (len(X), len(X) + len(Y))),
            compact=True,
            window=None if self.window is None else self.window + 1,  # dtaidistance counts lag zero
            penalty=penalty,
            use_c=True,
        )
        return np.asarray(distances).reshape(len(X), len(Y)) ** 2
