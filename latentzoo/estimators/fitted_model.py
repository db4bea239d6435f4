"""Classifiers that are one PyMC model, fitted by any engine."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from latentzoo.arguments import check_choice, check_count, read_seed
from latentzoo.arrays import Seed
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.estimators import workflow
from latentzoo.estimators.draws import HoldsDraws
from latentzoo.inference import diagnostics, nuts
from latentzoo.inference.advice import Advice
from latentzoo.inference.engines import ENGINES, Engine, Job
from latentzoo.inference.graphs import OwnPriors, Table
from latentzoo.inference.pace import Pace
from latentzoo.inference.protocol import Model, Parameters, Posterior, Start
from latentzoo.inference.results import standardise
from latentzoo.inference.settings import Settings
from latentzoo.prior_settings import check_prior
from latentzoo.storage.codec import UnsavedFunction
from latentzoo.tables.labels import read_weights
from latentzoo.tables.rows import SAMPLE_SIZE, Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import read_training


class ModelClassifier(HoldsDraws):
    """Fits one `Model`. A subclass provides `_build_model`, and a constructor if it has more arguments.

    The arguments are those of `LatentClassifier`.
    """

    inference: str
    priors: OwnPriors | None = None
    random_state: Seed

    def __init__(
        self,
        *,
        inference: str = "nuts",
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        chains: int = 4,
        draws: int = 500,
        tune: int = 500,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of 2 in `sample_weight` counts as the row seen twice."""
        if self._usable_priors() and self.inference != "nuts":
            raise InputError(
                'Only NUTS can sample priors of your own. Use inference="nuts", or set numbers in prior.'
            )
        job, engine = self._prepare(X, y, sample_weight), self._engines()[self.inference]
        if not isinstance(self.model_, engine.needs):
            raise InputError(f'This model cannot be fitted by {engine.title}. Use inference="nuts".')
        pace = Pace.of(self.model_, job.table.data)

        def judge(posterior: Posterior) -> diagnostics.Diagnosis:
            advice = Advice(job.settings, pace, posterior.thin) if pace and posterior.thin else None
            return self._judge(posterior, job.table.data, advice)

        posterior = engine.run(replace(job, judge=judge))
        if not hasattr(self, "posterior_") or self.posterior_.draws is not posterior.draws:
            judge(posterior)
        return self._warn_unless_repeatable()

    def fit_from_draws(self, X: Any, y: Any, idata: xr.DataTree) -> Self:
        """Take the posterior from draws that you sampled yourself, in place of running an engine.

        Start from `to_pymc(X, y)`, change it as you like while keeping the parameters' names and shapes,
        sample it with PyMC, and pass the result here. Every predict method then works from those draws,
        and any variable that you added stays in `idata_`.
        """
        if not self.has_graph:
            self._require_graph()
        # If it can read the table, to_pymc lent this fit's sizes and units, so the draws are in them.
        data = self.labelled_rows(X, y) if self._can_read(X, y) else self._prepare(X, y, None).table.data
        self._name_rows(X.index if isinstance(X, pd.DataFrame) else None)
        variables, schema = self.model_.variables, self.schema_
        posterior = nuts.read_trace(idata, variables)
        for name, variable in variables.items():
            if (shape := posterior.draws[name].shape[1:]) != variable.shape(self.coords()):
                raise InputError(
                    f"The draws of {name!r} have shape {shape}, but this model needs "
                    f"{variable.shape(self.coords())}. Give the estimator the sizes that you sampled."
                )
            if not np.isfinite(posterior.draws[name]).all():
                raise InputError(f"The draws of {name!r} hold NaN or infinity. Drop those draws first.")
        for dim, labels in (("category", self.classes_.tolist()), ("feature", schema.axes)):
            if dim in idata["posterior"].coords and idata["posterior"][dim].to_numpy().tolist() != labels:
                raise InputError(f"The draws must list {dim} as {labels}, in that order.")
        draws = standardise(posterior.draws, variables, schema.location, schema.scale)
        self._judge(replace(posterior, draws=draws, prior_is_known=False), data)
        return self._warn_unless_repeatable()

    def to_pymc(
        self, X: Any, y: Any, sample_weight: Any = None, *, latents: bool = False, predictive: bool = False
    ) -> Any:
        """The PyMC model of this table, in its own units. It works before `fit` too.

        A fitted classifier lends its sizes and priors, so `idata_` suits the model's predictive sampling.

        Args:
            X: The features.
            y: The labels, with None or NaN where there is none.
            sample_weight: How many times each row counts.
            latents: Whether to give the textbook form, with latent variables for each row. By default they
                are integrated out.
            predictive: Whether to add `probability`, which is p(class | features) for the rows in the
                container `x_data`. Refill that with `pm.set_data`.
        """
        source, rows = self._ready_for(X, y, sample_weight)
        cells = source.schema_.select(X).values if predictive else None
        return workflow.graph_of(source, rows, self._usable_priors(), latents=latents, cells=cells)

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """`idata_` with the groups that ArviZ's workflow needs, on the index of `X`. No graph is compiled.

        The groups are `observed_data`, `log_likelihood`, `log_prior`, `prior`, `prior_predictive` and
        `posterior_predictive`. In the last two, `y` is drawn given each row's features, and `x` given each
        row's label. Before `fit` it gives the groups that need no posterior.

        Args:
            X: The features.
            y: The labels, with None or NaN where there is none.
            prior_draws: The number of draws from the prior.
            random_state: Seeds the simulation. By default it is the classifier's.
        """
        check_count("prior_draws", prior_draws)
        rng = read_seed(self.random_state if random_state is None else random_state)
        if not self.__sklearn_is_fitted__():
            return workflow.workflow_tree(None, self.under_prior(X, y, prior_draws, rng), X, y, rng)
        try:
            if not self.posterior_.prior_is_known:
                raise InputError("The draws came from another graph, whose prior is not known.")
            twin = self.under_prior(X, y, prior_draws, rng)
        except InputError as reason:
            self.labelled_rows(X, y)  # a table that cannot be read is refused, whatever the prior
            warn(f"The groups about the prior are left out. {reason}", DataWarning)
            twin = None
        return workflow.workflow_tree(self, twin, X, y, rng)

    def under_prior(self, X: Any, y: Any, draws: int = 500, random_state: Seed = None) -> Self:
        """A copy that holds draws from the prior in place of a posterior. It works before `fit` too."""
        if self.__sklearn_is_fitted__():
            self._require_graph()
            if self.posterior_.prior_is_known and set(self.priors or ()) != set(self.posterior_.replaced):
                raise InputError(
                    f"This fit had priors for {self.posterior_.replaced}. Give those, or fit again."
                )
            source, rows = self, self.labelled_rows(X, y)
        else:
            source, rows = self._ready_for(X, y, None)
        prior = workflow.prior_draws(source, rows, self._usable_priors(), draws, read_seed(random_state))
        twin = source.with_draws(prior)
        twin.diagnosis_ = diagnostics.Diagnosis(True, "These are independent draws from the prior.")
        return twin

    @property
    def has_graph(self) -> bool:
        return True

    def fitted_by(self) -> str:
        return self._engines()[self.inference].title

    def _build_model(self, data: Data, rng: np.random.Generator) -> Model:
        """The model for this data, with its sizes chosen and its prior scaled."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Data]:
        """The checked training table."""
        return read_training(X, y, sample_weight)

    def _engines(self) -> Mapping[str, Engine]:
        """What `inference` may name. A model may add an engine, or replace one."""
        return ENGINES

    def _check_arguments(self) -> None:
        """Refuse bad settings before any work is done. A subclass adds its own."""
        check_choice("inference", self.inference, self._engines())
        settings, samples = Settings.of(self), self.inference in ("gibbs", "nuts")
        if samples and settings.chains * settings.draws == 1:
            raise InputError('One draw is not a posterior. Raise draws, or use inference="em" for the mode.')
        check_prior(getattr(self, "prior", None), self.prior_type, samples)
        priors = {} if self.priors is None else self.priors
        if not (isinstance(priors, Mapping) and all(map(_takes_name_and_dims, priors.values()))):
            raise InputError(
                "priors must be a dict from a variable's name to a function, such as "
                '{"class_prob": lambda name, dims: pm.Dirichlet(name, [9, 1], dims=dims)}. '
                "A dataclass of numbers goes in prior."
            )

    def _usable_priors(self) -> OwnPriors | None:
        self._check_arguments()
        if any(isinstance(function, UnsavedFunction) for function in (self.priors or {}).values()):
            raise InputError(
                "A saved file does not hold the functions in priors. Give them again with set_params."
            )
        return self.priors

    def _model_prior(self) -> Any:
        """The prior as the model takes it."""
        given = getattr(self, "prior", None)
        if isinstance(given, str) or self.prior_type is None:
            return given
        return (given or self.prior_type()).for_classes(self.classes_.tolist())

    def _require_graph(self) -> None:
        if isinstance(getattr(self, "prior", None), str):
            raise InputError('prior="flat" is not a distribution, so it has no PyMC model. Use prior=None.')

    def _starter(self, model: Any, data: Data) -> Start | None:
        """Where each EM run begins, if not at the model's `initial`."""
        return None

    def _merit(self, data: Data) -> Callable[[Parameters], float] | None:
        """What ranks EM's restarts, if not the objective."""
        return None

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Job:
        """Read the table and settle the model."""
        self._check_arguments()
        rng = read_seed(self.random_state)
        schema, data = self._read(X, y, sample_weight)
        self._start_fit(schema)
        if isinstance(X, pd.DataFrame) and schema.n_rows <= SAMPLE_SIZE:
            self._name_rows(X.index[read_weights(sample_weight, len(X)) > 0])
        model = self.model_ = self._build_model(data, rng)
        table = Table(data, self.coords(), schema.location, schema.scale)
        return Job(
            model, table, Settings.of(self), rng, self._starter(model, data), self._merit(data), self.priors
        )

    def _name_rows(self, index: pd.Index | None) -> None:
        """For `idata_.log_likelihood`. Like that group, the names are private and never saved."""
        self._cached_row_names = {} if index is None else {"obs": index.to_flat_index().to_numpy()}

    def _can_read(self, X: Any, y: Any) -> bool:
        """Whether this classifier is fitted, and to the columns and classes of this table."""
        if not self.__sklearn_is_fitted__():
            return False
        try:
            with quietly():
                self.labelled_rows(X, y)
        except InputError:
            return False
        return True

    def _ready_for(self, X: Any, y: Any, sample_weight: Any) -> tuple[Self, Rows]:
        """This classifier if it can read the table, or else a copy with a model for it; and the rows."""
        self._require_graph()
        if self._can_read(X, y):
            return self, self.labelled_rows(X, y, sample_weight)
        source = type(self)(**self.get_params(deep=False))
        rows = source._prepare(X, y, sample_weight).table.data.in_memory()
        source.diagnosis_ = diagnostics.Diagnosis(False, "Not fitted.")  # so that it can encode rows
        return source, rows

    def _warn_unless_repeatable(self) -> Self:
        if not self.diagnosis_.repeatable:
            warn(self.diagnosis_.verdict, ConvergenceWarning)
        return self


def _takes_name_and_dims(function: Any) -> bool:
    try:
        inspect.signature(function).bind("name", ())
    except TypeError:
        return isinstance(function, UnsavedFunction)  # refused later, with its own reason
    return True
