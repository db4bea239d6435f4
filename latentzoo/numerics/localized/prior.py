"""The prior of localized LDA."""

from dataclasses import dataclass
from typing import ClassVar

from latentzoo.prior_settings import PriorSettings
from latentzoo.storage.registry import storable


@storable("LocalPrior")
@dataclass(frozen=True)
class LocalPrior(PriorSettings):
    """Shrinks each local fit towards the whole table. Every strength is a number of imagined rows.

        shares     ~ Dirichlet(share_rows * overall shares)
        covariance ~ InverseWishart(covariance_rows + p + 1, covariance_rows * diag(within-class variances))
        mean_k     ~ Normal(overall mean of class k, covariance / mean_rows)

    Attributes:
        covariance_rows: How strongly the local covariance leans on the within-class variances.
        mean_rows: How strongly each local class mean leans on the class's overall mean.
        share_rows: How strongly the local class shares lean on the overall shares.
        stray_rows: Rows whose class has nothing to do with their features. Among N rows, the overall
            shares get the weight `stray_rows / (N + stray_rows)` in every prediction, so none is zero.
    """

    covariance_rows: float = 4.0
    mean_rows: float = 0.1
    share_rows: float = 1.0
    stray_rows: float = 0.2

    strength: ClassVar = {"covariance_rows": 1, "mean_rows": 1, "share_rows": 1, "stray_rows": 1}
    may_be_zero = ("stray_rows",)
