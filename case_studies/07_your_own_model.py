# %% [markdown]
# # Your own model
#
# Each classifier is a PyMC model, and you may replace any of its priors. Here we know something that the
# zoo's model does not. We write it down as a prior, and then as a new graph, and ask whether it helped.
#
# The four kinds of crab are not just four labels. They are two colours crossed with two sexes. Suppose that
# we have caught 20 of three kinds, and only one orange female. Can we recognise the next one?

# %%
import os

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import latentzoo as lz
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.protocol import Scores, Variable

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
SHORT = {"chains": 2, "draws": 50, "tune": 100} if REDUCED else {}
CATCHES = 1 if REDUCED else 6
RARE = "orange_female"

# A crab is its length, and the ratios of the other measurements to that, all in logarithms.
measured, kinds = lz.datasets.load("crabs")
length = measured.pop("carapace_length")
crabs = np.log(measured.div(length, axis=0).assign(length=length))


def catch(seed):
    """Training rows and their kinds, and then the other crabs and theirs."""
    common = kinds[kinds != RARE].groupby(kinds).sample(20, random_state=seed).index
    train = common.union(kinds[kinds == RARE].sample(1, random_state=seed).index)
    return crabs.loc[train], kinds[train], crabs.drop(train), kinds.drop(train)


X, y, X_test, y_test = catch(0)

# %% [markdown]
# ## The stock model
#
# We use LDA: a mean for each kind, and one covariance. The kinds are equally common in the wild, which
# `class_prior` says. We have chosen the columns' scale ourselves, and `kinds=None` keeps it.

# %%
settings = {"covariance_type": "tied", "kinds": None, "class_prior": "uniform", "random_state": 0}
stock = lz.GaussianClassifier(**settings).fit(X, y)
lz.plots.confusion_matrix(y_test, stock.predict_proba(X_test))

# %% [markdown]
# It takes one orange female in ten for a male. All that it knows of them is one crab, quirks included.
#
# ## A prior for the means
#
# We expect an orange female to differ from an orange male much as a blue female differs from a blue male. So
# each mean is an overall value, plus a colour, plus a sex, plus a small interaction. The interaction's scale
# is unknown, so that the data may overrule us.
#
# A prior is a function of the variable's name and dims. It works in the table's own units, and may add
# variables above the one that it makes. In logarithms 0.05 is about 5%, and lengths vary far more than
# ratios.

# %%
orange = np.where(np.char.startswith(stock.classes_.astype(str), "orange"), 1, -1)[:, None]
female = np.where(np.char.endswith(stock.classes_.astype(str), "female"), 1, -1)[:, None]
usual = np.where(crabs.columns == "length", 0.2, 0.05)


def additive(name, dims):
    overall = pm.Normal("overall", [-0.7, -0.9, 0.1, -0.8, 3.4], 3 * usual, dims="feature")
    colour = pm.Normal("colour", 0, usual, dims="feature")
    sex = pm.Normal("sex", 0, usual, dims="feature")
    smallness = pm.HalfNormal("smallness", 0.1)
    interaction = smallness * usual * pm.Normal("interaction", dims="feature")
    mean = overall + orange * colour + female * sex + orange * female * interaction
    return pm.Deterministic(name, mean, dims=dims)


ours = lz.GaussianClassifier(**settings, inference="nuts", priors={"mean": additive}, **SHORT)
pm.model_to_graphviz(ours.to_pymc(X, y, latents=True))

# %% [markdown]
# `centre` and `shrinkage` belonged to the stock prior of the means, and now lead nowhere. A prior in real
# units is easy to get wrong, so we look at the tables that it makes.

# %%
lz.plots.prior_predictive(ours, X, y, list(X))

# %% [markdown]
# ## Sampling
#
# The Gibbs sampler knows only the stock priors, so NUTS fits this one. Everything else works as before.

# %%
print(ours.fit(X, y).diagnose())
az.plot_trace(
    ours.idata_,
    var_names=["colour", "sex", "smallness"],
    coords={"feature": ["rear_width"]},
    figure_kwargs={"figsize": (11, 2.6)},
).show()
az.summary(ours.idata_, var_names=["sex", "smallness"], round_to=3)

