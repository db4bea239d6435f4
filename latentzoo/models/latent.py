"""The latent classification model.

    y ~ Categorical(class_prob)
    m | y=k ~ Categorical(weights[k])
    z | y=k ~ Normal(factor_mean[k], diag(factor_variance[k]))                    mu_k, Gamma_k
    x | z, m ~ Normal(loadings[m] z + offset[m], diag(noise_variance[m]))         L_m, eta_m, Theta_m

The linear model has one component and no offset.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import SingularFitError
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Variable, View, as_draws
from latentzoo.models.parts.generative import GenerativeModel, shares
from latentzoo.models.parts.latent_prior import LatentPrior
from latentzoo.numerics import densities
from latentzoo.numerics.data_scale import data_scale
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.latent.collapsed import log_likelihood
from latentzoo.numerics.latent.records import Cells, Prior, State, compress
from latentzoo.numerics.latent.sweep import sweep
from latentzoo.numerics.partitions import cluster_across_classes
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.scales import Factored
from latentzoo.numerics.statistics import (
    NO_STREAM,
    RowSampler,
    class_statistics,
    dirichlet,
    partition_statistics,
)
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows, patterns

_MOST_DENSE_FEATURES = 24  # up to here, multiplying the covariances out makes prediction faster


@storable("LatentModel")
@dataclass(frozen=True, eq=False)
class LatentModel(GenerativeModel):
    """The model with its sizes and prior settled."""

    n_classes: int
    n_factors: int
    n_components: int
    tied: bool
    prior: LatentPrior | None
    noise_scale: Floats

    @staticmethod
    def for_data(
        data: Data, n_factors: int, n_components: int, tied: bool, prior: LatentPrior | None
    ) -> "LatentModel":
        """The model with its noise prior scaled to the data."""
        noise_scale = np.zeros(data.n_features)
        if prior is not None:
            scale = data_scale(data)
            unexplained = 1 / np.diag(np.linalg.inv(scale.covariance))
            rows_each = data.total_weight / (1 if tied else n_components)
            noise_scale = (
                prior.noise_shape * prior.noise_share * unexplained + rows_each * scale.tie_variance / 2
            )
        return LatentModel(data.n_classes, n_factors, n_components, tied, prior, noise_scale)

    @property
    def is_linear(self) -> bool:
        return self.n_components == 1

    @property
    def slots(self) -> Ints:
        return np.full(self.n_classes, self.n_components)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        each = () if self.is_linear else ("component",)
        variables = {
            "class_prob": Variable(("category",), is_simplex=True),
            "factor_mean": Variable(("category", "factor")),
            "factor_variance": Variable(("category", "factor")),
            "loadings": Variable((*each, "feature", "factor"), power=1),
            "noise_variance": Variable(("feature",) if self.tied else (*each, "feature"), power=2),
        }
        if not self.is_linear:
            variables["weights"] = Variable(("category", "component"), is_simplex=True)
            variables["offset"] = Variable(("component", "feature"), power=1, is_location=True)
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        coords = {"category": classes, "feature": features, "factor": list(range(self.n_factors))}
        return coords if self.is_linear else coords | {"component": list(range(self.n_components))}

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {
            "component": (list(range(self.n_components)), np.tile(np.arange(self.n_components), len(classes)))
        }

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: View) -> Any:
        from latentzoo.models.parts.latent_graph import latent_graph

        assert self.prior is not None
        return latent_graph(data, coords, view, self.variables, self.prior, self.noise_scale)

    def log_prior(self, parameters: Parameters) -> float:
        prior = self.prior
        assert prior is not None
        shape = prior.factor_variance_shape
        total = (
            densities.log_dirichlet(parameters["class_prob"], prior.concentration)
            + densities.log_normal(parameters["factor_mean"], prior.factor_mean_sd)
            + densities.log_inverse_gamma(parameters["factor_variance"], shape, shape)
            + densities.log_normal(parameters["loadings"], prior.loading_sd)
            + densities.log_inverse_gamma(parameters["noise_variance"], prior.noise_shape, self.noise_scale)
        )
        if not self.is_linear:
            total += densities.log_dirichlet(parameters["weights"], self._cell_concentration)
            total += densities.log_normal(parameters["offset"], prior.offset_sd)
        return total

    def mixture(self, draws: Parameters) -> Mixture:
        components = self._components(draws)
        joint = draws["class_prob"][..., None] * draws.get("weights", 1.0)
        cells = joint.reshape(len(joint), 1, -1) * np.repeat(
            np.eye(self.n_classes), self.n_components, axis=1
        )
        narrow = len(self.noise_scale) <= _MOST_DENSE_FEATURES
        return Mixture(cells, components.dense() if narrow else components)

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return cluster_across_classes(rows, self.n_components, method, rng)

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        """Start from the principal axes, turned at random."""
        n_cells, q = self.n_classes * self.n_components, self.n_factors
        stats = partition_statistics(rows, rows.y * self.n_components + partition, n_cells, n_cells)
        if "axes" not in rows.cache:
            rows.cache["axes"] = np.linalg.eigh(stats.scatter.sum(axis=0) / rows.total_weight)
        variances, axes = rows.cache["axes"]
        leading = (axes * np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, :q]
        leading = leading * np.sign(leading.T @ np.arange(1.0, len(axes) + 1) + 1e-6)
        loadings = leading @ np.linalg.qr(rng.standard_normal((q, q)))[0][: leading.shape[1]]
        noise = np.maximum(1 - (leading**2).sum(axis=1), 0.1 * variances[-leading.shape[1]] + 1e-3)
        sizes = {
            dim: len(labels) for dim, labels in self.coords([0] * self.n_classes, [""] * len(axes)).items()
        }
        start = {"factor_variance": 1.0, "loadings": loadings, "noise_variance": noise}
        parameters = {
            name: np.zeros([sizes[dim] for dim in variable.dims]) + start.get(name, 0.0)
            for name, variable in self.variables.items()
        }
        if not self.is_linear:
            totals = stats.total.reshape(self.n_classes, self.n_components, -1).sum(axis=0)
            parameters["offset"] = totals / (
                stats.mass.reshape(self.n_classes, -1).sum(axis=0)[:, None] + 1e-9
            )
        return self.maximize(stats, parameters, learn=False)

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        if not (self.is_linear and data.is_complete):
            return super().em_step(data, n_jobs)
        cells = _class_cells(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            following = self._maximize(cells, parameters)
            fit = log_likelihood(self._state(parameters), cells) + cells.counts @ np.log(
                parameters["class_prob"]
            )
            return float(fit + self.penalty(parameters)), following

        return step

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        return self._maximize(compress(statistics), parameters)

    def _maximize(self, cells: Cells, parameters: Parameters) -> Parameters:
        parameters = {name: value.copy() for name, value in parameters.items()}
        # Cycles on the cells are cheap beside a pass over the rows, so each iteration takes several.
        sweep(self._state(parameters), cells, self._kernel_prior, 5, NO_STREAM, False)
        parameters |= self._named_weights(cells.counts + self._cell_concentration)
        variances = np.append(parameters["noise_variance"], parameters["factor_variance"])
        if self.prior is None and not (variances.min() > 1e-10 and cells.counts.sum() > 0):
            raise SingularFitError
        return parameters

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return _LatentChain(self, data, start, rng)

    def sweep_work(self, data: Data) -> float:
        p, q = data.n_features, self.n_factors
        work = self.n_classes * self.n_components * (8 + (p + q + 8) ** 2 * (q + 2) / 600)
        if self.is_linear and data.is_complete:
            return work
        return 150 + 2 * work + data.total_weight * self.n_components * (0.05 + p**2 / 3000)

    def align(self, draws: Parameters) -> Parameters:
        """Match the components; give each factor unit variance within classes; match orders and signs."""
        if not self.is_linear:
            joint = draws["class_prob"][..., None] * draws["weights"]
            means = self._components(draws).mean.reshape(*joint.shape, -1)
            centres = np.einsum("skm,skmp->smp", shares(joint, axis=1), means)
            traits = np.concatenate(
                [centres * joint.sum(axis=1)[..., None], draws["weights"].swapaxes(1, 2)], 2
            )
            draws = reorder(draws, self.variables, "component", match(traits)[0])
        draws = self._stretch(draws, draws["factor_variance"].mean(axis=1) ** -0.5)
        n_draws = len(draws["loadings"])
        columns = draws["loadings"].reshape(n_draws, -1, self.n_factors)
        traits = np.concatenate([columns, draws["factor_mean"] / self.n_classes**0.5], axis=1).swapaxes(1, 2)
        order, sign = match(traits, signed=True)
        draws = self._stretch(reorder(draws, self.variables, "factor", order), sign)
        # The same convention for every fit: the strongest factor first, its largest loading positive.
        typical = draws["loadings"].reshape(columns.shape).mean(axis=0)
        draws = self._stretch(
            draws, np.sign(typical[np.abs(typical).argmax(axis=0), range(self.n_factors)])[None]
        )
        return reorder(
            draws, self.variables, "factor", np.tile(np.argsort(-(typical**2).sum(axis=0)), (n_draws, 1))
        )

    def factor_scores(self, draws: Parameters, x: Floats) -> Floats:
        """E[z | x] for each row, averaged over the draws, with the class and the component unknown."""
        parts = self._components(draws)
        responsibility = self.mixture(draws).memberships(x)[0]
        cells = np.arange(self.n_classes * self.n_components)
        loadings = parts.loadings[:, cells % self.n_components]
        noise = parts.noise_variance[:, cells % parts.noise_variance.shape[1]]
        prior_precision = np.eye(self.n_factors) / parts.factor_variance[..., None]
        scores = np.empty((len(x), self.n_factors))
        for seen, rows in patterns(x):
            pull = loadings.swapaxes(2, 3) * (seen / noise)[:, :, None]
            gain = np.linalg.solve(prior_precision + pull @ loadings, pull)
            intercept = (
                draws["factor_mean"][:, cells // self.n_components, :, None] - gain @ parts.mean[..., None]
            )
            expected = intercept + gain @ np.nan_to_num(x[rows]).T
            scores[rows] = np.einsum("scn,scqn->nq", responsibility[..., rows], expected) / len(gain)
        return scores

    @staticmethod
    def _stretch(draws: Parameters, by: Floats) -> Parameters:
        """The same distributions, with each draw's factors multiplied by `by`."""
        loadings = draws["loadings"]
        return draws | {
            "factor_mean": draws["factor_mean"] * by[:, None],
            "factor_variance": draws["factor_variance"] * by[:, None] ** 2,
            "loadings": loadings / by.reshape(len(by), *[1] * (loadings.ndim - 2), -1),
        }

    def _components(self, draws: Parameters) -> Factored:
        n_draws, n_features = len(draws["loadings"]), len(self.noise_scale)
        loadings = draws["loadings"].reshape(n_draws, self.n_components, n_features, self.n_factors)
        mean = (draws["factor_mean"][:, None] @ loadings.swapaxes(2, 3)).swapaxes(1, 2)
        if not self.is_linear:
            mean = mean + draws["offset"][:, None]
        return Factored(
            mean.reshape(n_draws, -1, n_features),
            loadings,
            np.repeat(draws["factor_variance"], self.n_components, axis=1),
            draws["noise_variance"].reshape(n_draws, -1, n_features),
        )

    def _state(self, parameters: Parameters) -> State:
        """Views of the parameters, so that the kernels update them in place."""
        n_features = len(self.noise_scale)
        return State(
            parameters["factor_mean"],
            parameters["factor_variance"],
            parameters["loadings"].reshape(self.n_components, n_features, self.n_factors),
            parameters.get("offset", np.zeros((1, n_features))),
            parameters["noise_variance"].reshape(-1, n_features),
        )

    def _named_weights(self, cell_weights: Floats) -> Parameters:
        table = cell_weights.reshape(self.n_classes, self.n_components)
        class_prob = {"class_prob": shares(table.sum(axis=1))}
        return class_prob if self.is_linear else class_prob | {"weights": shares(table)}

    @property
    def _cell_concentration(self) -> float:
        return 0.0 if self.prior is None else self.prior.concentration / self.n_components

    @cached_property
    def _kernel_prior(self) -> Prior:
        prior = self.prior
        if prior is None:  # a trace of precision picks one of the many equally likely solutions
            return Prior(1e-9, 1e-9, 1e-9, -1.0, 0.0, -1.0, self.noise_scale)
        shape = float(prior.factor_variance_shape)
        mean, loading, offset = (sd**-2.0 for sd in (prior.factor_mean_sd, prior.loading_sd, prior.offset_sd))
        return Prior(mean, loading, offset, shape, shape, float(prior.noise_shape), self.noise_scale)


