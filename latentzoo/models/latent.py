"""The latent classification model.

    y ~ Categorical(class_prob)
    m | y=k ~ Categorical(weights[k])
    z | y=k ~ Normal(factor_mean[k], diag(factor_variance[k]))                    mu_k, Gamma_k
    x | z, m ~ Normal(loadings[m] z + offset[m], diag(noise_variance[m]))         L_m, eta_m, Theta_m

The linear model has one component, and no offset unless it has a probit link. Under that link, x is a
latent value, of which a categorical, ordinal or floored cell gives only bounds: see `parts/probit.py`.
A column with very many levels has a table for each class instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from latentzoo.arrays import Ints
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Table, Variable
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.models.parts.observed import Marginal, component_weights
from latentzoo.models.parts.probit import observe_bounds
from latentzoo.models.parts.tables import level_tables, observe_levels, table_coords, table_terms
from latentzoo.numerics import densities
from latentzoo.numerics.data_scale import data_scale
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.latent.factors import align_factors
from latentzoo.numerics.partitions import cluster_across_classes
from latentzoo.numerics.structures import LatentStructure
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

if TYPE_CHECKING:
    from latentzoo.numerics.latent.fitting import LatentFitter

_MOST_DENSE_FEATURES = 24  # up to here, multiplying the covariances out makes prediction faster


@storable("LatentPrior")
@dataclass(frozen=True)
class LatentPrior(PriorSettings):
    """The prior of `LatentClassifier`, on features standardised to mean 0 and variance 1.

    `concentration` may differ by class: give a dict by label, or a sequence if the classes are sorted.

    Attributes:
        concentration: The Dirichlet weight of each class, shared equally among its components.
        factor_mean_sd: The standard deviation of each class's factor means, mu, about 0.
        factor_variance_shape: Both parameters of Gamma's inverse-gamma prior. More makes classes more alike.
        loading_sd: The standard deviation of each loading in L, about 0.
        offset_sd: That of each component's offset eta, if there are several.
        noise_shape: The shape of the inverse-gamma prior on each noise variance in Theta.
        noise_share: The noise variance that this prior expects, as a share of what the class and the other
            features leave unexplained. It is raised for a feature with tied values.
        level_rows: As in `MixturePrior`, for a categorical column with too many levels for the probit link.
    """

    concentration: Any = 2.0
    factor_mean_sd: float = 1.5
    factor_variance_shape: float = 3.0
    loading_sd: float = 0.5
    offset_sd: float = 1.0
    noise_shape: float = 1.5
    noise_share: float = 0.4
    level_rows: float = field(default=4.0, kw_only=True)

    strength: ClassVar = {
        "concentration": 1,
        "factor_mean_sd": -0.5,
        "factor_variance_shape": 1,
        "loading_sd": -0.5,
        "offset_sd": -0.5,
        "noise_shape": 1,
        "level_rows": 1,
    }


@storable("LatentModel")
@dataclass(frozen=True, eq=False)
class LatentModel(LatentStructure, GenerativeModel):
    """The model with its prior settled. `LatentStructure` holds the sizes."""

    prior: LatentPrior | Flat

    def graph(self, table: Table) -> Marginal | None:
        import pymc as pm
        import pytensor.tensor as pt

        prior, scale, dims = self.prior, table.scale, {name: v.dims for name, v in self.variables.items()}
        assert isinstance(prior, LatentPrior)
        mean_sd, shape, noise_shape = np.array(
            [prior.factor_mean_sd, prior.factor_variance_shape, prior.noise_shape], float
        )

        class_prob = pm.Dirichlet("class_prob", self.alpha, dims="category")
        factor_mean = pm.Normal("factor_mean", 0, mean_sd, dims=("category", "factor"))
        factor_variance = pm.InverseGamma("factor_variance", shape, shape, dims=("category", "factor"))
        loadings = pm.Normal("loadings", 0, prior.loading_sd * scale[:, None], dims=dims["loadings"])
        noise = pm.InverseGamma(
            "noise_variance", noise_shape, self.noise_scale * scale**2, dims=dims["noise_variance"]
        )
        weights, offset = np.ones((self.n_classes, 1)), table.location
        if not self.is_linear:
            each = np.outer(self.alpha, np.ones(self.n_components)) / self.n_components
            weights = pm.Dirichlet("weights", each, dims=("category", "component"))
        if self.has_offset:
            offset = pm.Normal("offset", table.location, prior.offset_sd * scale, dims=dims["offset"])
        tables = level_tables(self.tables, dims=("category",))
        loadings = pt.broadcast_to(loadings, (self.n_components, self.n_features, self.n_factors))
        offset, noise = (pt.broadcast_to(v, (self.n_components, self.n_features)) for v in (offset, noise))

        joint = class_prob[:, None] * weights
        marginal = self.without_factors(joint, factor_mean, factor_variance, loadings, offset, noise, tables)
        if table.latents:
            y = pm.Categorical("y", class_prob, observed=table.y, dims="obs")
            z = pm.Normal("z", factor_mean[y], pt.sqrt(factor_variance[y]), dims=("obs", "factor"))
            m = 0 if self.is_linear else pm.Categorical("m", weights[y], dims="obs")
            signal, sd = (loadings[m] * z[:, None, :]).sum(axis=-1) + offset[m], pt.sqrt(noise[m])
            if self.layout.has_probit:
                observe_bounds(table, np.ones((len(table.rows), 1)), signal[:, None], sd[..., None, :])
            else:
                pm.Normal("x", signal, sd, observed=table.x, dims=("obs", "feature"))
            observe_levels(table, [each[y] for each in tables])
        elif self.layout.has_probit:  # m and unknown classes are summed out, but z has no closed form
            chances = component_weights(table, marginal.joint, marginal.tables)
            white = pm.Normal("z_standard", dims=("obs", "factor"))
            z = factor_mean + pt.sqrt(factor_variance) * white[:, None]
            signal = (loadings * z[:, :, None, None]).sum(axis=-1) + offset
            sd = pt.tile(pt.sqrt(noise), (self.n_classes, 1))
            observe_bounds(table, chances, signal.reshape((len(table.rows), -1, self.n_features)), sd)
        else:
            marginal.observe(table)
        return None if self.layout.has_probit else marginal

    def without_factors(
        self, joint: Any, mean: Any, variance: Any, loadings: Any, offset: Any, noise: Any, tables: list[Any]
    ) -> Marginal:
        """With z integrated out, each class within each component is one Gaussian."""
        import pytensor.tensor as pt

        mean = (loadings * mean[:, None, None, :]).sum(axis=-1) + offset
        covariance = (loadings * variance[:, None, None, :]) @ loadings.mT
        chol = pt.linalg.cholesky(covariance + noise[:, :, None] * np.eye(self.n_features))
        tables = [pt.repeat(each, self.n_components, axis=0) for each in tables]
        sizes = (self.n_classes, self.n_components, self.n_features)
        return Marginal.by_class(sizes, joint, mean, chol, tables=tables)

    # The same model in NumPy, for EM, Gibbs and prediction.

    arbitrary_dims = ("component", "factor")
    table_dims = ("category",)

    @staticmethod
    def for_data(
        data: Data, n_factors: int, n_components: int, tied: bool, prior: LatentPrior | Flat
    ) -> "LatentModel":
        """The model with its noise prior scaled to the data."""
        noise_scale = np.zeros(data.n_features)
        if not isinstance(prior, str):
            scale = data_scale(data)
            rows_each = data.total_weight / (1 if tied else n_components)
            noise_scale = (
                prior.noise_shape * prior.noise_share * scale.unexplained + rows_each * scale.tie_variance / 2
            )
            noise_scale[[*data.layout.cuts, *data.layout.floors, *data.layout.limits]] = (
                prior.noise_shape * prior.noise_share
            )
        return LatentModel(
            data.n_classes, n_factors, n_components, tied, prior, noise_scale, layout=data.layout
        )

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
        if self.has_offset:
            variables["offset"] = Variable((*each, "feature"), power=1, is_location=True)
        return variables | self.table_variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        coords = {"category": classes, "feature": features, "factor": list(range(self.n_factors))}
        coords |= table_coords(self.layout)
        return coords if self.is_linear else coords | {"component": list(range(self.n_components))}

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {
            "component": (list(range(self.n_components)), np.tile(np.arange(self.n_components), len(classes)))
        }

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        prior = self.prior
        assert isinstance(prior, LatentPrior)
        yield "class_prob", densities.Dirichlet(self.alpha)
        yield "factor_mean", densities.Normal(0, prior.factor_mean_sd)
        yield (
            "factor_variance",
            densities.InverseGamma(prior.factor_variance_shape, prior.factor_variance_shape),
        )
        yield "loadings", densities.Normal(0, prior.loading_sd)
        yield "noise_variance", densities.InverseGamma(prior.noise_shape, self.noise_scale)
        if not self.is_linear:
            yield "weights", densities.Dirichlet(self.alpha[:, None] / self.n_components)
        if self.has_offset:
            yield "offset", densities.Normal(0, prior.offset_sd)
        yield from table_terms(self.tables, values)

    def mixture(self, draws: Parameters) -> Mixture:
        components = self.components(draws)
        joint = draws["class_prob"][..., None] * draws.get("weights", 1.0)
        owners = np.repeat(np.eye(self.n_classes), self.n_components, axis=1)
        narrow = self.n_features <= _MOST_DENSE_FEATURES and not self.layout.has_probit
        tables = np.repeat(self.tables.joined(draws, (len(joint),)), self.n_components, axis=1)
        return Mixture(
            joint.reshape(len(joint), -1),
            owners[None],
            components.dense() if narrow else components,
            None,
            tables if tables.size else None,
            self.layout,
        )

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return cluster_across_classes(rows, self.n_components, method, rng)

    def align(self, draws: Parameters) -> Parameters:
        return align_factors(self, draws)

    @cached_property
    def fitter(self) -> "LatentFitter":
        from latentzoo.numerics.latent.fitting import LatentFitter
        from latentzoo.numerics.latent.probit_fitting import ProbitFitter
        from latentzoo.numerics.latent.records import Prior

        prior, own = self.prior, (self.noise_scale, self.has_offset)
        if isinstance(prior, str):  # a trace of precision picks one of the many equally likely solutions
            numbers = Prior(1e-9, 1e-9, 1e-9, -1.0, 0.0, -1.0, *own)
        else:
            shape, sds = (
                float(prior.factor_variance_shape),
                (prior.factor_mean_sd, prior.loading_sd, prior.offset_sd),
            )
            mean, loading, offset = (sd**-2.0 for sd in sds)
            numbers = Prior(mean, loading, offset, shape, shape, float(prior.noise_shape), *own)
        return (ProbitFitter if self.layout.has_probit else LatentFitter)(self, numbers)
