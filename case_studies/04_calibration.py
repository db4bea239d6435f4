# %% [markdown]
# # Calibration: from scores to probabilities
#
# A support vector machine gives each row a margin. It ranks the rows well, but a margin of 0.8 is not a
# chance of anything. Can we turn such scores into probabilities that mean what they say?
#
# The B3 data give 13 economic indicators for each quarter of West German history, and the phase of the
# business cycle that the quarter was in.

# %%
import os

import arviz as az
import pandas as pd
import pymc as pm
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
FOLDS = 2 if REDUCED else 10

X, y = lz.datasets.load("b3")
svm = make_pipeline(StandardScaler(), lz.LeastSquaresSVC())
lz.code_matrix("all_pairs", sorted(set(y)))

# %% [markdown]
# ## Margins, taken as they come
#
# An SVM separates two classes. The code matrix above splits our four into six such tasks. The simplest way
# back is to squeeze each margin into (0, 1), and find the class probabilities that agree best with all six.


# %%
def held_out(calibrator):
    return lz.held_out(lz.CalibratedClassifier(svm, calibrator), X, y, cv=FOLDS).probabilities


raw = held_out(lz.CouplingCalibrator("all_pairs", method="none", inference="em"))
lz.plots.reliability(y, {"margins, coupled": raw}, n_bins=8)

# %% [markdown]
# A calibrated forecast lies on the diagonal. This one is far too timid: when it says 43%, it is right
# about 85% of the time.
#
# ## Learning the map
#
# A calibrator is a small model of the label given the scores. It must be fitted to scores of rows that the
# classifier has not seen, or it learns the confidence of a model that is marking its own work.
# `CalibratedClassifier` arranges that.

# %%
forecasts = {
    "margins, coupled": raw,
    "mapping": held_out(lz.CouplingCalibrator("all_pairs", inference="em")),
    "Dirichlet": held_out(lz.DirichletCalibrator("all_pairs", inference="em")),
    "log-linear": held_out(lz.LogLinearCalibrator(scores="logit", inference="em")),
}
pd.DataFrame({name: lz.metrics.summary(y, p) for name, p in forecasts.items()}).T.round(3)

# %%
lz.plots.reliability(y, {name: forecasts[name] for name in ("mapping", "log-linear")}, n_bins=5)

# %% [markdown]
# ## The map as a PyMC model
#
# The log-linear calibrator is a softmax regression on the scores, with a prior that is centred on leaving
# them alone: `y ~ Categorical(softmax((I / T + D + O) scores + b))`. Here it is on the SVM's held-out scores.

# %%
scores = cross_val_predict(
    svm, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0), method="decision_function"
)
calibrator = lz.LogLinearCalibrator(scores="logit", random_state=0)
pm.model_to_graphviz(calibrator.to_pymc(scores, y))

# %%
print(calibrator.fit(scores, y).diagnose())
idata = calibrator.to_idata(scores, y, random_state=0)
learnt = ["log_temperature", "diagonal_scale", "off_diagonal_scale"]
az.plot_trace(idata, var_names=learnt, figure_kwargs={"figsize": (11, 2.6)}).show()
az.plot_prior_posterior(idata, var_names=learnt, figure_kwargs={"figsize": (11, 2.8)}).show()

# %% [markdown]
# The prior leaves room on both sides of a log temperature of 0. The data move it below 0, which sharpens the
# timid margins. In the posterior check, each class's curve should stay near the diagonal.

# %%
az.plot_ppc_pava(idata, var_names=["y"], data_type="categorical", figure_kwargs={"figsize": (11, 3)}).show()

# %% [markdown]
# The map is learnt from few rows, and its posterior shows how loosely. The intervals below cover the
# calibrator's doubt only, and not the SVM's. The last 12 quarters are left out of the fit.

# %%
calibrated = lz.CalibratedClassifier(svm, random_state=0).fit(X[:-12], y[:-12])
lz.plots.probability_intervals(calibrated, X[-12:])

# %% [markdown]
# ## The published tables
#
# Gebel and Weihs (2008) compared four calibrators on two learners, two code matrices and three data sets.
# They report Cr, the accuracy, and Cal, a measure of calibration; higher is better for both. We add log
# loss, for which lower is better. `benchmarks/calibration_paper.py` made our figures, with the predictions of
# ten folds pooled. "dirichlet" is the paper's recipe, and "dirichlet_mode" is the Bayesian model's mode,
# for which the paper has no figure.

# %%
keys = ["learner", "code", "method", "data"]
ours = pd.read_csv("results/calibration.csv").set_index(keys)
published = pd.read_csv("results/calibration_published.csv").set_index(keys)
both = pd.DataFrame(
    {
        "Cr": ours["correctness"],
        "paper's Cr": published["correctness"].reindex(ours.index),
        "Cal": ours["cal"],
        "paper's Cal": published["cal"].reindex(ours.index),
        "log loss": ours["log_loss"],
    }
)


def table(learner):
    rows = both.xs(learner)
    parts = {data: rows.xs(data, level="data") for data in ("iris", "b3", "balance_scale")}
    return pd.concat(parts, axis=1).round(3)


pd.set_option("display.max_columns", None)
table("svm")

# %% [markdown]
# Our least-squares SVM is more accurate than the paper's, most of all on iris and B3. The paper does not give
# its grid of settings, so we cannot say why. Both agree that uncalibrated margins have much the worst Cal.

# %%
table("network")

# %% [markdown]
# The paper's favourite, the one-vs-rest network with Dirichlet calibration, is reproduced within 0.015 on
# iris and balance-scale. On B3 our accuracy is four points lower, which is six quarters of 157. The paper's
# uncalibrated all-pairs network collapses to near chance, and ours does not. Its tasks' outputs may have been
# coupled differently.

# %%
table("direct")

# %% [markdown]
# LDA, QDA and naive Bayes have no settings, and on iris and balance-scale their Cal is within 0.005 of the
# paper's. Trees and logistic regressions depend on details that the paper does not give.
#
# ## Cal is not a proper score
#
# Look at the paper's recipe on B3, with a one-vs-rest network. It has a higher Cal than no calibration, and a
# much worse log loss. Cal takes a square root within each row, so it rewards pushing probabilities to 0 and
# 1, and the recipe tunes itself to Cal. Judge probabilities by log loss or the Brier score, which only honest
# forecasts can optimise.
#
# ## To try
#
# 1. Neighbouring quarters resemble each other, so shuffled folds flatter every method here. Pass
#    `groups=np.arange(len(y)) // 12` to `held_out`, and see how much.
# 2. Calibrate scikit-learn's `GaussianNB`, which errs the other way.