def _class_cells(data: Data) -> Cells:
    if "class_cells" not in data.cache:
        data.cache["class_cells"] = compress(class_statistics(data))
    cells: Cells = data.cache["class_cells"]
    return cells


class _LatentChain:
    """Alternates the rows' components and gaps with the parameters. Complete linear data need no rows."""

    def __init__(self, model: LatentModel, data: Data, start: Parameters, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        self.current = {name: np.array(value, order="C") for name, value in start.items()}
        self.state = model._state(self.current)
        self.rows = None if model.is_linear and data.is_complete else RowSampler(data)
        if self.rows is None:
            self.cells = _class_cells(data)

    def advance(self, sweeps: int) -> None:
        model, n_cells = self.model, self.model.n_classes * self.model.n_components
        for _ in range(1 if self.rows is None else sweeps):
            if self.rows is not None:
                self.rows.draw(model.mixture(as_draws(self.current)).first(), self.rng)
                self.cells = compress(self.rows.tally(n_cells, n_cells))
            repeats = sweeps if self.rows is None else 2
            sweep(self.state, self.cells, model._kernel_prior, repeats, self.rng, True)
            self.current |= model._named_weights(
                dirichlet(self.cells.counts + model._cell_concentration, self.rng)
            )

    def parameters(self) -> Parameters:
        return self.current
