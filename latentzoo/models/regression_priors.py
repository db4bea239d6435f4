"""The numbers in the priors of the regressions and of the pool."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from latentzoo.prior_settings import PriorSettings
from latentzoo.storage.registry import storable


@storable("LogisticPrior")
@dataclass(frozen=True, kw_only=True)
class LogisticPrior(PriorSettings):
    """How large each part of a regression may be, in log odds. A scale that is learnt has this mean.

    Attributes:
        intercept_sd: The standard deviation of the log odds at an average row.
        slope_scale: The size of the change over one standard deviation of a number, or from one level to
            another. A fixed prior narrows it beyond eight terms, and a horseshoe takes it as its slab.
        slope_shape: The shape of a ridge's Gamma prior for that scale; the other scales have 2. A high one
            leaves a few well-measured slopes nearly unshrunk, while many weak ones are pulled together.
        gap_scale: The size of the change when a cell is missing, in a model with missingness indicators.
        site_scale: The standard deviation among sites, or among the levels of a category with over 20.
    """

    intercept_sd: float = 5.0
    slope_scale: float = 2.5
    slope_shape: float = 5.0
    gap_scale: float = 1.0
    site_scale: float = 1.0

    strength: ClassVar = dict.fromkeys(["intercept_sd", "slope_scale", "gap_scale", "site_scale"], -0.5)


@storable("GPPrior")
@dataclass(frozen=True, kw_only=True)
class GPPrior(LogisticPrior):
    """The same for a Gaussian process.

    Attributes:
        additive_scale: The standard deviation over the rows of the additive part.
        radial_scale: The same for the radial part.
    """

    slope_scale: float = 1.5
    slope_shape: float = 1.5
    additive_scale: float = 0.7
    radial_scale: float = 1.5

    strength: ClassVar = LogisticPrior.strength | {"additive_scale": -0.5, "radial_scale": -0.5}


@storable("PoolPrior")
@dataclass(frozen=True)
class PoolPrior(GPPrior):
    """The same for a pool, whose other parts only correct its members.

    Attributes:
        spread: The standard deviation of each member's weight about equality.
    """

    spread: float = 0.12
    _: KW_ONLY
    intercept_sd: float = 0.3
    slope_scale: float = 0.15
    gap_scale: float = 0.3
    additive_scale: float = 0.45
    radial_scale: float = 0.7

    strength: ClassVar = GPPrior.strength | {"spread": -0.5}
