"""The three mixtures, and what they share with the Gaussian classifier: the conjugate Gaussian block."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from latentzoo.arguments import check_choice, check_count, check_flag, check_positive, is_auto
from latentzoo.errors import InputError
from latentzoo.fitting.search import QuickFit, Sizes, short_chain, short_em
from latentzoo.fitting.setup import Setup
from latentzoo.fitting.specs.generative import GenerativeSpec, require_room
from latentzoo.inference.engines import ENGINES, Engine, Job, run_em
from latentzoo.inference.protocol import Parameters, Posterior, as_draws
from latentzoo.models.common_components import CommonComponentsModel
from latentzoo.models.discriminant import DiscriminantModel, ReducedRankModel
from latentzoo.models.hierarchical import HierarchicalModel
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import COVARIANCE_TYPES, MixturePrior
from latentzoo.numerics.mixtures.two_stage import second_stage
from latentzoo.numerics.partitions import cluster, points, roughly_complete
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.order import refuse_by_position
from latentzoo.tables.rows import Data
from latentzoo.tables.schema import Schema

_SIZES_PER_CLASS, _SUBCLASSES = (1, 2, 3, 5, 8), (1, 2, 3, 4, 8, 16)
_SIZES_FOR_SAMPLING, _SIZE_FOR_LONG_TABLES = (1, 2, 3, 12), 20
_ROWS_A_COMPONENT = 25
_PATIENCE = 4  # so that the search gets past the small sizes, to one with plenty to spare
_MOST_DENSITY = 0.25  # in nats per row: what splitting each class into clusters 4.5 SD apart gains
_MOST_NUMBERS_PER_DRAW = 60_000
_COVARIANCES = {
    "pooled": "{}^-1 ~ Wishart(nu, shared / nu), with nu and the shared matrix learnt",
    "tied": "{} is one covariance for all",
    "full": "each {} is a covariance of its own",
    "diag": "each {} is diagonal",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockSpec(GenerativeSpec):
    """A `BlockModel`, whose number of components can be chosen by cross-validation."""

    prior_type = MixturePrior
    model_type: ClassVar[type[BlockModel]]
    covariance_types: ClassVar[tuple[str, ...]] = COVARIANCE_TYPES

    n_components: Any = 1
    covariance_type: str = "pooled"
    df: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("covariance_type", self.covariance_type, self.covariance_types)
        if self.df is not None:
            check_positive("df", self.df)
        self._check_size()

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        def build(rows: Data, sizes: Sizes) -> BlockModel:
            return self._model(schema, rows, sizes["n_components"])

        require_room(data, True, n_components=self.n_components)
        sizes, search = {"n_components": self.n_components}, None
        if is_auto(self.n_components):
            ladder = [{"n_components": size} for size in self._ladder(data)]
            sizes, search = self.choose_sizes(
                data, build, self._quick_fit, lambda s: s.climb(ladder, _PATIENCE), _MOST_DENSITY
            )
        return Setup(spec=self, schema=schema, model=build(data, sizes), sizes=sizes, search=search)

    @property
    def _quick_fit(self) -> QuickFit:
        """Spare components hurt a point estimate and help a posterior, so each is judged by its own kind."""
        return short_em(self, max_iter=16) if self.inference == "em" else short_chain

    def _ladder(self, data: Data) -> Iterable[int]:
        """The sizes that "auto" tries, in order."""
        return _SIZES_PER_CLASS

    def _check_size(self) -> None:
        check_count("n_components", self.n_components, auto=True)

    def _model(self, schema: Schema, data: Data, size: Any) -> BlockModel:
        return self.model_type.for_data(data, size, self.covariance_type, self.df, self.model_prior(schema))

    def _features(self, model: BlockModel, given: str, index: str) -> list[str]:
        """The equations of the numeric features, if there are any."""
        sigma = "Sigma" if model.covariance_type == "tied" else f"Sigma_{index}"
        family = "Normal(" if self.df is None else f"StudentT({self.df:g}, "
        lines = [
            f"x | {given} ~ {family}mu_{index}, {sigma})",
            _COVARIANCES[model.covariance_type].format(sigma),
        ]
        return lines if model.n_features else []


@storable("CommonComponentsSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class CommonComponentsSpec(BlockSpec):
    title = "CommonComponentsClassifier"
    model_type = CommonComponentsModel

    def statement(self, model: BlockModel) -> tuple[str, list[str]]:
        summary = "All classes draw on one set of Gaussian components, each class with its own weights."
        weights = ["y ~ Categorical(pi)", "m | y=k ~ Categorical(w_k)"]
        return summary, [*weights, *self._features(model, "m=j", "j")]

    def _ladder(self, data: Data) -> Iterable[int]:
        sizes = {size * data.n_classes for size in _SIZES_PER_CLASS}
        # EM keeps the classes on components of their own, so it is content with few. A sampler lets them
        # share, and many tables then need plenty to spare; but each draw keeps a matrix for every one.
        if self.inference != "em":
            room = _MOST_NUMBERS_PER_DRAW // (data.n_classes * max(data.n_features, 1) ** 2)
            is_long = data.total_weight >= _ROWS_A_COMPONENT * _SIZE_FOR_LONG_TABLES * data.n_classes
            each = [*_SIZES_FOR_SAMPLING, *[_SIZE_FOR_LONG_TABLES] * is_long]
            sizes = {data.n_classes * min(size, max(room, 3)) for size in each}
        return sorted(sizes | {data.n_classes + 1})


@storable("HierarchicalSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class HierarchicalSpec(BlockSpec):
    title = "HierarchicalMixtureClassifier"
    model_type = HierarchicalModel

    algorithm: str = "joint"
    first_stage: str = "supervised"
    prune: bool = True

    def __post_init__(self) -> None:
        check_choice("algorithm", self.algorithm, ("joint", "two-stage"))
        super().__post_init__()
        check_choice("first_stage", self.first_stage, ("supervised", "unsupervised"))
        check_flag("prune", self.prune)
        if self.algorithm == "two-stage" and self.inference != "em":
            raise InputError('The two-stage fit has no posterior. Use inference="em", or algorithm="joint".')
        if self.algorithm == "joint" and self.first_stage != "supervised":
            raise InputError('The joint fit has no first stage. Use first_stage with algorithm="two-stage".')

    @property
    def engines(self) -> Mapping[str, Engine]:
        two_stage = {**ENGINES, "em": Engine("EM", self._run_two_stages)}
        return two_stage if self.algorithm == "two-stage" else ENGINES

    def statement(self, model: BlockModel) -> tuple[str, list[str]]:
        summary = "Rows come from local groups, and within a group each class has a Gaussian of its own."
        sigma = "Sigma" if self.covariance_type == "tied" else "Sigma_kj"
        centres = [f"mu_kj ~ Normal(centre_j, {sigma} / kappa)"] * (
            model.n_features > 0 and not model.is_flat
        )
        weights = ["j ~ Categorical(pi)", "y | j ~ Categorical(P_j)"]
        return summary, [*weights, *self._features(model, "j, y=k", "kj"), *centres]

    def _run_two_stages(self, job: Job) -> Posterior:
        rows = seen = job.table.data.in_memory()
        model, prior = job.model, job.model.prior
        if self.first_stage == "unsupervised":
            seen = replace(rows, y=np.zeros_like(rows.y), n_classes=1)
            prior = prior if model.is_flat else replace(prior, concentration=model.alpha.mean())
        groups = CommonComponentsModel.for_data(seen, model.n_groups, self.covariance_type, self.df, prior)

        def across_classes(stream: np.random.Generator) -> Parameters:
            # Left to itself, the common-components model would start with groups of one class each.
            complete = roughly_complete(seen.sample)
            partition = cluster(points(complete), complete.weight, groups.n_components, self.init, stream)
            return groups.fitter.from_partition(complete, partition, stream)

        start = across_classes if isinstance(self.init, str) else self.start(groups, seen)
        first = run_em(
            replace(job, model=groups, table=replace(job.table, data=seen), start=start, merit=None)
        )
        parameters = second_stage(model, rows, groups.mixture(first.draws).first(), self.prune)
        return replace(first, draws=as_draws(parameters))


@storable("DiscriminantSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class DiscriminantSpec(BlockSpec):
    title = "MixtureDiscriminantClassifier"
    model_type = DiscriminantModel

    rank: int | None = None

    @property
    def style(self) -> Style:
        # A rank counts dimensions of the numbers, and a column with a table would not be among them.
        return "scores" if self.rank else "tables"

    def statement(self, model: BlockModel) -> tuple[str, list[str]]:
        shared = ", and all of them share one covariance" * (self.covariance_type == "tied")
        subspace = [f"mu_s = m + A c_s, with A of rank {self.rank}"] * bool(self.rank)
        weights = ["y ~ Categorical(pi)", "s | y=k ~ Categorical(w_k)"]
        equations = [*weights, *self._features(model, "s", "s"), *subspace]
        return f"Each class is a mixture of subclasses{shared}.", equations

    def _check_size(self) -> None:
        sizes = self.n_components
        if isinstance(sizes, Mapping | list | tuple | np.ndarray):
            for size in sizes.values() if isinstance(sizes, Mapping) else sizes:
                check_count("Each entry of n_components", size)
        else:
            super()._check_size()
        if self.rank is not None:
            check_count("rank", self.rank)
            if self.covariance_type != "tied":
                raise InputError('A reduced rank needs one covariance for all. Use covariance_type="tied".')

    def _ladder(self, data: Data) -> Iterable[int]:
        # A sampler gets between modes by way of a spare subclass, and two seldom leave one.
        sizes = [size for size in _SUBCLASSES if size != 2 or self.inference != "gibbs" or self.rank]
        enough = [size for size in sizes if size * data.n_classes > (self.rank or 0)]
        return enough or [(self.rank or 0) // data.n_classes + 1]

    def _model(self, schema: Schema, data: Data, size: Any) -> BlockModel:
        classes = schema.classes.tolist()
        if isinstance(size, Mapping):
            size = [size[label] for label in classes] if set(size) == set(classes) else []
        elif np.ndim(size):
            refuse_by_position("n_components", classes, "Give a dict by label.")
        if np.ndim(size) and len(size) != len(classes):
            raise InputError(f"n_components must be one number, or one for each of the classes {classes}.")
        if self.rank is None:
            return super()._model(schema, data, size)
        model = ReducedRankModel.for_data(
            data, size, "tied", self.df, self.model_prior(schema), rank=int(self.rank)
        )
        most = min(data.n_features, model.n_components - 1)
        if self.rank > most:
            raise InputError(
                f"rank={self.rank} is too high: {model.n_components} subclasses with "
                f"n_features={data.n_features} span at most {most} dimensions. "
                "Lower rank, or raise n_components."
            )
        return model
