"""The Gaussian classifier, whose default also chooses how to take categories."""

from dataclasses import dataclass, replace

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.errors import quietly
from latentzoo.fitting.search import Sizes, SizeSearch, short_chain
from latentzoo.fitting.setup import Setup
from latentzoo.fitting.specs.generative import require_room
from latentzoo.fitting.specs.mixtures import BlockSpec
from latentzoo.inference.engines import Job
from latentzoo.models.gaussian import GaussianModel
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import COVARIANCE_TYPES
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned
from latentzoo.tables.rows import Data
from latentzoo.tables.schema import Schema

_SUMMARIES = {
    "pooled": "A model that learns its own place between LDA and QDA.",
    "tied": "Linear discriminant analysis (LDA).",
    "full": "Quadratic discriminant analysis (QDA).",
    "diag": "Naive Bayes.",
}


@storable("GaussianSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianSpec(BlockSpec):
    title = "GaussianClassifier"
    model_type = GaussianModel
    covariance_types = ("auto", *COVARIANCE_TYPES)

    @property
    def style(self) -> Style:
        # Tables would count related columns twice, where one covariance of 0/1 codes allows for them.
        return "linear" if self.covariance_type == "tied" else "tables"

    def prepare(self, given: Dataset | Partitioned) -> tuple[Setup, Job]:
        if not is_auto(self.covariance_type):
            return super().prepare(given)
        given = self.read(given) if isinstance(given, Dataset) else given
        setup, job = replace(self, covariance_type="pooled").prepare(given)
        forms = setup.schema.coding.forms
        if "table" in forms and len(forms) > 1 and not self.in_own_units:
            with quietly():
                tied = replace(self, covariance_type="tied").prepare(given)
            # The first is kept unless the other is better. Several tables are the likelier fault.
            options = [("pooled", (setup, job)), ("tied", tied)]
            setup, job = self._best_of(dict(options[::-1] if forms.count("table") > 1 else options))
        return replace(setup, spec=self), job

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        require_room(data, self.covariance_type != "diag" or self.df is not None)
        sizes = {"covariance_type": self.covariance_type}
        return Setup(spec=self, schema=schema, model=self._model(schema, data, 1), sizes=sizes)

    def statement(self, model: BlockModel) -> tuple[str, list[str]]:
        summary = _SUMMARIES[model.covariance_type if model.n_features else "diag"]
        return summary, ["y ~ Categorical(pi)", *self._features(model, "y=k", "k")]

    def _best_of(self, options: dict[str, tuple[Setup, Job]]) -> tuple[Setup, Job]:
        """By cross-validation, each with its own coding of the rows."""

        def build(rows: Data, sizes: Sizes) -> BlockModel:
            return replace(self, **sizes)._model(options[sizes["covariance_type"]][0].schema, rows, 1)

        def explore(search: SizeSearch) -> None:
            for name, (_, job) in options.items():
                search.use(job.table.data)
                search.climb([{"covariance_type": name}])

        sizes, search = self.choose_sizes(options["pooled"][1].table.data, build, short_chain, explore, None)
        setup, job = options[sizes["covariance_type"]]
        return replace(setup, search=search), job
