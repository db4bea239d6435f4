"""The probit link: cells that say only where a normal latent value lies.

a number      is the value itself
a floored one is the value, or the floor if that is more
a level       is the number of its column's cuts that lie below the value
"""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Table
from latentzoo.models.parts.observed import draw_component


def observe_bounds(table: Table, weights: Any, mean: Any, sd: Any) -> None:
    """Add `x`, whose latent values have this `mean` (row, component, feature) and `sd`.

    Each row has one of the components, with these `weights`. The density ignores the missing cells.
    """
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.distributions.dist_math import log_diff_normal_cdf, normal_lccdf, normal_lcdf

    rows, location, scale = table.rows, table.location, table.scale
    lower, upper = (location + scale * bound for bound in rows.layout.bounds(rows.x))
    low, high = np.isfinite(lower), np.isfinite(upper)

    def logp(value: Any, weights: Any, mean: Any, sd: Any) -> Any:
        def exact(at: Any, mu: Any, sigma: Any) -> Any:
            return pm.logp(pm.Normal.dist(mu, sigma), value[at][:, None])

        def above(at: Any, mu: Any, sigma: Any) -> Any:
            return normal_lccdf(mu, sigma, lower[at][:, None])

        def below(at: Any, mu: Any, sigma: Any) -> Any:
            return normal_lcdf(mu, sigma, upper[at][:, None])

        def between(at: Any, mu: Any, sigma: Any) -> Any:
            return log_diff_normal_cdf(mu, sigma, upper[at][:, None], lower[at][:, None])

        total, bounded = pt.log(weights), lower < upper
        cases = {exact: ~bounded, above: low & ~high, below: high & ~low, between: low & high & bounded}
        for term, cells in cases.items():
            if cells.any():
                row, column = np.nonzero(cells)
                total = total[row].inc(term((row, column), mean[row, :, column], sd[row, :, column]))
        return rows.weight * pt.logsumexp(total, axis=1)

    def random(weights: Floats, mean: Floats, sd: Floats, rng: Any, size: Any) -> Floats:
        own = np.arange(len(weights)), draw_component(weights, rng)
        cells = rows.layout.coarsen((rng.normal(mean[own], sd[own]) - location) / scale)
        return np.asarray(location + scale * np.nan_to_num(cells))

    pm.CustomDist(
        "x", weights, mean, pt.broadcast_to(sd, mean.shape), logp=logp, random=random,
        signature="(c),(c,p),(c,p)->(p)", observed=location + scale * np.nan_to_num(rows.x),
        dims=("obs", "feature"),
    )  # fmt: skip
