"""The log gamma quantile for PyTensor, whose own `gammaincinv` has no gradient in the shape."""

from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.scalar.math import GammaIncInv, gammainc_grad, gammaln
from pytensor.tensor.elemwise import Elemwise

from latentzoo.numerics.calibration.dirichlet_density import SERIES_BELOW


class _GammaQuantile(GammaIncInv):
    def pullback(self, inputs: Any, outputs: Any, grads: Any) -> Any:
        """Differentiating `GammaCDF(quantile; shape) = rank` gives both derivatives."""
        (shape, _), (quantile,), (upstream,) = inputs, outputs, grads
        by_rank = upstream * ps.exp(quantile + gammaln(shape) - (shape - 1) * ps.log(quantile))
        return [-by_rank * gammainc_grad(shape, quantile), by_rank]


def log_gamma_quantile(rank: Any, shape: Any) -> Any:
    """The graph of `log GammaQuantile(rank; shape)`, by its series where the quantile would underflow."""
    series = (pt.log(rank) + pt.gammaln(shape + 1)) / shape
    tiny = series < SERIES_BELOW
    # The branch that is not taken must stay finite, or its NaN would reach the gradient.
    quantile = Elemwise(_GammaQuantile())(pt.where(tiny, 1.0, shape), pt.where(tiny, 0.5, rank))
    return pt.where(tiny, series, pt.log(quantile))
