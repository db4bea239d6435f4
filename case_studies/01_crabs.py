# %% [markdown]
# # Crabs: when every measurement says the same thing
#
# Two hundred rock crabs were measured in five ways. They come in two colours and two sexes. Can the
# measurements tell the four kinds apart, and for which crabs should we not trust the answer?

# %%
import os

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
FOLDS = 2 if REDUCED else 10

X, y = lz.datasets.load("crabs")
print(lz.datasets.describe("crabs"))
X.corr().round(2)

# %% [markdown]
# ## Naive Bayes, and why it fails
#
# Naive Bayes takes the measurements to be independent within a class. Every correlation above is near 1,
# so it counts one fact, the crab's size, five times over. Each ellipse below holds 90% of a fitted class.

# %%
naive = lz.GaussianClassifier("diag", inference="em", prior="flat")
pair = [X.columns[0], X.columns[1]]
lz.plots.components(naive.fit(X, y), X, y, pair)

# %% [markdown]
# The classes are thin, tilted strips, and the model has drawn them as upright blobs. If we first turn the
# axes to the principal components, the same classifier does far better.

# %%
turned = make_pipeline(PCA(), naive)
table = lz.compare({"naive Bayes": naive, "PCA, then naive Bayes": turned}, X, y, cv=FOLDS)
table[["accuracy", "log_loss"]].assign(
    published_accuracy={"naive Bayes": 0.395, "PCA, then naive Bayes": 0.94}
)

# %% [markdown]
# The published accuracies are those of Langseth and Nielsen (2005). Ours come from other folds, and one
# crab is worth half a point.
#
# ## The latent classification model
#
# PCA chose its axes without seeing the labels, and has no notion of measurement error. The latent model
# makes the two steps into one: naive Bayes on hidden factors `z`, of which the measurements are noisy views.
# Here it is in PyMC, with four factors, for standardised measurements.

# %%
x, kind = ((X - X.mean()) / X.std(ddof=0)).to_numpy(), pd.Categorical(y)
coords = {"category": kind.categories, "feature": X.columns, "factor": range(4), "obs": X.index}

with pm.Model(coords=coords) as textbook:
    class_prob = pm.Dirichlet("class_prob", np.full(4, 2.0), dims="category")
    factor_mean = pm.Normal("factor_mean", 0, 1.5, dims=("category", "factor"))
    factor_variance = pm.InverseGamma("factor_variance", 3, 3, dims=("category", "factor"))
    loadings = pm.Normal("loadings", 0, 0.5, dims=("feature", "factor"))
    noise_variance = pm.InverseGamma("noise_variance", 1.5, 0.01, dims="feature")

    label = pm.Categorical("y", class_prob, observed=kind.codes, dims="obs")
    z = pm.Normal("z", factor_mean[label], pm.math.sqrt(factor_variance[label]), dims=("obs", "factor"))
    pm.Normal("x", z @ loadings.T, pm.math.sqrt(noise_variance), observed=x, dims=("obs", "feature"))

pm.model_to_graphviz(textbook)

# %% [markdown]
# ## What does the prior expect?
#
# Before it sees a crab, the model can already make tables. Each thin line is one of them, and the dark line
# is the real, standardised one.

# %%
prior = pm.sample_prior_predictive(100, model=textbook, random_seed=0)
az.plot_ppc_dist(
    prior,
    group="prior_predictive",
    var_names=["x"],
    cols=["feature"],
    col_wrap=5,
    num_samples=30,
    visuals={"observed_dist": {"color": "black"}},
    figure_kwargs={"figsize": (11, 2.6)},
).show()

# %% [markdown]
# Some of the prior's tables are narrower than ours, and many are wider. So it rules out nothing sensible.
#
# ## Sampling
#
# `LatentClassifier` is this model, except that it scales each feature's noise prior to the data.
# `to_pymc(X, y, latents=True)` returns it in the table's units. With a `z` for every crab it is slow to
# sample, so the default engine is a Gibbs sampler that integrates `z` out where that helps.

