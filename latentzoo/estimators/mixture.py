"""What the Gaussian classifier and the three mixture classifiers share."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from latentzoo.arguments import check_choice, check_count, check_positive, is_auto
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.inference.structure import Sizes, short_chain
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import COVARIANCE_TYPES, MixturePrior
from latentzoo.prior_settings import Flat
from latentzoo.tables.rows import Data

SIZES_PER_CLASS = (1, 2, 3, 5, 8)
_COVARIANCES = {
    "pooled": "{}^-1 ~ Wishart(nu, shared / nu), with nu and the shared matrix learnt",
    "tied": "{} is one covariance for all",
    "full": "each {} is a covariance of its own",
    "diag": "each {} is diagonal",
}


class BlockClassifier(GenerativeClassifier):
    """A classifier built on the conjugate Gaussian block."""

    prior_type = MixturePrior

    covariance_type: str
    df: float | None

    def statement(self) -> tuple[str, list[str]]:
        summary, equations = super().statement()
        general = [line for line in equations if not line.startswith(COVARIANCE_TYPES)]
        if not getattr(self, "rank", None):
            general = [line for line in general if "rank" not in line]
        written = re.search(r"Sigma_\w+", " ".join(general))
        sigma = "Sigma" if self.covariance_type == "tied" else written[0] if written else "Sigma_s"
        general = [re.sub(r"Sigma(_\w+)?", sigma, line) for line in general]
        if self.df is not None:
            general = [re.sub(r"^(x \|.*~ )Normal\(", rf"\1StudentT({self.df:g}, ", line) for line in general]
        return summary, [*general, _COVARIANCES[self.covariance_type].format(sigma)]

    def idle_settings(self) -> set[str]:
        pooled = self.covariance_type == "pooled"
        return super().idle_settings() | (set() if pooled else {"pooling", "pooling_log_sd"})

    def _settings(self, data: Data) -> tuple[str, float | None, MixturePrior | Flat]:
        self._require_room(data)
        return self.covariance_type, self.df, self._model_prior()

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        if self.df is not None:
            check_positive("df", self.df)


class MixtureClassifier(BlockClassifier):
    """One whose number of components can be chosen by cross-validation."""

    _sizes = ("n_components",)

    n_components: Any

    def _model(self, data: Data, size: Any) -> BlockModel:
        """The model with this many components."""
        raise NotImplementedError

    def _ladder(self, data: Data) -> Iterable[int]:
        """The sizes that "auto" tries, in order."""
        return SIZES_PER_CLASS

    def _tolerance(self) -> dict[str, float]:
        """By how much a larger size must win, since more components slow the chains."""
        return {"margin": 1}

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._check_size()

    def _check_size(self) -> None:
        check_count("n_components", self.n_components, auto=True)

    def _build_model(self, data: Data, rng: np.random.Generator) -> BlockModel:
        self.n_components_ = self.n_components
        if is_auto(self.n_components):

            def build(rows: Data, sizes: Sizes) -> BlockModel:
                return self._model(rows, sizes["n_components"])

            ladder = [{"n_components": size} for size in self._ladder(data)]
            # Spare components hurt a point estimate and help a posterior, so each is judged by its own kind.
            fit = self._short_em(restarts=1, max_iter=8) if self.inference == "em" else short_chain
            sizes = self._choose_sizes(
                data, build, fit, lambda search: search.climb(ladder, 3), **self._tolerance()
            )
            self.n_components_ = sizes["n_components"]
        return self._model(data, self.n_components_)
