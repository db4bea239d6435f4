"""Pictures of a classifier, its predictions and its fit. Each function returns its matplotlib figure."""

from latentzoo.plots.checks import posterior_predictive, prior_predictive
from latentzoo.plots.convergence import chains, em_history
from latentzoo.plots.events import decision_curve, precision_recall, risk_calibration, roc
from latentzoo.plots.features import effect_curves, effects, importance, next_measurement
from latentzoo.plots.latent import loadings, projection
from latentzoo.plots.plane import components, decision_regions
from latentzoo.plots.predictions import confusion_matrix, probability_intervals
from latentzoo.plots.reliability import reliability

__all__ = [
    "chains",
    "components",
    "confusion_matrix",
    "decision_curve",
    "decision_regions",
    "effect_curves",
    "effects",
    "em_history",
    "importance",
    "loadings",
    "next_measurement",
    "posterior_predictive",
    "precision_recall",
    "prior_predictive",
    "probability_intervals",
    "projection",
    "reliability",
    "risk_calibration",
    "roc",
]
