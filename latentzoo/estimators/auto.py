"""One call to a good classifier: a pool of the zoo's models."""

from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.arrays import Seed
from latentzoo.catalogue import named_models
from latentzoo.errors import InputError
from latentzoo.estimators.base import Classifier, estimator_of
from latentzoo.fitting.calibrated import CalibratedSpec
from latentzoo.fitting.fit import Spec
from latentzoo.fitting.foreign import learner_of
from latentzoo.fitting.pool.candidates import Candidate
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.pool.spec import PoolSpec
from latentzoo.models.regression_priors import PoolPrior
from latentzoo.queries import coefficients, generating, graphs, measuring, workflow
from latentzoo.queries.estimate import Estimate, Imputed
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("AutoClassifier")
class AutoClassifier(Classifier):
    """A pool of the zoo's models, weighed and corrected by a regression on their out-of-fold predictions.

    ```text
    y ~ Categorical(softmax(log share + sum_m weights_m evidence_m(x) + correction(x) + site[row's site]))
    evidence_m = log(p_m(class | x) / share)    weights_m > 0    correction ~ GP(linear + additive + radial)
    ```

    The correction's scales are learnt: it vanishes where the members are right, and mends and widens their
    answer where they are not. Each draw also takes the posterior noise of one member, picked in proportion
    to the weights. The members saw the same rows, so their errors move together and do not cancel.

    Args:
        candidates: A dict or a list of the zoo's classifiers or their short names. A list of one gives that
            model with its correction. None takes Student-t versions of the pooled Gaussian model, the
            hierarchical mixture and MDA, localized LDA, and a Gaussian process. Over 200 columns it takes
            LDA and logistic regression on screened columns, and the Gaussian process.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
            Given a number, a large table uses only as many of its folds as hold out 1,500 rows,
            unless it has sites.
        ranks: Whether each candidate also enters on the normal scores of the numeric features, if those
            are most of the columns and it has company. MDA and a Gaussian process do not, nor does one
            whose priors, `formula` or `kinds` speak of the table's own cells.
        site: As in `LogisticClassifier`. The members do not see this column, unless they name it too.
        kinds: As in `LatentClassifier`. It holds for every candidate that has neither `kinds` nor `priors`
            of its own.
        inference: "gibbs"; "nuts" to sample the weights and the correction by NUTS; or "em" for point
            estimates of those and of every candidate.
        prior: A `PoolPrior`, or None for the default one.
        class_prior: The class shares to predict under, if not those of the training rows.
        chains: The number of chains for the weights and the correction.
        draws: The draws kept from each chain.
        tune: The draws that each chain makes and discards first.
        random_state: The seed. One seed gives one result, whatever `n_jobs` is.
        n_jobs: Threads for the members' fits and for prediction; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Attributes:
        members_: The fitted members by name. Those "on ranks" were fitted to normal scores.
        weights_: Each member's weight with its 90% interval, and its own out-of-fold log loss.
        held_out_: The pool's own held-out probabilities and scores, from the folds that it made.
        idata_: The draws of the weights and of the correction, for ArviZ.
        failures_: The error of each candidate that could not be fitted.
    """

    _spec_type = PoolSpec

    def __init__(
        self,
        candidates: Any = None,
        *,
        cv: Any = 5,
        ranks: bool = True,
        site: str | int | None = None,
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: PoolPrior | None = None,
        class_prior: Any = None,
        chains: int = 4,
        draws: int = 250,
        tune: int = 50,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def idata_(self) -> xr.DataTree:
        return self._fit.correction.idata

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """`idata_` with the groups that ArviZ's workflow needs. `X` and `y` are the training table."""
        fit = self._fit.correction_of(X, y)
        return workflow.to_idata(fit.spec, fit, X, y, prior_draws, random_state)

    def to_pymc(
        self, X: Any, y: Any, sample_weight: Any = None, *, latents: bool = False, predictive: bool = False
    ) -> Any:
        """The pool's PyMC model of its training table, which `idata_` was drawn from.

        The members' out-of-fold predictions are data there. Each of the `members_` has a graph of its own.
        """
        if predictive:
            raise InputError(
                "A pool's graph lacks its members, so it cannot classify new rows. Ask one of its members_."
            )
        fit = self._fit.correction_of(X, y)
        return graphs.to_pymc(fit.spec, fit, X, y, sample_weight, latents, False)

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """As in `LogisticClassifier`."""
        return coefficients.site_effects(self._fit, ci_prob)

    def simulate(self, n_samples: int = 100, *, random_state: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
        """New rows and their labels from the heaviest generative member, in the columns that it saw."""
        table, labels = generating.simulate(self._fit.generative, n_samples, random_state)
        schema = self.fit_.schema
        cells = np.nan_to_num(schema.select(table.reindex(columns=schema.features)).values)
        unknown = [name for name in schema.features if name not in table]
        return schema.restore(schema.rows_of(cells)).drop(columns=unknown), labels

    def impute(self, X: Any, y: Any = None, ci_prob: float = 0.9) -> Imputed:
        """The missing cells, by the heaviest generative member."""
        return generating.impute(self._fit.generative, self._fit.feature_table(X).written, y, ci_prob)

    def next_measurement(
        self, X: Any, loss: Any = None, ci_prob: float = 0.9, *, class_prior: Any = None
    ) -> Estimate:
        """As in `GenerativeClassifier`, for the pool's own probabilities under 24 of its draws.

        The heaviest generative member says which values each class would show. An empty cell in a column
        that this member does not see, such as the site, gets NaN.
        """
        return measuring.next_measurement(self._fit, X, loss, ci_prob, class_prior)

    @property
    def _fit(self) -> PoolFit:
        return cast(PoolFit, super()._fit)

    def _attributes(self, fit: PoolFit) -> dict[str, Any]:
        members = {name: estimator_of(member) for name, member in fit.members.items()}
        own = {"members": members, "weights": fit.weights, "failures": fit.failures}
        return super()._attributes(fit) | own | ({} if fit.own_score is None else {"held_out": fit.held_out})

    def __latentzoo_spec__(self) -> Spec:
        candidates = {}
        for name, model in ({} if self.candidates is None else named_models(self.candidates)).items():
            spec = learner_of(model)
            if not isinstance(spec, Spec) or spec.takes_scores or isinstance(spec, PoolSpec | CalibratedSpec):
                raise InputError(f"The candidate {name!r} is not one of the zoo's classifiers of features.")
            candidates[str(name)] = Candidate(spec)
        return self._spec(candidates=candidates or None)
