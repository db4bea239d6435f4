"""The Dirichlet calibration model's sampler: Metropolis blocks within Gibbs.

The gamma quantile is dear, so a sweep evaluates it only twice for each cell. Each class gets an
independent proposal from its conditional under the curvature at the mode. Then the whole point gets one
too, or now and then a random walk, which frees the chain wherever that approximation is poor.
"""

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.calibration.curvature import StudentProposal, accepts
from latentzoo.numerics.calibration.dirichlet_density import DirichletDensity, unpack

_WIDEST = 30.0  # no prior leaves mass beyond this log shape, and SciPy's functions crawl there


class DirichletChain:
    """One chain. Its proposals depend on the data alone, never on its start or its past."""

    def __init__(self, density: DirichletDensity, point: Floats, rng: np.random.Generator) -> None:
        self.density, self.point, self.rng = density, point, rng
        self.mode = density.find_mode(tolerance=0.02)
        _, information = density.gradient_and_information(self.mode, density.logits(self.mode), natural=False)
        self.whole = StudentProposal(self.mode.ravel(), np.linalg.cholesky(information))
        by_class = information.reshape(len(point), 3, -1)
        own = [by_class[k, :, 3 * k : 3 * k + 3] for k in range(len(point))]
        self.roots, self.regressions = np.linalg.cholesky(own), np.linalg.solve(own, by_class)
        self.logits = density.logits(point)
        self.height = density.height(point, self.logits)

    def advance(self, sweeps: int) -> None:
        for _ in range(sweeps):
            for k, (root, regression) in enumerate(zip(self.roots, self.regressions, strict=True)):
                centre = self.point[k] - regression @ (self.point - self.mode).ravel()
                self._try_draw(StudentProposal(centre, root), slice(k, k + 1))
            if self.rng.random() < 0.75:
                self._try_draw(self.whole, slice(None))
            else:
                stride = self.rng.uniform(1, 3) / np.sqrt(self.point.size)
                self._try(self.point.ravel() + stride * self.whole.step(self.rng), slice(None), 0.0)

    def parameters(self) -> Parameters:
        return unpack(self.point)

    def _try_draw(self, proposal: StudentProposal, classes: slice) -> None:
        values = proposal.draw(self.rng)
        self._try(
            values, classes, proposal.log_density(self.point[classes].ravel()) - proposal.log_density(values)
        )

    def _try(self, values: Floats, classes: slice, correction: float) -> None:
        if np.abs(values).max() > _WIDEST:
            return
        point, logits = self.point.copy(), self.logits.copy()
        point[classes] = values.reshape(-1, 3)
        logits[classes] = self.density.logits(point, classes)
        height = self.density.height(point, logits)
        if accepts(height - self.height + correction, self.rng):
            self.point, self.logits, self.height = point, logits, height