# %%
lz.plots.posterior_predictive(ours, X, y)

# %%
lz.plots.confusion_matrix(y_test, ours.predict_proba(X_test))

# %% [markdown]
# ## A new graph
#
# A prior cannot change the likelihood. For that we write a graph, and give it a predictor. Here is the same
# idea as a regression: one linear score for the colour, one for the sex, and no model of the measurements.
#
# The graph works in the table's units. The predictor gets standardised rows, and draws to match: `power=-1`
# says that a slope is per unit of its feature. It returns probabilities as (draw, class, row).

# %%
signs = np.hstack([orange, female]) / 2  # (kind, trait)
caught = np.log(y.value_counts().sort_index().to_numpy())


class TwoTraits:
    def __init__(self):
        self.variables = {"slope": Variable(("trait", "feature"), power=-1), "shift": Variable(("trait",))}

    def coords(self, classes, features):
        return {"trait": ["orange", "female"], "feature": features}

    def graph(self, table):
        slope = pm.Normal("slope", 0, 3 / table.scale, dims=("trait", "feature"))
        shift = pm.Normal("shift", 0, 3, dims="trait")
        score = (table.x - table.location) @ slope.T + shift
        # The offset stands for the uneven catch. The predictor leaves it out, to speak for the wild.
        pm.Categorical("y", logit_p=score @ signs.T + caught, observed=table.y, dims="obs")

    def predictor(self, draws):
        def predict(rows):
            score = draws["slope"] @ rows.x.T + draws["shift"][..., None]
            return Scores(softmax(signs @ score, axis=1))

        return predict


class TwoTraitsClassifier(ModelClassifier):
    def _build_model(self, data, rng):
        return TwoTraits()


# %% [markdown]
# That is enough for fitting, diagnostics, intervals and comparisons.

# %%
traits = TwoTraitsClassifier(random_state=0, **SHORT).fit(X, y)
print(traits.diagnose())
traits.predict_table(X_test[y_test == RARE].head())[["label", "probability", "lower", "upper"]].round(2)

# %% [markdown]
# ## Did it help?
#
# One catch cannot tell, because everything hangs on which orange female we happened to get. So we repeat the
# catch, refit, and score the crabs that were left. Plain LDA from scikit-learn is the baseline.

# %%
plain = LinearDiscriminantAnalysis(priors=np.full(4, 0.25))
records = []
for seed in range(CATCHES):
    X, y, X_test, y_test = catch(seed)
    for name, model in {"plain LDA": plain, "stock": stock, "additive": ours, "two traits": traits}.items():
        fitted = model if seed == 0 and model is not plain else clone(model).fit(X, y)
        found = (fitted.predict(X_test[y_test == RARE]) == RARE).mean()
        records.append((seed, name, lz.metrics.log_loss(y_test, fitted.predict_proba(X_test)), found))

scores = pd.DataFrame(records, columns=["catch", "model", "log loss", "orange females found"])
scores = scores.pivot(index="catch", columns="model")
scores.round(2)

# %%
losses = scores["log loss"]
losses.drop(columns="additive").sub(losses["additive"], axis=0).agg(["mean", "sem"]).round(3)

# %% [markdown]
# The additive prior has the lowest log loss in every catch. But the gain is modest: it finds about two more
# orange females in 49. The stock model was already better than plain LDA, on average. The regression finds
# nearly all of them, yet its log loss is little better than the stock model's.
#
# The catches share their crabs, so the standard errors are too small for crabs at large. And we chose this
# prior for a table that we knew. It would count for more if it had been written before the data.
#
# ## What you may change
#
# - Any prior, and any level above the parameters. `compare`, the pool and `report` keep your functions.
# - The likelihood, with a predictor of your own. The manual's page on the architecture says how to add EM,
#   missing values and saving.
# - To change only a prior's numbers, pass `prior=lz.MixturePrior(...)`. That keeps the fast engines.
# - To use another sampler, take `to_pymc(X, y)` away, and bring the draws back with `fit_from_draws`.
#
# ## To try
#
# 1. Catch 20 orange females too, and pass both models to `lz.compare`. Is anything left of the gain?
# 2. Write a prior that is wrong: let the orange females' mean equal the blue males'. Which check notices?
