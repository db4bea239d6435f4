"""A Gaussian's missing cells (m), given the seen ones (o)."""

import numpy as np

from latentzoo.arrays import Floats


def condition(gap_precision: Floats, pull: Floats) -> tuple[Floats, Floats]:
    """The shift `-V pull` of the missing cells' mean, and their covariance `V = precision_mm^-1`.

    `pull` has columns `precision_mo (x - mean)_o`. `precision_mo` alone gives the slopes on x_o.
    """
    covariance = np.linalg.inv(gap_precision)
    return -covariance @ pull, covariance
