# %% [markdown]
# # Your own model
#
# Each classifier is a PyMC model, and you may take it away and change it. Here we know something that the
# zoo's model does not, add it as a level, and bring the draws back to the common interface.
#
# The four kinds of crab are not just four labels. They are two colours crossed with two sexes. Suppose that
# we have caught plenty of three kinds, and only one orange female. Can we recognise the next one?

# %%
import os

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"

crabs, kinds = lz.datasets.load("crabs")
crabs = np.log(crabs)  # shape is a matter of ratios
RARE = "orange_female"
common = kinds[kinds != RARE].groupby(kinds).sample(20, random_state=0).index
train = common.union(crabs[kinds == RARE].sample(1, random_state=0).index)
X, y, X_test, y_test = crabs.loc[train], kinds[train], crabs.drop(train), kinds.drop(train)

# %% [markdown]
# ## The stock model
#
# We use LDA: a mean for each kind, and one covariance. The kinds are equally common in the wild, which
# `class_prior` says.

# %%
settings = {"covariance_type": "tied", "class_prior": "uniform", "random_state": 0}
stock = lz.GaussianClassifier(**settings).fit(X, y)
lz.plots.confusion_matrix(y_test, stock.predict_proba(X_test))

# %% [markdown]
# All that it knows of orange females is one crab, quirks included. Let us look inside.

# %%
model = stock.to_pymc(X, y)
pd.Series({variable.name: model.named_vars_to_dims.get(variable.name, ()) for variable in model.basic_RVs})

# %% [markdown]
# ## Adding a level
#
# We expect an orange female to differ from an orange male much as a blue female differs from a blue male.
# In other words the interaction of colour and sex, the contrast below, should be small. We give it a prior
# with an unknown scale, so that the data may overrule us. It is measured in units of the spread within a
# kind, for which the model has `precision`.
#
# A `Potential` multiplies the existing prior of the means by the new term.

# %%
sign = np.array([1 if kind in ("blue_female", "orange_male") else -1 for kind in stock.classes_])

with model:
    interaction_sd = pm.LogNormal("interaction_sd", np.log(0.5), 0.4)
    contrast = sign @ model["mean"]
    distance = contrast @ model["precision"] @ contrast
    # The density of Normal(0, sd^2 covariance), over what the stock prior already has for this contrast.
    variance, stock_variance = interaction_sd**2, 4 / model["shrinkage"]
    pm.Potential(
        "additive_kinds",
        -(
            distance * (1 / variance - 1 / stock_variance)
            + X.shape[1] * pm.math.log(variance / stock_variance)
        )
        / 2,
    )
    length = {"draws": 50, "tune": 100} if REDUCED else {"draws": 500, "tune": 700}
    idata = pm.sample(**length, chains=4, target_accept=0.9, random_seed=0, quiet=True)

az.summary(idata, var_names=["interaction_sd", "shrinkage"])

# %% [markdown]
# ## Back to the common interface
#
# `fit_from_draws` takes the place of `fit`. It reads the parameters that it knows by name, and keeps any that
# we added in `idata_`. Everything then works as before: tables, intervals, diagnostics, plots and `save`.

# %%
ours = lz.GaussianClassifier(**settings).fit_from_draws(X, y, idata)
print(ours.diagnose())
lz.plots.confusion_matrix(y_test, ours.predict_proba(X_test))

# %%
scores = {}
for name, clf in {"stock": stock, "additive": ours}.items():
    table = clf.predict_table(X_test)
    scores[name] = {
        "accuracy": lz.metrics.correctness(y_test, table),
        "log loss": lz.metrics.log_loss(y_test, table),
        "orange females found": (table["label"][y_test == RARE] == RARE).mean(),
        "mean width of an interval": (table["upper"] - table["lower"]).mean(),
    }
pd.DataFrame(scores).T.round(3)

# %% [markdown]
# The other three kinds have taught the model most of what an orange female looks like. Fewer are missed, and
# the intervals are narrower. How much this gains depends on the one crab that we happened to catch: try
# another `random_state` for her.
#
# ## What you may change
#
# - Any prior, and any level above the parameters, so long as their names and shapes stay.
# - Not the likelihood. Prediction uses the stock one, so draws from another would be misread.
# - To change only a prior's numbers, no PyMC is needed: pass `prior=lz.MixturePrior(...)`.
#
# Functions that refit, such as `compare` and `report`, refuse such a fit. Score yours on rows that you
# have held out, as we did here. Or write your prior as a function in `priors=`, which they do keep.
