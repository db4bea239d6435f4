"""Pictures of a classifier, its predictions and its fit. Each function returns its matplotlib figure."""

from latentzoo.plots.checks import posterior_predictive, prior_predictive
from latentzoo.plots.convergence import chains, em_history
from latentzoo.plots.latent import loadings, projection
from latentzoo.plots.plane import components, decision_regions
from latentzoo.plots.predictions import confusion_matrix, probability_intervals
from latentzoo.plots.reliability import reliability

__all__ = [
    "chains",
    "components",
    "confusion_matrix",
    "decision_regions",
    "em_history",
    "loadings",
    "posterior_predictive",
    "prior_predictive",
    "probability_intervals",
    "projection",
    "reliability",
]
