# %% [markdown]
# # Glass: when a class is not one lump
#
# A splinter of window glass is found on a coat. Was the glass made by the float process? We have the
# refractive index and the chemistry of 163 fragments.

# %%
import os

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from sklearn.ensemble import RandomForestClassifier

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
SHORT = {"chains": 2, "draws": 30, "tune": 20, "thin": 1} if REDUCED else {}
FOLDS = 2 if REDUCED else 5
COLUMNS = ["accuracy", "log_loss", "log_loss_se", "converged"]

X, y = lz.datasets.load("glass2")
print(lz.datasets.describe("glass2"))

# %% [markdown]
# ## The linear model
#
# It served well for the crabs. Langseth and Nielsen (2005) report an accuracy of only 66.9% here. A coin
# has a log loss of 0.693. With `kinds=None` we take every number as it is, where the default would transform
# the skewed columns.

# %%
linear = lz.LatentClassifier(kinds=None, random_state=0, **SHORT).fit(X, y)
lz.compare({"linear": linear}, X, y, cv=FOLDS)[COLUMNS].round(3)

# %% [markdown]
# A generative model can show us why it fails. We simulate tables from the fit, and lay the real one over
# them.

# %%
lz.plots.posterior_predictive(linear, X, y)

# %% [markdown]
# The real histograms have spikes and second humps that no simulated table has. However many factors it is
# given, the linear model makes each class one Gaussian. But window glass is made to a few recipes:

# %%
lz.plots.components(linear, X, y, ["silicon", "potassium"])

# %% [markdown]
# ## A mixture of factor analysers
#
# The non-linear model adds a hidden component `m`, a recipe if you like, with its own loadings and offset.
# Each class has its own weights over the components. Here it is in PyMC, for standardised features, with
# three components and two factors.

# %%
x, kind = ((X - X.mean()) / X.std(ddof=0)).to_numpy(), pd.Categorical(y)
sizes = {"component": range(3), "factor": range(2)}

with pm.Model(coords={"category": kind.categories, "feature": X.columns, "obs": X.index} | sizes) as textbook:
    class_prob = pm.Dirichlet("class_prob", np.full(2, 2.0), dims="category")
    weights = pm.Dirichlet("weights", np.full((2, 3), 2 / 3), dims=("category", "component"))
    factor_mean = pm.Normal("factor_mean", 0, 1.5, dims=("category", "factor"))
    factor_variance = pm.InverseGamma("factor_variance", 3, 3, dims=("category", "factor"))
    loadings = pm.Normal("loadings", 0, 0.5, dims=("component", "feature", "factor"))
    offset = pm.Normal("offset", 0, 1, dims=("component", "feature"))
    noise_variance = pm.InverseGamma("noise_variance", 1.5, 0.1, dims="feature")

    label = pm.Categorical("y", class_prob, observed=kind.codes, dims="obs")
    m = pm.Categorical("m", weights[label], dims="obs")
    z = pm.Normal("z", factor_mean[label], pm.math.sqrt(factor_variance[label]), dims=("obs", "factor"))
    centre = (loadings[m] * z[:, None]).sum(axis=-1) + offset[m]
    pm.Normal("x", centre, pm.math.sqrt(noise_variance), observed=x, dims=("obs", "feature"))

pm.model_to_graphviz(textbook)

# %% [markdown]
# `LatentClassifier` is this model, with each feature's noise prior scaled to the data. Before we fit it, we
# check that its prior can make a table like ours.

# %%
unfitted = lz.LatentClassifier(2, 3, kinds=None)
lz.plots.prior_predictive(unfitted, X, y, ["silicon", "potassium", "magnesium"])

# %% [markdown]
# It can, and much wider ones too. We do not know how many components or factors to use, so we let
# cross-validation choose both.

# %%
mixture = lz.LatentClassifier(2 if REDUCED else "auto", "auto", kinds=None, random_state=0, **SHORT).fit(X, y)
print(f"{mixture.n_components_} components and {mixture.n_factors_} factors")

figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
shades = plt.colormaps["viridis"].resampled(mixture.search_["n_components"].max() + 1)
for n_components, tried in mixture.search_.groupby("n_components"):
    ax.plot(tried["n_factors"], tried["log_loss"], "o-", color=shades(n_components - 1), label=n_components)
chosen = mixture.search_.query("chosen")
ax.plot(chosen["n_factors"], chosen["log_loss"], "o", color="black", markersize=14, fillstyle="none")
ax.set(xlabel="Factors", ylabel="Cross-validated log loss")
figure.legend(title="Components", loc="outside right upper", frameon=False)
plt.show()

# %% [markdown]
# The search adds factors while they help, and then tries another component. The ring marks its choice.
# Among sizes that classify about equally well, it takes the smallest that describes the features as well as
# any. Several come close, so this is only a rough count of the recipes.

# %%
lz.plots.components(mixture, X, y, ["silicon", "potassium"])

# %%
lz.plots.posterior_predictive(mixture, X, y, ["silicon", "potassium", "magnesium"])

# %% [markdown]
# ## Is it better?
#
# The search's score flatters the model, because we picked it for being low. `compare` repeats
# the whole search inside each fold, so its figures are honest. A random forest shows what a good classifier
# makes of the table without any model of it.

# %%
forest = RandomForestClassifier(300, random_state=0)
table = lz.compare({"linear": linear, "non-linear": mixture, "random forest": forest}, X, y, cv=FOLDS)
table[[*COLUMNS, "difference", "difference_se"]].round(3)

# %% [markdown]
# The mixture is far better than the linear model, and a little behind the forest. So the mixture is not
# chosen for its accuracy. Unlike the forest, it gives each probability an interval, it can be checked against
# the table as we did above, and it notices a fragment that follows no recipe:

# %%
fragments = pd.DataFrame([X.median()] * 2, ["a middling fragment", "with 3% more potassium"])
fragments.loc["with 3% more potassium", "potassium"] += 3
answer = mixture.predict_table(fragments)[["label", "probability", "lower", "upper", "novel"]]
answer.assign(forest_p_float=forest.fit(X, y).predict_proba(fragments)[:, 0]).round(2)

# %% [markdown]
# The odd fragment gets a confident label, but that means little once it is `novel`.
#
# Our linear model has priors and is chosen by log loss, and our folds are not the paper's, so its accuracy
# is not exactly the published one. With 163 rows, an accuracy has a standard error of about 3.5 points.
#
# The better predictions have a price. There are many ways to cover this table with a few Gaussians, and no
# chain moves between them. So the fit averages many short runs, and says so:

# %%
print(mixture.diagnose())
lz.plots.chains(mixture)

# %%
az.plot_trace(
    mixture.idata_,
    var_names=["class_prob", "noise_variance"],
    coords={"category": ["float"], "feature": ["silicon", "magnesium"]},
    figure_kwargs={"figsize": (11, 2.8)},
).show()

# %% [markdown]
# The class share is the same in every mode. A noise variance is not, so it jumps as one short run follows
# another.
#
# The average predicts well, as the held-out figures show, and another seed would repeat it. But it is not the
# exact posterior, and a report should say that.
#
# ## To try
#
# 1. Give each component its own noise with `noise="untied"`.
# 2. Barium and iron are exactly zero in most fragments. What happens if you leave them out?
