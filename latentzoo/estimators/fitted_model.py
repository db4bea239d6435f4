"""The classifiers that are one PyMC model."""

from typing import Any, ClassVar, Self, cast

import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from latentzoo.arrays import Seed
from latentzoo.estimators.base import Classifier
from latentzoo.fitting.fit import Spec
from latentzoo.fitting.foreign import fit_of, spec_of
from latentzoo.fitting.run import ModelFit, ModelSpec
from latentzoo.fitting.specs.own import OwnSpec
from latentzoo.inference.protocol import Model, OwnPriors
from latentzoo.queries import graphs, workflow
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Data


class ModelClassifier(Classifier):
    """One model, fitted by any engine. A subclass of your own provides `_build_model`.

    The arguments are those of `LatentClassifier`.

    Attributes:
        idata_: The draws for ArviZ, aligned across chains and in the user's units.
        raw_idata_: The same draws as the sampler made them.
        n_iter_: EM's passes over the rows in its best run, or each chain's number of draws.
        thin_: The Gibbs sweeps between kept draws.
        history_: EM's objective at each pass once any hyperparameters are set; empty after sampling.
    """

    _spec_type: ClassVar[type[Spec]] = OwnSpec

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

    def fit_from_draws(self, X: Any, y: Any, idata: xr.DataTree, sample_weight: Any = None) -> Self:
        """Take the posterior from draws that you sampled yourself, in place of running an engine.

        Start from `to_pymc(X, y)`, change its priors while keeping the parameters' names and shapes,
        sample it with PyMC, and pass the result here. Every predict method then works from those draws,
        and any variable that you added stays in `idata_`. Predictions follow this model's own equations, so
        draws that are plainly of another likelihood are refused.
        """
        return self._hold(graphs.from_draws(*self._source, X, y, idata, sample_weight))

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
        return graphs.to_pymc(*self._source, X, y, sample_weight, latents, predictive)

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
        return workflow.to_idata(*self._source, X, y, prior_draws, random_state)

    def log_likelihood(self, X: Any, y: Any) -> xr.Dataset:
        """Pointwise log likelihoods with dims (chain, draw, obs).

        `conditional` is log p(class | features). `joint` is what the model was fitted to: for a
        generative model log p(class, features), in the user's units.
        """
        return workflow.log_likelihood(self._fit, Dataset.read(X, y, classes=self._fit.classes))

    @property
    def idata_(self) -> xr.DataTree:
        check_is_fitted(self)
        return cast(ModelFit, self.fit_).idata

    @property
    def raw_idata_(self) -> xr.DataTree:
        return self._fit.datatree(self._fit.posterior)

    def _build_model(self, data: Data, rng: np.random.Generator) -> Model:
        """The model for these standardised rows."""
        raise NotImplementedError

    @property
    def _fit(self) -> ModelFit:
        return cast(ModelFit, super()._fit)

    @property
    def _source(self) -> tuple[ModelSpec, ModelFit | None]:
        """For the methods that work before `fit` too."""
        return cast(tuple[ModelSpec, ModelFit | None], (spec_of(self), fit_of(self)))

    def _attributes(self, fit: ModelFit) -> dict[str, Any]:
        posterior = fit.posterior
        n_iter = posterior.learning_passes + len(posterior.history) or fit.shape[1]
        thin = {} if posterior.thin is None else {"thin": posterior.thin}
        return super()._attributes(fit) | {"n_iter": n_iter, "history": posterior.history} | thin

    def __latentzoo_spec__(self) -> Spec:
        return self._spec(estimator=clone(self)) if self._spec_type is OwnSpec else self._spec()
