# %% [markdown]
# # Glass: when a class is not one lump
#
# A splinter of window glass is found on a coat. Was the glass made by the float process? We have the
# refractive index and the chemistry of 163 fragments.

# %%
import os

import matplotlib.pyplot as plt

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
# has a log loss of 0.693.

# %%
linear = lz.LatentClassifier(random_state=0, **SHORT).fit(X, y)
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
# Each class has its own weights over the components. We do not know how many components or factors to use,
# so we let cross-validation choose both.

# %%
mixture = lz.LatentClassifier(2 if REDUCED else "auto", "auto", random_state=0, **SHORT).fit(X, y)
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
# Several sizes score nearly the same, and the search stops at eight components, so the choice is not a
# discovery about how many recipes there are.

# %%
lz.plots.components(mixture, X, y, ["silicon", "potassium"])

# %%
lz.plots.posterior_predictive(mixture, X, y, ["silicon", "potassium", "magnesium"])

# %% [markdown]
# ## Is it better?
#
# The lowest point of the search flatters the model, because we picked it for being lowest. `compare` repeats
# the whole search inside each fold, so its figures are honest.

# %%
table = lz.compare({"linear": linear, "non-linear": mixture}, X, y, cv=FOLDS)
table[[*COLUMNS, "difference", "difference_se"]].round(3)

# %% [markdown]
# Our linear model has priors and is chosen by log loss, and our folds are not the paper's, so its accuracy
# is not exactly the published one. With 163 rows, an accuracy has a standard error of about 3.5 points.
#
# The better predictions have a price. There are many ways to cover this table with a few Gaussians, and no
# chain moves between them. So the fit averages many short runs, and says so:

# %%
print(mixture.diagnose())
lz.plots.chains(mixture)

# %% [markdown]
# The average predicts well, as the held-out figures show, and another seed would repeat it. But it is not the
# exact posterior, and a report should say that.
#
# ## To try
#
# 1. Give each component its own noise with `noise="untied"`.
# 2. Barium and iron are exactly zero in most fragments. What happens if you leave them out?
