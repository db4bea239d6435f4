"""Localized linear discriminant analysis."""

from typing import Any, NoReturn

from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.estimators.base import Classifier
from latentzoo.fitting.localized import NO_JOINT_MODEL, LocalFit, LocalSpec
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("LocalizedLDA")
class LocalizedLDA(Classifier):
    """Linear discriminant analysis, fitted afresh around each row that it classifies.

        w_i = exp(-gamma d_i / d_n)     for the n training rows nearest to the query, at distances d_i
        y ~ Categorical(shares)         x | y=k ~ Normal(mean_k, covariance),  row i counting w_i times

    The method is that of Czogiel et al. (2006), with a conjugate prior that keeps every local fit regular.
    Whatever is left at "auto" is chosen by leaving out each row, or group. An interval shows how far the
    rows near the query settle its probability, widened by how much the answers depend on the neighbourhood.

    A query's missing cells are left out of its distances and integrated out of its local model. Missing
    training cells enter through their conditional mean and covariance under ordinary LDA. Unlabelled rows
    help to set the units and `typicality`, but are nobody's neighbours.

    Args:
        n_neighbors: The size of a neighbourhood. Rows tied with the last one are included, and a number
            beyond the table's size means all rows.
        gamma: How fast the weights fall with distance. At 0 all neighbours count equally.
        kernel: "exponential", "gaussian", "triangular", "epanechnikov" or "tricube".
        standardize: Whether distances are in standard deviations, or in the columns' own units.
        local_shares: "weighted" estimates the class shares in each neighbourhood; "equal" does not.
        df: Scores the classes with Student-t tails of this many degrees of freedom; None for Gaussian.
        temperature: Divides the log probabilities, so that a value above 1 makes them more modest.
        kinds: As in `LatentClassifier`. A category enters as dummy variables for its 20 commonest levels.
        inference: "gibbs" draws from each query's conjugate posterior; "em" plugs in its mean.
        prior: A `LocalPrior`; None for the default one with `covariance_rows` tuned; or "flat" for the
            unshrunk estimators of R's klaR, under which "auto" means Gaussian tails and temperature 1.
        class_prior: The class shares where the model is used, if they differ from those in training.
        chains: With `draws`, the shape of the sample. All draws are independent.
        draws: The number of draws in each chain.
        max_iter: The most iterations of the EM for missing training cells.
        tol: That EM stops once no cell's mean or spread moves by more than this many standard deviations.
        random_state: Seeds the draws. Nothing else is random.
        n_jobs: The number of threads; -1 for all cores.
        progressbar: Whether to show the search's progress; by default, only on a terminal.

    Attributes:
        n_neighbors_: The size of the neighbourhood in use.
        gamma_: The gamma in use.
        prior_: The prior in use, or "flat".
        df_: The best degrees of freedom, or None. Where they were tuned, the draws use other values too.
        temperature_: The best temperature; likewise.
        widening_: The factor on the spread of the draws' log odds, for the error of smoothing; at least 1.
        search_: Leave-one-out scores for each neighbourhood that was tried; empty if nothing was tuned.
        n_iter_: The iterations of the EM for missing cells; 1 if there were none.
    """

    _spec_type = LocalSpec

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        gamma: float | str = "auto",
        kernel: str = "exponential",
        standardize: bool = True,
        local_shares: str = "weighted",
        df: float | str | None = "auto",
        temperature: float | str = "auto",
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: LocalPrior | str | None = None,
        class_prior: Any = None,
        chains: int = 4,
        draws: int = 250,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def to_pymc(self, X: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: there is no joint model to hand over."""
        raise InputError(f"{NO_JOINT_MODEL}; use GaussianClassifier or a mixture classifier to get one.")

    def _attributes(self, fit: LocalFit) -> dict[str, Any]:
        found = {"widening": fit.rule.widening, "n_iter": fit.reference.rows.n_iter}
        return super()._attributes(fit) | fit.tuned | found
