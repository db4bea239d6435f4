"""The latent model's prior."""

from dataclasses import dataclass, fields, replace

from latentzoo.arguments import check_positive
from latentzoo.storage.registry import storable


@storable("LatentPrior")
@dataclass(frozen=True)
class LatentPrior:
    """The prior of `LatentClassifier`, on features standardised to mean 0 and variance 1.

    Attributes:
        concentration: The Dirichlet weight of each class, shared equally among its components.
        factor_mean_sd: The standard deviation of each class's factor means, mu, about 0.
        factor_variance_shape: Both parameters of Gamma's inverse-gamma prior. More makes classes more alike.
        loading_sd: The standard deviation of each loading in L, about 0.
        offset_sd: That of each component's offset eta, if there are several.
        noise_shape: The shape of the inverse-gamma prior on each noise variance in Theta.
        noise_share: The noise variance that this prior expects, as a share of what the class and the other
            features leave unexplained. It is raised for a feature with tied values.
    """

    concentration: float = 2.0
    factor_mean_sd: float = 1.5
    factor_variance_shape: float = 3.0
    loading_sd: float = 0.5
    offset_sd: float = 1.0
    noise_shape: float = 1.5
    noise_share: float = 0.4

    def __post_init__(self) -> None:
        for field in fields(self):
            check_positive(field.name, getattr(self, field.name))

    def scaled(self, factor: float) -> "LatentPrior":
        """A prior `factor` times as strong."""
        return replace(
            self,
            concentration=self.concentration * factor,
            factor_mean_sd=self.factor_mean_sd / factor**0.5,
            factor_variance_shape=self.factor_variance_shape * factor,
            loading_sd=self.loading_sd / factor**0.5,
            offset_sd=self.offset_sd / factor**0.5,
            noise_shape=self.noise_shape * factor,
        )
