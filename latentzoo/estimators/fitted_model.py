"""Classifiers that are one PyMC model, fitted by any of the three engines."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, check_count, check_n_jobs, check_positive, is_auto, read_seed
from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError, quietly, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.inference import diagnostics, nuts
from latentzoo.inference.em import fit_em
from latentzoo.inference.gibbs import longer_thin, sample_gibbs
from latentzoo.inference.protocol import Model, Parameters, Posterior, Predictor, Scores, View, as_draws
from latentzoo.inference.results import change_units, to_datatree
from latentzoo.memory import require_memory
from latentzoo.parallel import progress
from latentzoo.tables.labels import read_weights
from latentzoo.tables.rows import UNLABELLED, Data, Rows, spread_over_classes
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import read_training

_KEPT_LOG_LIKELIHOODS = 2_000_000


class ModelClassifier(ZooClassifier):
    """Fits one `Model` by EM, Gibbs or NUTS. A subclass provides `_build_model`.

    Attributes:
        classes_: The class labels, sorted.
        idata_: The draws for ArviZ, aligned across chains and in the user's units.
        raw_idata_: The same draws as the sampler made them.
        converged_: Whether `diagnose()` found nothing wrong.
        n_iter_: EM's iterations, or each chain's number of draws.
        thin_: The Gibbs sweeps between kept draws.
        history_: EM's objective at each iteration; empty after sampling.
        schema_: The training table's columns, units and notices.
    """

    _engines: ClassVar[tuple[str, ...]] = ("gibbs", "em", "nuts")
    _prior_type: ClassVar[type]

    inference: str
    prior: Any
    n_init: int
    max_iter: int
    tol: float
    chains: int
    draws: int
    tune: int
    thin: int | str
    random_state: Seed
    n_jobs: int | None
    progressbar: bool | None

    model_: Any
    posterior_: Posterior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of 2 in `sample_weight` counts as the row seen twice."""
        rng, data = self._prepare(X, y, sample_weight)
        return self._finish(self._run_engine(data, rng), data, rng)

    def fit_from_draws(self, X: Any, y: Any, idata: xr.DataTree) -> Self:
        """Take the posterior from draws that you sampled yourself, in place of running an engine.

        Start from `to_pymc(X, y)`, change it as you like while keeping the parameters' names and shapes,
        sample it with PyMC, and pass the result here. Every predict method then works from those draws.
        """
        data: Data
        if self._describes(X, y):  # to_pymc lent this fit's sizes and units, so the draws are in them
            rng, data = read_seed(self.random_state), self._rows(X, y)
        else:
            rng, data = self._prepare(X, y, None)
        variables, schema = self.model_.variables, self.schema_
        posterior = nuts.read_trace(idata, variables)
        for name, value in self.model_.initial(data, rng).items():
            if posterior.draws[name].shape[1:] != np.shape(value):
                raise InputError(
                    f"The draws of {name!r} have shape {posterior.draws[name].shape[1:]}, but this model "
                    f"needs {np.shape(value)}. Give the estimator the sizes of the model that you sampled."
                )
            if not np.isfinite(posterior.draws[name]).all():
                raise InputError(f"The draws of {name!r} hold NaN or infinity. Drop those draws first.")
        for dim, labels in (("category", self.classes_.tolist()), ("feature", schema.features)):
            if dim in idata["posterior"].coords and idata["posterior"][dim].to_numpy().tolist() != labels:
                raise InputError(f"The draws must list {dim} as {labels}, in that order.")
        draws = change_units(posterior.draws, variables, -schema.location / schema.scale, 1 / schema.scale)
        return self._finish(replace(posterior, draws=draws), data)

    def to_pymc(self, X: Any, y: Any, sample_weight: Any = None, *, latents: bool = False) -> Any:
        """The PyMC model of this table, in its own units. It works before `fit` too.

        The latent variables are integrated out, unless `latents=True` asks for the textbook form.
        A fitted classifier lends its sizes and priors, so `idata_` suits the model's predictive sampling.
        """
        if isinstance(self.prior, str):
            raise InputError('prior="flat" is not a distribution, so it has no PyMC model. Use prior=None.')
        if self._describes(X, y):
            source, rows = self, self._rows(X, y, sample_weight)
        else:
            source = type(self)(**self.get_params(deep=False))
            rows = source._prepare(X, y, sample_weight)[1].in_memory()
        view = View(source.schema_.location, source.schema_.scale, latents=latents)
        return source.model_.to_pymc(rows, source._coords(), view)

    def log_likelihood(self, X: Any, y: Any) -> xr.Dataset:
        """Pointwise log likelihoods with dims (chain, draw, obs).

        `conditional` is log p(class | features). `joint` is what the model was fitted to: for a
        generative model log p(class, features), in the user's units.
        """
        check_is_fitted(self)
        rows, shape = self._rows(X, y), self._sample_shape()
        require_memory(32.0 * np.prod(shape) * len(rows), "log_likelihood", "Pass fewer rows at a time.")
        predictor, step = self._predictor(), 500
        blocks = [rows.take(slice(start, start + step)) for start in range(0, len(rows), step)]
        values = np.concatenate([self._pointwise(predictor(block.x), block) for block in blocks], axis=2)
        arrays = {
            name: (("chain", "draw", "obs"), part.reshape(*shape, -1))
            for name, part in zip(("joint", "conditional"), values, strict=True)
        }
        index = self._encode(X)[1].to_flat_index().to_numpy()
        return xr.Dataset(arrays, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), "obs": index})

    @property
    def idata_(self) -> xr.DataTree:
        check_is_fitted(self)
        if not hasattr(self, "_cached_idata"):
            self._cached_idata = self._datatree(self.model_.align(self.posterior_.draws))
        return self._cached_idata

    @property
    def raw_idata_(self) -> xr.DataTree:
        check_is_fitted(self)
        return self._datatree(self.posterior_.draws)

    @property
    def history_(self) -> Floats:
        check_is_fitted(self)
        return self.posterior_.history

    def __dir__(self) -> list[str]:
        # scikit-learn's notebook display reads every fitted attribute, and these take time to build.
        return [name for name in super().__dir__() if name not in ("idata_", "raw_idata_")]

    def _build_model(self, data: Data, rng: np.random.Generator) -> Model:
        """The model for this data, with its sizes chosen and its prior scaled."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Data]:
        """The checked training table."""
        return read_training(X, y, sample_weight)

    def _rows(self, X: Any, y: Any, sample_weight: Any = None) -> Rows:
        """A new labelled table, encoded as the training table was."""
        rows = self.schema_.rows(X, y)
        return replace(rows, x=self._encode(X)[0], weight=read_weights(sample_weight, len(rows)))

    def _check_arguments(self) -> None:
        """Refuse bad settings before any work is done. A subclass adds its own."""
        check_choice("inference", self.inference, self._engines)
        for name in ("n_init", "max_iter", "chains", "draws"):
            check_count(name, getattr(self, name))
        if self.inference != "em" and self.chains * self.draws == 1:
            raise InputError('One draw is not a posterior. Raise draws, or use inference="em" for the mode.')
        check_count("tune", self.tune, 0)
        check_count("thin", self.thin, auto=True)
        check_positive("tol", self.tol, zero=True)
        check_n_jobs(self.n_jobs)
        flat = isinstance(self.prior, str) and self.prior == "flat"
        if not (flat or self.prior is None or isinstance(self.prior, self._prior_type)):
            raise InputError(
                f'prior must be None, "flat" or a {self._prior_type.__name__}, not {self.prior!r}.'
            )
        if flat and self.inference in ("gibbs", "nuts"):
            raise InputError(
                'prior="flat" gives maximum likelihood and has no posterior to sample. '
                'Use it with inference="em", or use the default prior.'
            )

    def _starter(self, model: Any, data: Data) -> Callable[[np.random.Generator], Parameters]:
        """Where each EM run begins."""
        return lambda rng: model.initial(data, rng)

    def _merit(self, data: Data) -> Callable[[Parameters], float] | None:
        """What ranks EM's restarts, if not the objective."""
        return None

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.random.Generator, Data]:
        self._check_arguments()
        rng = read_seed(self.random_state)
        schema, data = self._read(X, y, sample_weight)
        self._start_fit(schema)
        self.model_ = self._build_model(data, rng)
        return rng, data

    def _describes(self, X: Any, y: Any) -> bool:
        """Whether this classifier is fitted, and to the columns and classes of this table."""
        if not self.__sklearn_is_fitted__():
            return False
        try:
            with quietly():
                self._rows(X, y)
        except InputError:
            return False
        return True

    def _run_engine(self, data: Data, rng: np.random.Generator) -> Posterior:
        model, start = self.model_, self._starter(self.model_, data)
        if self.inference == "em":
            with progress("EM", self.n_init, self.progressbar) as bar:
                return fit_em(
                    model, data, rng, n_init=self.n_init, max_iter=self.max_iter, tol=self.tol,
                    n_jobs=self.n_jobs, start=start, merit=self._merit(data), bar=bar,
                )  # fmt: skip

        sizes = {dim: len(labels) for dim, labels in self._coords().items()}
        numbers = sum(np.prod([sizes[dim] for dim in v.dims]) for v in model.variables.values())
        require_memory(
            20.0 * numbers * self.chains * self.draws,
            f"Keeping {self.chains * self.draws:,} draws of {int(numbers):,} parameters",
            'Lower draws or chains, or use inference="em".',
        )

        def search(stream: np.random.Generator) -> Parameters:
            # Each chain searches on its own, so chains agree only if they found the same mode unaided.
            limits: dict[str, Any] = {"max_iter": min(self.max_iter, 25), "tol": max(self.tol, 1e-3)}
            return fit_em(model, data.sample, stream, n_init=self.n_init, start=start, **limits).at(0)

        if self.inference == "nuts":
            length: dict[str, Any] = {"chains": self.chains, "draws": self.draws, "tune": self.tune}
            view = View(np.zeros(data.n_features), np.ones(data.n_features), fast=True)
            graph = nuts.compile_graph(model.to_pymc(data, self._coords(), view), search(rng))
            return nuts.sample_nuts(
                graph, model.variables, rng, n_jobs=self.n_jobs, progressbar=bool(self.progressbar), **length
            )
        thin = model.sweeps_per_draw(data) if is_auto(self.thin) else int(self.thin)
        return self._sample(data, rng, search, thin)

    def _sample(self, data: Data, rng: np.random.Generator, start: Any, thin: int) -> Posterior:
        self.thin_ = thin
        # Chains that go on have had the whole earlier run as their warm-up.
        title, tune = ("Sampling longer", 0) if isinstance(start, Posterior) else ("Sampling", self.tune)
        with progress(title, self.chains * (tune + self.draws), self.progressbar) as bar:
            return sample_gibbs(
                self.model_, data, rng, start, chains=self.chains, draws=self.draws, tune=tune,
                thin=thin, n_jobs=self.n_jobs, bar=bar,
            )  # fmt: skip

    def _most_thin(self, data: Data) -> int:
        """How far `thin="auto"` may go while the chains disagree."""
        return 0

    def _finish(self, posterior: Posterior, data: Data, rng: np.random.Generator | None = None) -> Self:
        """Judge the result. With `rng`, Gibbs chains that disagree go on while that is affordable."""
        self.posterior_ = posterior
        self.n_iter_ = len(posterior.history) or posterior.size // posterior.chains
        self.__dict__.pop("_cached_idata", None)
        # Private, and so never saved: a row can be worked out from its log likelihood under many draws.
        self._cached_pointwise: dict[str, Floats] = {}
        if posterior.size == 1:
            diagnosis = diagnostics.diagnose_em(posterior.history, posterior.stopped_early)
        else:
            diagnosis = self._diagnose_draws(data.sample)
        if rng is not None and self.inference == "gibbs" and is_auto(self.thin):
            thin = longer_thin(diagnosis, self.thin_, self._most_thin(data))
            if thin is not None:
                return self._finish(self._sample(data, rng, posterior, thin), data, rng)
        self.converged_, self.diagnosis_ = diagnosis.converged, diagnosis
        if not diagnosis.converged:
            warn(diagnosis.verdict, ConvergenceWarning)
        return self

    def _diagnose_draws(self, rows: Rows) -> diagnostics.Diagnosis:
        posterior = self.posterior_
        watched = spread_over_classes(rows.y, diagnostics.MONITORED_ROWS)
        whole = len(rows) == self.schema_.n_rows and posterior.size * len(rows) <= _KEPT_LOG_LIKELIHOODS
        if not whole:
            rows, watched = rows.take(watched), np.arange(len(watched))
        scores = self._predictor()(rows.x)
        joint = self._pointwise(scores, rows)[0]
        if whole:
            self._cached_pointwise = {"joint": joint}
        log_density = joint @ rows.weight
        self.posterior_ = replace(
            posterior, sample_stats=posterior.sample_stats | {"log_density": log_density}
        )
        divergences = int(np.sum(posterior.sample_stats.get("diverging", 0)))
        return diagnostics.diagnose_draws(
            scores.probability[..., watched], log_density, posterior.chains, divergences
        )

    def _pointwise(self, scores: Scores, rows: Rows) -> Floats:
        """The joint and the conditional log likelihood, each (draw, row)."""
        truth = scores.probability[:, rows.y, np.arange(len(rows))]
        conditional = np.where(rows.y == UNLABELLED, 0.0, np.log(np.maximum(truth, 1e-300)))
        if scores.log_density is None:
            return np.array([conditional, conditional])
        jacobian = ~np.isnan(rows.x) @ np.log(self.schema_.scale)
        return np.array([conditional + scores.log_density - jacobian, conditional])

    def _coords(self) -> dict[str, list[Any]]:
        coords: dict[str, list[Any]] = self.model_.coords(self.classes_.tolist(), self.schema_.features)
        return coords

    def _datatree(self, draws: Parameters) -> xr.DataTree:
        variables, schema = self.model_.variables, self.schema_
        draws = change_units(draws, variables, schema.location, schema.scale)
        pointwise = getattr(self, "_cached_pointwise", {})
        return to_datatree(self.posterior_, draws, variables, self._coords(), pointwise)

    def _sample_shape(self) -> tuple[int, int]:
        return self.posterior_.chains, self.posterior_.size // self.posterior_.chains

    def _predictor(self) -> Predictor:
        predictor: Predictor = self.model_.predictor(self.posterior_.draws)
        return predictor

    def _training_accuracy(self, rows: Rows) -> Callable[[Parameters], float]:
        def accuracy(parameters: Parameters) -> float:
            guess = self.model_.predictor(as_draws(parameters))(rows.x).probability[0].argmax(axis=0)
            return float(rows.weight @ (guess == rows.y))

        return accuracy
