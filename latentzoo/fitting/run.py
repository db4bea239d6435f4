"""Fitting a classifier that is one PyMC model, by any engine; and the fit that holds its draws."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from latentzoo.arguments import check_choice, is_auto, read_seed
from latentzoo.arrays import Floats
from latentzoo.errors import InputError, warn
from latentzoo.fitting.fit import Fit, Spec, by_block
from latentzoo.fitting.judging import Judged, judge
from latentzoo.fitting.ordinary import ordinary_rows, remoteness
from latentzoo.fitting.setup import Setup
from latentzoo.inference.advice import Advice
from latentzoo.inference.diagnostics import ESS_LIMIT, MC_ERROR_LIMIT, Diagnosis
from latentzoo.inference.engines import ENGINES, Engine, Job
from latentzoo.inference.pace import Pace
from latentzoo.inference.protocol import Aligns, Parameters, Posterior, Predictor, Start, Table
from latentzoo.inference.results import by_chain, change_units, named_draws, row_names
from latentzoo.models.regression import RegressionModel
from latentzoo.numerics.form import Mixture
from latentzoo.predictive.simulated_typicality import SimulatedTypicality
from latentzoo.predictive.typicality import OrdinaryRows
from latentzoo.prior_settings import check_prior
from latentzoo.storage.codec import UnsavedFunction, unsaved
from latentzoo.storage.deferred import Deferred, resolved
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned, read_partitioned
from latentzoo.tables.order import refuse_by_position
from latentzoo.tables.rows import Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import code

_MARGIN = 3
_FAR_BEYOND = -0.75  # three steps past the end of a scale, which the nearest level does not show
_FEWEST_DRAWS, _LEAST_WARM_UP = 80, 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelSpec(Spec):
    """One model. A subclass provides `settle` and `statement`.

    Attributes:
        rough: The settings that give a pool the mean probabilities of a fold.
    """

    rough: ClassVar[dict[str, Any]] = {}

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        """The model for this table."""
        raise NotImplementedError

    def statement(self, model: Any) -> tuple[str, list[str]]:
        """As `Fit.statement`."""
        raise NotImplementedError

    @property
    def style(self) -> Style:
        """How the model takes the columns that are not continuous."""
        return "tables"

    @property
    def engines(self) -> Mapping[str, Engine]:
        """What `inference` may name. A model may add an engine, or replace one."""
        return ENGINES

    @property
    def why_no_graph(self) -> str | None:
        """Why it has no PyMC model; None if it has one."""
        flat = 'prior="flat" is not a distribution, so it has no PyMC model. Use prior=None.'
        return flat if isinstance(self.prior, str) else None

    @property
    def uses_prior(self) -> bool:
        """Whether the engine heeds `prior`."""
        return True

    def start(self, model: Any, data: Data) -> Start | None:
        """Where each EM run begins, if not at the model's `initial`."""
        return None

    def merit(self, model: Any, data: Data) -> Callable[[Parameters], float] | None:
        """What ranks EM's restarts, if not the objective."""
        return None

    def rows_to_fit(self, data: Dataset | Partitioned) -> tuple[Schema, Data]:
        """What the fit learns of the table, and the model's rows."""
        if isinstance(data, Partitioned):
            schema, rows = read_partitioned(data, self.reading, self.style)
            self.shares_among(schema.classes)
            return schema, rows
        return code(self.read(data), self.style)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("inference", self.inference, self.engines)
        samples = self.inference in ("gibbs", "nuts")
        if samples and self.chains * self.draws == 1:
            raise InputError('One draw is not a posterior. Raise draws, or use inference="em" for the mode.')
        check_prior(self.prior, self.prior_type, samples)
        priors = {} if self.priors is None else self.priors
        if not (isinstance(priors, Mapping) and all(map(_takes_name_and_dims, priors.values()))):
            raise InputError(
                "priors must be a dict from a variable's name to a function, such as "
                '{"class_prob": lambda name, dims: pm.Dirichlet(name, [9, 1], dims=dims)}. '
                "A dataclass of numbers goes in prior."
            )

    def model_prior(self, schema: Schema) -> Any:
        """The prior as the model takes it."""
        if isinstance(self.prior, str) or self.prior_type is None:
            return self.prior
        if isinstance(getattr(self.prior, "concentration", None), tuple):
            refuse_by_position("concentration", schema.classes, "Give a dict by label.")
        return (self.prior or self.prior_type()).for_classes(schema.classes.tolist())

    def prepare(self, given: Dataset | Partitioned) -> tuple[Setup, Job]:
        """Everything but the engine's run."""
        rng, (schema, data) = read_seed(self.random_state), self.rows_to_fit(given)
        setup = self.settle(schema, data, rng)
        table, model = Table(data, setup.coords, schema.location, schema.scale), setup.model
        return setup, Job(
            model, table, self, rng, self.start(model, data), self.merit(model, data), self.priors
        )

    def fit(self, data: Dataset | Partitioned) -> "ModelFit":
        require_functions(self)
        if self.priors and self.inference != "nuts":
            raise InputError(
                'Only NUTS can sample priors of your own. Use inference="nuts", or set numbers in prior.'
            )
        (setup, job), engine = self.prepare(data), self.engines[self.inference]
        if not isinstance(setup.model, engine.needs):
            raise InputError(f'This model cannot be fitted by {engine.title}. Use inference="nuts".')
        pace = Pace.of(setup.model, job.table.data)

        # An engine has often judged its last stage already. A local lru_cache could not go to Dask's workers.
        latest: dict[Posterior, Judged] = {}

        def judged(posterior: Posterior) -> Judged:
            if posterior not in latest:
                advice = Advice(self, pace, posterior.thin) if pace and posterior.thin else None
                latest.clear()
                latest[posterior] = judge(setup, posterior, job.table.data.sample, advice)
            return latest[posterior]

        posterior = engine.run(replace(job, judge=lambda trial: judged(trial).diagnosis))
        fit = ModelFit.of(setup, judged(posterior), None if isinstance(data, Partitioned) else data)
        return fit if setup.schema.is_part else fit.ranking_among(job.table.data.sample)

    def roughly(self) -> Self:
        """With the `rough` settings, if it samples."""
        return replace(self, **self.rough) if self.inference == "gibbs" else self

    def brief(self, diagnosis: Diagnosis | None = None) -> Self:
        """It keeps three times the draws that the full fit needed, and runs on if they fall short.

        If that fit's chains were too slow for any affordable run, so are these, and they get the fewest.
        """
        if self.inference != "gibbs" or not is_auto(self.thin):
            return self
        share = float(diagnosis is not None and diagnosis.repeatable)
        if diagnosis is not None and diagnosis.converged:
            share = _MARGIN * max(ESS_LIMIT / diagnosis.ess, (diagnosis.mc_error / MC_ERROR_LIMIT) ** 2)
        share = min(1, max(_FEWEST_DRAWS / self.draws, share))
        tune = math.ceil(self.tune * max(share, _LEAST_WARM_UP))
        return replace(self, draws=round(self.draws * share), tune=tune)


