"""The prior of `pooling` and `shared_precision` when a column has tied values.

Each of the C components then has `ties` added to its inverse scale, so that none can narrow on to a tied
value. The shared covariance should allow for that spread too, so the usual prior of the pair is tilted:

    p(pooling, shared) = const LogNormal(pooling) Wishart(shared) |I + ties shared / nu|^(-C nu / 2)

The tilt also cancels the part of the components' normalising constants that would spoil conjugacy.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Distribution, Parameters
from latentzoo.numerics.densities import LogNormal, Wishart


class Tilted(NamedTuple):
    """That prior, on the standardised scale. Its density is known up to a constant."""

    pooling: LogNormal
    shared: Wishart
    ties: Floats
    n_components: int

    def variables(self, scale: Floats) -> tuple[Any, Any]:
        """Add the pair to the graph, for features in these units."""
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.transforms import CholeskyCovTransform

        p, units = len(scale), np.outer(scale, scale)
        dof, wishart_scale = (
            pt.constant(self.shared.dof, dtype="float64"),
            np.linalg.inv(self.shared.scatter * units),
        )
        ties = np.sqrt(np.outer(self.ties, self.ties)) * units

        def tilted_wishart(shared: Any, pooling: Any, wishart_scale: Any) -> Any:
            nu = p + 1 + pooling
            tilt = pt.log(pt.diagonal(pt.linalg.cholesky(np.eye(p) + ties * shared / nu))).sum()
            return pm.logp(pm.Wishart.dist(dof, wishart_scale), shared) - self.n_components * nu * tilt

        pooling = pm.CustomDist(
            "pooling", *np.array(self.pooling), class_name="TiltedLogNormal",
            logp=lambda value, *parameters: pm.logp(pm.LogNormal.dist(*parameters), value),
            random=lambda *_, rng, size: self.draw(rng)[0],
            support_point=lambda _, size, log_median, log_sd: pt.exp(log_median),
            default_transform=pm.distributions.transforms.log,
        )  # fmt: skip
        shared = pm.CustomDist(
            "shared_precision", pooling, wishart_scale, class_name="TiltedWishart", logp=tilted_wishart,
            random=lambda pooling, _, rng, size: self.draw(rng, float(pooling))[1] / units,
            support_point=lambda _, size, pooling, wishart_scale: dof * wishart_scale,
            default_transform=CholeskyCovTransform(p), signature="(),(p,p)->(p,p)",
            dims=("feature", "feature_bis"),
        )  # fmt: skip
        return pooling, shared

    def terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        """The same in NumPy."""

        def tilted_wishart(shared: Floats) -> float:
            nu = len(shared) + 1 + values["pooling"]
            tilt = np.linalg.slogdet(np.eye(len(shared)) + self.ties[:, None] * shared / nu)[1]
            return self.shared.log_density(shared) - float(self.n_components * nu / 2 * tilt)

        yield "pooling", _Term(self.pooling.log_density, lambda rng: np.array(self.draw(rng)[0]))
        yield (
            "shared_precision",
            _Term(tilted_wishart, lambda rng: self.draw(rng, float(values["pooling"]))[1]),
        )

    def draw(self, rng: np.random.Generator, pooling: float = np.nan) -> tuple[float, Floats]:
        """The pair, or the matrix given `pooling`."""
        from latentzoo.numerics.mixtures.tilt import draw_tilt  # loads Numba

        tied, (log_median, log_sd), (dof, scatter) = np.flatnonzero(self.ties), self.pooling, self.shared
        pooling, added = draw_tilt(
            pooling, float(log_median), float(log_sd), dof, np.diag(scatter)[tied], self.ties[tied],
            len(scatter), self.n_components, rng,
        )  # fmt: skip
        scatter = scatter.copy()
        scatter[np.ix_(tied, tied)] += added
        return pooling, Wishart(dof, scatter).draw(scatter.shape, rng)


class _Term(NamedTuple):
    density: Callable[[Floats], float]
    sample: Callable[[np.random.Generator], Floats]

    def log_density(self, value: Floats) -> float:
        return self.density(value)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self.sample(rng)
