"""Which summary a fit has, and the short ones: those of the calibrators, the process and the pool."""

from itertools import product

import numpy as np
import pandas as pd

from latentzoo.fitting.calibrated import CalibratedFit
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.localized import LocalFit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.inference.results import change_units
from latentzoo.models.coupling import AssignmentModel, MappingModel
from latentzoo.models.latent import LatentModel
from latentzoo.models.loglinear import LogLinearModel
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.regression import RegressionModel
from latentzoo.queries.summaries import latent, mixtures, regression
from latentzoo.queries.summaries.listing import Listing


def summary(fit: Fit, ci_prob: float) -> pd.DataFrame:
    """As `Classifier.summary`."""
    if isinstance(fit, LocalFit):
        listing, tuned = Listing(None, ci_prob), fit.tuned
        del tuned["prior"]
        listing.add_constants({name: value for name, value in tuned.items() if value is not None})
        return listing.table()
    fit = (
        fit.correction
        if isinstance(fit, PoolFit)
        else fit.calibrator
        if isinstance(fit, CalibratedFit)
        else fit
    )
    assert isinstance(fit, ModelFit)
    if isinstance(fit.spec, LogisticSpec):
        return regression.summary(fit, ci_prob)
    kinds = {
        BlockModel: mixtures.listing_of,
        LatentModel: latent.listing_of,
        RegressionModel: regression.listing_of_process,
        LogLinearModel: _linear_map,
    }
    own = (make for kind, make in kinds.items() if isinstance(fit.model, kind))
    return next(own, _variables)(fit, ci_prob).table()


def _linear_map(fit: ModelFit, ci_prob: float) -> Listing:
    listing, model, classes = Listing(fit.posterior, ci_prob), fit.model, fit.classes.tolist()
    listing.add("temperature", np.exp(listing.draws["log_temperature"]))
    weights, intercepts = model.linear_map(listing.draws)
    if model.parts:
        listing.add("intercept", intercepts, label=classes)
        k, j = np.nonzero(np.eye(len(classes)) + (model.structure == "full"))
        scores = [f"log p({classes[each]})" for each in j]
        listing.add("coefficient", weights[:, k, j], label=[classes[each] for each in k], feature=scores)
    listing.add_constants({"floor": np.exp(model.log_floor)})
    return listing


def _variables(fit: ModelFit, ci_prob: float) -> Listing:
    """Every variable of the model, as in `idata_`."""
    listing, model, coords = Listing(fit.aligned, ci_prob), fit.model, fit.coords
    if isinstance(model, AssignmentModel) and model.scalings is None:  # it has learnt nothing
        return listing
    draws = change_units(listing.draws, model.variables, fit.schema.location, fit.schema.scale)
    if isinstance(model, MappingModel):
        draws["slope"] = draws["slope"] / model.unit
    for name, variable in model.variables.items():
        cells = list(product(*(coords[dim] for dim in variable.dims)))
        names = [f"{name}[{', '.join(map(str, cell))}]" if cell else name for cell in cells]
        roles = {"category": "label", "feature": "feature"}
        columns = {roles[d]: [c[i] for c in cells] for i, d in enumerate(variable.dims) if d in roles}
        listing.add(name, draws[name], names, **columns)
    return listing