@storable("ModelFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFit(Setup, Fit):
    """One model and its draws, whichever engine made them.

    Attributes:
        posterior: The draws, on the standardised scale.
        pointwise: A small table's log likelihoods (draw, row), and its rows' names. They are never saved,
            since a row can be worked out from its log likelihood under many draws.
        ordinary: What `typicality` ranks a row among. Until its first use, it holds some training rows.
    """

    spec: ModelSpec
    posterior: Posterior
    pointwise: tuple[Floats, pd.Index] | None = field(default=None, metadata=unsaved)
    ordinary: OrdinaryRows | Deferred[OrdinaryRows | None] | None = None

    @staticmethod
    def of(setup: Setup, judged: Judged, data: Dataset | None = None) -> "ModelFit":
        """It warns if another seed may not repeat the fit."""
        posterior, diagnosis, joint = judged
        if not diagnosis.repeatable:
            warn(diagnosis.verdict, ConvergenceWarning)
        pointwise = None
        if joint is not None:
            pointwise = joint, pd.RangeIndex(joint.shape[1]) if data is None else data.index[data.weight > 0]
        settled = {each.name: getattr(setup, each.name) for each in fields(Setup)}
        return ModelFit(**settled, posterior=posterior, diagnosis=diagnosis, pointwise=pointwise)

    @property
    def shape(self) -> tuple[int, int]:
        return self.posterior.chains, self.posterior.size // self.posterior.chains

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        return self.predictor_from(self.posterior.draws, class_prior)

    def thin(self, most: int) -> Self:
        return replace(self, posterior=Posterior(self.posterior.thinned(most), chains=1), pointwise=None)

    def statement(self) -> tuple[str, list[str]]:
        return self.spec.statement(self.model)

    def ranking_among(self, rows: Rows) -> Self:
        if not (self.models_features or isinstance(self.model, RegressionModel)):
            return self
        # A copy, without the sums that the engine cached on the rows.
        return replace(self, ordinary=Deferred(partial(ordinary_rows, self, self.posterior, replace(rows))))

    def typicality(self, rows: Rows) -> Floats:
        ordinary: OrdinaryRows | None = resolved(self.ordinary)
        if ordinary is not None:
            blocks = by_block(rows, remoteness(self, self.posterior), 1, self.spec.n_jobs)
            found = ordinary.typicality(np.concatenate(blocks), self.schema.coding.seen(rows).sum(axis=1))
        elif self.models_features:
            found = SimulatedTypicality(self.mixture(64), self.schema)(rows)
        else:
            return super().typicality(rows)
        if self.models_features:
            for at, _, share in self.schema.coding.neighbours(rows):
                found[at[share < _FAR_BEYOND]] = 0.0
        elif ordinary is not None:
            last = 1 / (1 + ordinary.ranks[-1])
            np.minimum(found, last, out=found, where=self.model.is_past_an_end(rows))
        return found

    @property
    def engine(self) -> str:
        return self.spec.engines[self.spec.inference].title

    @property
    def prior(self) -> Any:
        if isinstance(self.model, RegressionModel) and not isinstance(self.model.prior, str):
            return self.model.prior  # the default may have been widened
        return super().prior if self.spec.uses_prior else None

    @property
    def stated_priors(self) -> dict[str, str]:
        return self.posterior.stated_priors

    def settled(self) -> Spec:
        # A calibrator's floor can be too small for a float, and so for the argument.
        return replace(self.spec, **{name: value for name, value in self.chosen.items() if value})

    @property
    def aligned(self) -> Posterior:
        """The draws of `idata`, on the standardised scale.

        A user's prior or variable along an arbitrary dim gives it a meaning, which aligning would undo.
        """
        model, posterior = self.model, self.posterior
        own = {dim for name, v in model.variables.items() if name in posterior.replaced for dim in v.dims}
        own |= set(() if posterior.added is None else posterior.added.dims)
        if isinstance(model, Aligns) and own.isdisjoint(model.arbitrary_dims):
            return replace(posterior, draws=model.align(posterior.draws))
        return posterior

    @property
    def by_component(self) -> Posterior:
        """A generative model's `aligned` draws, in which each component of its mixture stays one thing."""
        return replace(self.posterior, draws=self.model.align_components(self.aligned.draws))

    def mixture(self, most: int | None = None, *, posterior: Posterior | None = None) -> Mixture:
        """A generative model's draws, or at most so many, in the predictive form."""
        posterior = posterior or self.posterior
        mixture: Mixture = self.model.mixture(posterior.draws if most is None else posterior.thinned(most))
        return mixture

    def replicate(self, rows: Rows, n_tables: int, rng: np.random.Generator) -> Floats:
        """Cells (table, row, column) with the labels and the gaps of encoded rows, from each draw in turn."""
        cells = self.schema.coding.cells(self.mixture(n_tables).replicate(rows, n_tables, rng))
        return np.where(self.schema.coding.seen(rows), cells.reshape(n_tables, len(rows), -1), np.nan)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws for ArviZ, aligned across chains."""
        return self.datatree(self.aligned)

    def datatree(self, posterior: Posterior) -> xr.DataTree:
        """The groups posterior, sample_stats and, where it was kept, log_likelihood; in the user's units."""
        variables, chains = self.model.variables, posterior.chains
        draws = change_units(posterior.draws, variables, self.schema.location, self.schema.scale)
        stats = {name: ((), values.ravel()) for name, values in posterior.sample_stats.items()}
        groups = {
            "posterior": named_draws(draws, variables, chains, self.coords).assign(posterior.added or {}),
            "sample_stats": by_chain(stats, chains, {}),
        }
        if self.pointwise is not None:
            joint, names = self.pointwise[0], {"obs": row_names(self.pointwise[1])}
            groups["log_likelihood"] = by_chain({"joint": (("obs",), joint)}, chains, names)
        return xr.DataTree.from_dict({name: group for name, group in groups.items() if group})


def require_functions(spec: Spec) -> None:
    """Refuse `priors` that came from a saved file."""
    if any(isinstance(function, UnsavedFunction) for function in (spec.priors or {}).values()):
        raise InputError(
            "A saved file does not hold the functions in priors. Give them again with set_params."
        )


def _takes_name_and_dims(function: Any) -> bool:
    try:
        inspect.signature(function).bind("name", ())
    except TypeError:
        return isinstance(function, UnsavedFunction)  # refused later, with its own reason
    return True
