"""A classifier made of conjugate Gaussian components. Each model beside it says how they are laid out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Chain, EMStep, Parameters, Variable, View
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.models.parts.mixture_prior import MixturePrior
from latentzoo.numerics import densities
from latentzoo.numerics.data_scale import data_scale
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.mixtures import modes
from latentzoo.numerics.mixtures.chain import MOST_COLLAPSED_ROWS, BlockChain, has_no_row_latents
from latentzoo.numerics.mixtures.conjugate import DIAG, KINDS, POOLED, TIED, Block, BlockPrior
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.numerics.statistics import class_statistics, partition_statistics
from latentzoo.tables.rows import Data, Rows


@dataclass(frozen=True, eq=False)
class BlockModel(GenerativeModel):
    """The sizes and the prior, settled for one table."""

    sizes: Ints
    """How many components each class can use."""
    covariance_type: str
    df: float | None
    prior: MixturePrior | None
    dof: float
    scatter: Floats
    tie_scatter: Floats

    component_dims: ClassVar[tuple[str, ...]] = ("component",)
    centre_dims: ClassVar[tuple[str, ...]] = ()
    shares_components: ClassVar[bool] = False

    @classmethod
    def for_data(
        cls,
        data: Data,
        sizes: Any,
        covariance_type: str,
        df: float | None,
        prior: MixturePrior | None,
        **own: Any,
    ) -> Self:
        """The model with its covariance prior scaled to the data."""
        p, sizes = data.n_features, np.zeros(data.n_classes, np.int64) + sizes
        df = None if df is None else float(df)
        if prior is None:
            return cls(sizes, covariance_type, df, None, 0.0, np.eye(p), np.zeros(p), **own)
        scale, kind = data_scale(data), KINDS[covariance_type]
        n_scales = 1 if kind == TIED else sizes[0] if cls.shares_components else sizes.sum()
        ties = scale.tie_variance * data.total_weight / n_scales
        if kind in (POOLED, TIED):
            dof, scatter = p + 1 + prior.ridge * scale.ridge_rows, np.diag(prior.ridge * scale.ridge)
        else:  # with nothing learnt in common, each starts from two rows' worth of the pooled covariance
            dof, scatter = (
                2 + 2 * prior.ridge + (0 if kind == DIAG else p - 1),
                2 * prior.ridge * scale.covariance,
            )
        if kind != POOLED:
            scatter, ties = scatter + np.diag(ties), np.zeros(p)
        return cls(sizes, covariance_type, df, prior, float(dof), scatter, ties, **own)

    # What a model says of itself.

    weight_variables: ClassVar[dict[str, Variable]]

    @property
    def parent(self) -> Ints:
        """The centre that each component gathers round."""
        return np.zeros(self.n_components, np.int64)

    def name_weights(self, cells: Floats) -> Parameters:
        """The model's weight variables, from the joint probability of (class, component)."""
        raise NotImplementedError

    def cells(self, weights: Any) -> Any:
        """The reverse, with any leading axes kept. It takes NumPy arrays or PyMC variables."""
        raise NotImplementedError

    def weight_concentrations(self) -> Parameters:
        """The Dirichlet prior of each weight variable."""
        raise NotImplementedError

    # The layout.

    @property
    def slots(self) -> Ints:
        return self.sizes

    @cached_property
    def choices(self) -> Ints:
        """(class, slot): the components that each class can use."""
        first = 0 * self.sizes if self.shares_components else np.cumsum(self.sizes) - self.sizes
        return np.asarray(first[:, None] + np.minimum(np.arange(self.sizes.max()), self.sizes[:, None] - 1))

    @cached_property
    def allowed(self) -> Floats:
        """(class, component): 1 where the class can use the component."""
        return np.asarray(np.eye(self.choices.max() + 1)[self.choices].max(axis=1))

    @property
    def n_components(self) -> int:
        return int(self.allowed.shape[1])

    @property
    def n_scales(self) -> int:
        return 1 if self.covariance_type == "tied" else self.n_components

    @property
    def one_each(self) -> bool:
        """Whether a row's class settles its component."""
        return bool(self.sizes.max() == 1 and not self.shares_components)

    @cached_property
    def concentration(self) -> Floats:
        """The Dirichlet prior of the (class, component) table."""
        return self.allowed / self.sizes[:, None] * (0.0 if self.prior is None else self.prior.concentration)

    @cached_property
    def block_prior(self) -> BlockPrior:
        prior = self.prior or MixturePrior()
        return BlockPrior(
            KINDS[self.covariance_type],
            self.parent,
            self.dof,
            np.ascontiguousarray(self.scatter),
            self.tie_scatter,
            float(np.log(prior.pooling * len(self.scatter))),
            float(prior.pooling_log_sd),
            1 / prior.shrinkage,
            prior.centre_sd**-2.0,
        )

    @cached_property
    def variables(self) -> dict[str, Variable]:
        matrix = ("feature",) if self.covariance_type == "diag" else ("feature", "feature_bis")
        each = () if self.covariance_type == "tied" else self.component_dims
        variables = self.weight_variables | {
            "mean": Variable((*self.component_dims, "feature"), power=1, is_location=True),
            "precision": Variable((*each, *matrix), power=-2 // len(matrix)),
        }
        if self.prior is not None:
            variables["centre"] = Variable((*self.centre_dims, "feature"), power=1, is_location=True)
            variables["shrinkage"] = Variable((), is_hyperparameter=True)
            if self.covariance_type == "pooled":
                variables["shared_precision"] = Variable(matrix, power=-1, is_hyperparameter=True)
                variables["pooling"] = Variable((), is_hyperparameter=True)
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return {"category": classes, "feature": features, "feature_bis": features}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        coords = self.coords([0] * len(self.sizes), [""] * len(self.scatter))
        return {name: tuple(len(coords[dim]) for dim in v.dims) for name, v in self.variables.items()}

    # The density.

    def to_pymc(self, data: Data, coords: dict[str, list[Any]], view: View) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from latentzoo.models.parts import gaussians as graph
        from latentzoo.models.parts.observed import observe

        n, p = self.n_components, data.n_features
        with pm.Model(coords=coords) as model:
            weights = {
                name: pm.Dirichlet(name, concentration, dims=self.variables[name].dims)
                for name, concentration in self.weight_concentrations().items()
            }
            chol = graph.covariance_factors(self.block_prior, self.variables, view)
            mean = self._pymc_means(view, chol).reshape((n, p))
            chol = pt.broadcast_to(chol.reshape((-1, p, p)), (n, p, p))
            if view.latents:
                graph.observe_with_components(data, view, self.cells(weights), mean, chol, self.df)
            else:
                observe(data, view, self.cells(weights), mean, chol, self.df, self.one_each)
        return model

    def _pymc_means(self, view: View, chol: Any) -> Any:
        from latentzoo.models.parts import gaussians as graph

        return graph.means(self.block_prior, self.variables, view, chol, self.shapes["mean"][:-1])

    def log_prior(self, parameters: Parameters) -> float:
        block, prior, p = self.block(parameters), self.block_prior, len(self.scatter)
        log_det = np.linalg.slogdet(block.precision)[1]
        total = sum(
            densities.log_dirichlet(parameters[n], a) for n, a in self.weight_concentrations().items()
        )
        total += densities.log_normal(block.centre, prior.centre_precision**-0.5)
        total += self._log_prior_of_means(parameters, block, log_det)
        if prior.kind == DIAG:
            return total + densities.log_gamma(
                parameters["precision"], prior.dof / 2, np.diag(prior.scatter) / 2
            )
        if prior.kind != POOLED:
            return total + densities.log_wishart(block.precision, log_det, prior.dof, prior.scatter)
        shared, log_pooling, nu = block.shared_precision, np.log(block.pooling), p + 1 + block.pooling[0]
        return float(
            total
            + densities.log_wishart(shared, np.linalg.slogdet(shared)[1], prior.dof, prior.scatter)
            + densities.log_normal(log_pooling - prior.pooling_log_median, prior.pooling_log_sd)
            - log_pooling[0]
            + densities.log_wishart(block.precision, log_det, nu, nu * np.linalg.inv(shared))
            - np.einsum("bjj,j->", block.precision, prior.tie_scatter) / 2
        )

    def _log_prior_of_means(self, parameters: Parameters, block: Block, log_det: Floats) -> float:
        shrinkage, rate = block.shrinkage[0], self.block_prior.shrinkage_rate
        gaps = block.mean - block.centre[self.parent]
        return densities.log_gamma(shrinkage, 1, rate) + densities.log_correlated_normal(
            gaps, shrinkage, block.precision, log_det
        )

    def mixture(self, draws: Parameters) -> Mixture:
        n_draws, p = len(draws["mean"]), len(self.scatter)
        mean = draws["mean"].reshape(n_draws, -1, p)
        if self.covariance_type != "diag":
            return Mixture(
                self.cells(draws), Dense(mean, draws["precision"].reshape(n_draws, -1, p, p)), self.df
            )
        no_loadings, no_factors = np.empty((n_draws, 1, p, 0)), np.empty((*mean.shape[:2], 0))
        diagonal = Factored(mean, no_loadings, no_factors, 1 / draws["precision"].reshape(mean.shape))
        return Mixture(self.cells(draws), diagonal, self.df)

    # Between named parameters and the kernels' records.

    def block(self, parameters: Parameters) -> Block:
        """A copy of the parameters for the kernels. Any that are absent take neutral values."""
        p, prior = len(self.scatter), self.block_prior

        def get(name: str, shape: tuple[int, ...], default: Any) -> Floats:
            value = (
                np.reshape(parameters[name], shape) if name in parameters else np.broadcast_to(default, shape)
            )
            return np.array(value, dtype=float, order="C")

        if prior.kind == DIAG:
            precision = get("precision", (self.n_scales, p, 1), 1.0) * np.eye(p)
        else:
            precision = get("precision", (self.n_scales, p, p), np.eye(p))
        return Block(
            get("mean", (self.n_components, p), 0.0),
            precision,
            get("centre", (int(prior.parent.max()) + 1, p), 0.0),
            get("shared_precision", (p, p), np.eye(p)),
            get("pooling", (1,), np.exp(prior.pooling_log_median)),
            get("shrinkage", (1,), 0.1),
        )

    def named(self, block: Block, cells: Floats) -> Parameters:
        """The reverse of `block`."""
        values = block._asdict()
        if self.covariance_type == "diag":
            values["precision"] = np.diagonal(block.precision, axis1=1, axis2=2)
        own = {name: values[name].reshape(shape) for name, shape in self.shapes.items() if name in values}
        return own | self.name_weights(cells)

    def components(self, block: Block, cells: Floats) -> Components:
        """The block as the pass over the rows takes it."""
        return Components(cells, block.mean, block.precision, np.inf if self.df is None else self.df)

    # EM.

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        return self.from_statistics(
            partition_statistics(rows, self.choices[rows.y, partition], self.n_components, self.n_scales)
        )

    def from_statistics(self, stats: Statistics) -> Parameters:
        """Parameters that suit these statistics, with no earlier values to go on."""
        start: Parameters = {}
        if "shared_precision" in self.variables:
            within = stats.scatter.sum(axis=0) - (stats.total.T / np.maximum(stats.mass, 1e-12)) @ stats.total
            start["shared_precision"] = (self.dof + stats.mass.sum()) * np.linalg.inv(self.scatter + within)
        return self.maximize(stats, start, learn=True)

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        block, weights = self.block(parameters), statistics.counts + self.concentration
        if self.prior is None:
            modes.maximize_likelihood(block, statistics, self.block_prior)
        else:
            modes.maximize_block(block, statistics, self.block_prior, learn)
        return self.named(block, weights / weights.sum())

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        if not has_no_row_latents(self, data):
            return super().em_step(data, n_jobs)
        stats = self.fixed_statistics(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            block = self.block(parameters)
            pull = (block.precision @ block.mean[..., None])[..., 0]
            distance = np.vdot(block.precision, stats.scatter)
            distance += np.vdot(pull, stats.mass[:, None] * block.mean - 2 * stats.total)
            log_det = np.linalg.slogdet(block.precision)[1] - data.n_features * np.log(2 * np.pi)
            per_row = np.log(np.maximum(np.diag(self.cells(parameters)), 1e-300)) + log_det / 2
            objective = stats.mass @ per_row - distance / 2 + self.penalty(parameters)
            return objective, self.maximize(stats, parameters, learn)

        return step

    def fixed_statistics(self, data: Data) -> Statistics:
        """The statistics where the labels settle them once and for all."""
        stats = class_statistics(data)
        return (
            stats._replace(scatter=stats.scatter.sum(axis=0, keepdims=True)) if self.n_scales == 1 else stats
        )

    # Gibbs.

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return BlockChain(self, data, start, rng)

    @property
    def can_collapse(self) -> bool:
        """Whether the allocations can be drawn with the block integrated out."""
        return self.covariance_type != "diag" and bool(self.sizes.max() > 1)

    def sweep_work(self, data: Data) -> float:
        p = data.n_features
        work = 15 + (self.n_scales + 3) * (1 + p**2 / 60)
        if has_no_row_latents(self, data):
            return work
        each, visited = 0.1 + p**2 / 2000, float(self.sizes.mean())
        if data.total_weight > MOST_COLLAPSED_ROWS:
            each /= 4
        elif self.can_collapse and np.ptp(self.parent[self.choices[0]]) == 0:  # empty ones count as one
            visited = min(visited, 2 * visited**0.5)
        return 40 + work + data.total_weight * (1 + visited) * each

    def traits(self, draws: Parameters) -> Floats:
        """(draw, component, trait): what tells the components apart. Empty ones are all alike."""
        cells = self.cells(draws)
        mean = draws["mean"].reshape(len(cells), self.n_components, -1)
        weight = np.sqrt(cells.sum(axis=1))[..., None]
        return np.concatenate([weight * mean, 2 * np.sqrt(cells).swapaxes(1, 2)], axis=2)
