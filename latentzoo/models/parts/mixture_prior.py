"""The prior that the Gaussian classifier and the mixtures share."""

from dataclasses import dataclass, fields, replace

from latentzoo.arguments import check_positive
from latentzoo.storage.registry import storable


@storable("MixturePrior")
@dataclass(frozen=True)
class MixturePrior:
    """The prior of `GaussianClassifier` and the mixture classifiers, on standardised features.

    Attributes:
        concentration: The Dirichlet weight of each class, shared equally among its components.
        pooling: The prior median, per feature, of how many rows' worth of weight the shared covariance has
            in each component's. Its distribution is log-normal.
        pooling_log_sd: The standard deviation of that log-normal.
        shrinkage: The prior mean of how many rows' worth of weight a centre has in the means around it.
            Its distribution is exponential.
        centre_sd: The standard deviation of each centre about 0.
        ridge: Multiplies the weight of the top-level covariance prior, which is otherwise set from the data.
    """

    concentration: float = 2.0
    pooling: float = 3.0
    pooling_log_sd: float = 1.0
    shrinkage: float = 5.0
    centre_sd: float = 1.0
    ridge: float = 1.0

    def __post_init__(self) -> None:
        for field in fields(self):
            check_positive(field.name, getattr(self, field.name))

    def scaled(self, factor: float) -> "MixturePrior":
        """A prior `factor` times as strong."""
        return replace(
            self,
            concentration=self.concentration * factor,
            pooling=self.pooling * factor,
            shrinkage=self.shrinkage * factor,
            centre_sd=self.centre_sd / factor**0.5,
            ridge=self.ridge * factor,
        )