# %%
posterior = lz.LatentClassifier(n_factors=4, random_state=0).fit(X, y)
print(posterior.diagnose())
az.summary(posterior.idata_, var_names=["noise_variance"])

# %%
size = {"figsize": (11, 4.5), "layout": "constrained"}
az.plot_trace(posterior.idata_, var_names=["noise_variance"], col_wrap=3, figure_kwargs=size).show()

# %% [markdown]
# The four chains cover the same ground, and none lingers anywhere.
#
# ## Does it fit?
#
# We ask for tables again, this time from the posterior. `check_fit` then looks for any smooth pattern in the
# labels that the model has missed.

# %%
print(lz.check_fit(posterior, X, y).verdict)
lz.plots.posterior_predictive(posterior, X, y)

# %%
lz.plots.components(posterior, X, y, pair)

# %% [markdown]
# Now the ellipses follow the strips. `check_fit` still finds a small pattern that the model misses, so its
# intervals are somewhat too narrow. The loadings show what the factors are. Every one of them makes a
# crab larger, each in slightly different proportions, and those small differences of shape carry the class.
# The last factor's loadings are only loosely known. In the scores, one factor splits the two colours, and
# another the sexes, above all in the orange crabs.

# %%
lz.plots.loadings(posterior)

# %%
lz.plots.projection(posterior, X, y)

# %% [markdown]
# ## Is it better than LDA?
#
# A statistician would have tried linear discriminant analysis first, so we put scikit-learn's beside it. We
# also fit the latent model by EM, which finds the single most probable set of parameters.

# %%
mode = lz.LatentClassifier(n_factors=4, inference="em", random_state=0).fit(X, y)
models = {
    "latent, posterior": posterior,
    "latent, EM": mode,
    "plain LDA": LinearDiscriminantAnalysis(),
    "PCA, then naive Bayes": turned,
}
lz.compare(models, X, y, cv=FOLDS)[["accuracy", "log_loss", "difference", "difference_se"]].round(3)

# %% [markdown]
# It is a tie: the latent model predicts no better than LDA. One shared covariance describes these strips
# well. What the model adds is an account of that covariance, as a few factors of size and shape, and an error
# for each measurement. The errors are a few tenths of a millimetre:

# %%
error = np.sqrt(posterior.idata_["posterior"]["noise_variance"])
error.quantile([0.05, 0.5, 0.95], ("chain", "draw")).to_pandas().round(2)

# %% [markdown]
# The posterior also says how firm each probability is, which neither plain LDA nor EM can. These are the
# crabs that the model finds hardest.

# %%
rows = posterior.predict_table(X).nsmallest(15, "probability").iloc[::-1]
by_em = mode.predict_table(X).loc[rows.index]
by_em = [by_em.loc[row, f"p_{label}"] for row, label in rows["label"].items()]

figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
names = [f"crab {row}: {label}" for row, label in rows["label"].items()]
ax.hlines(names, rows["lower"], rows["upper"], color="#0072B2", label="90% interval")
ax.plot(rows["probability"], names, "o", color="#0072B2", label="posterior mean")
ax.plot(by_em, names, "x", color="#D55E00", label="EM")
ax.set(xlim=(0, 1), xlabel="Probability of the predicted class")
figure.legend(loc="outside upper center", ncols=3, frameon=False)
plt.show()

# %% [markdown]
# The two engines agree on the middle, but 200 crabs leave these probabilities uncertain by tens of points.
# The doubtful crabs are mostly small ones, whose sexes have not yet grown apart:

# %%
pd.DataFrame({"15 hardest": X.loc[rows.index].median(), "all crabs": X.median()})

# %% [markdown]
# ## To try
#
# 1. Leave `n_factors` at `"auto"`, and read `search_`. How many factors do the data ask for?
# 2. Differences in shape grow with size. Does taking logarithms of the measurements help?
