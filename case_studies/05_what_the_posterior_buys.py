# %% [markdown]
# # What the posterior buys
#
# A point estimate is quicker, and often as accurate. So when is a posterior worth having, and how do we know
# that the sampler has found it?

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
REPEATS = 2 if REDUCED else 24
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
rng = np.random.default_rng(0)

# %% [markdown]
# ## Small classes
#
# We train on a few wines from each of three growers, with 13 measurements each, and test on the rest.
# Maximum likelihood needs 14 wines a class before it can fit a covariance at all.

# %%
X, y = lz.datasets.load("wine")
models = {
    "maximum likelihood (QDA)": lz.GaussianClassifier("full", inference="em", prior="flat"),
    "posterior mode": lz.GaussianClassifier(inference="em", random_state=0),
    "posterior": lz.GaussianClassifier(random_state=0),
}
records = []
for size in (3, 5, 8, 12, 16, 22, 30):
    for repeat in range(REPEATS // 4 + 1):
        train = y.groupby(y).sample(size, random_state=repeat).index
        for name, model in models.items():
            if model.prior != "flat" or size > X.shape[1]:
                probability = model.fit(X.loc[train], y[train]).predict_proba(X.drop(train))
                records.append((name, size, lz.metrics.log_loss(y.drop(train), probability)))
losses = pd.DataFrame(records, columns=["model", "size", "loss"]).pivot_table("loss", "size", "model")

ax = losses[list(models)].plot(logy=True, marker="o", color=[ORANGE, GREEN, BLUE], figsize=(6.5, 3.8))
ax.axhline(np.log(3), color="grey", linestyle=":", label="guessing")
ax.set(xlabel="Training wines in each class", ylabel="Test log loss")
ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# With barely enough wines, maximum likelihood is worse than guessing.
# The prior does most of the repair, since it lets each class borrow its spread from the others. Averaging
# over the posterior does the rest, and matters most where the rows are fewest.
#
# ## Do the intervals cover?
#
# In a simulation we know each row's true class probability, so we can count how often an interval holds it.
# We try Gaussian classes, for which the model is right, and classes with two humps, for which it is wrong.


# %%
def population(hump_gap):
    """A function that gives rows, labels and true probabilities, for three classes in four dimensions."""
    centres = 0.8 * rng.normal(size=(3, 1, 4)) + hump_gap * rng.normal(size=(3, 1, 4)) * [[-0.25], [0.25]]

    def sample(n):
        labels = rng.integers(3, size=n)
        x = centres[labels, rng.integers(2, size=n)] + rng.normal(size=(n, 4))
        log_density = special.logsumexp(-((x[:, None, None] - centres) ** 2).sum(axis=3) / 2, axis=2)
        return x, labels, special.softmax(log_density, axis=1)

    return sample


def coverage(model, hump_gap, n_rows, levels):
    sample = population(hump_gap)
    (x, labels, _), (new, _, truth) = sample(n_rows), sample(200)
    rank = (model.fit(x, labels).predict_draws(new).to_numpy() < truth).mean(axis=(0, 1))
    return [(np.abs(rank - 0.5) < level / 2).mean() for level in levels]


levels = np.linspace(0.1, 0.95, 18)
cases = {
    "right model, 60 rows": (0, 60, BLUE, "--"),
    "right model, 600 rows": (0, 600, BLUE, "-"),
    "wrong model, 60 rows": (4, 60, ORANGE, "--"),
    "wrong model, 600 rows": (4, 600, ORANGE, "-"),
}
figure, ax = plt.subplots(figsize=(5, 4.6), layout="constrained")
for name, (gap, n_rows, colour, line) in cases.items():
    rates = [coverage(models["posterior"], gap, n_rows, levels) for _ in range(REPEATS)]
    ax.plot(levels, np.mean(rates, axis=0), line, color=colour, label=name)
ax.axline((0, 0), slope=1, color="grey", linestyle=":")
ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Stated probability", ylabel="Share of intervals that cover")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# With the right model the intervals keep their word, or a little more. With the wrong one they fall short,
# and more data make it worse: they close in on the wrong answer. An interval measures doubt about the
# parameters, and never about the model. That is the job of predictive checks and held-out rows.
#
# ## Label switching, on purpose
#
# A mixture is the same model whichever component we call the first. Chains therefore number the components
# as they please.

# %%
X, y = lz.datasets.make_local_processes(300, n_classes=2, n_features=2, random_state=0)
mixture = lz.HierarchicalMixtureClassifier(2, chains=6, random_state=3).fit(X, y)

figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
versions = {"As sampled: raw_idata_": mixture.raw_idata_, "Aligned: idata_": mixture.idata_}
for ax, (title, idata) in zip(axes, versions.items(), strict=True):
    ax.plot(idata["posterior"]["mean"].isel(group=0, category=0, feature=0).T, linewidth=0.6)
    ax.set(title=title, xlabel="Draw")
axes[0].set_ylabel("A mean of group 0, by chain")
plt.show()
print(mixture.diagnose())

# %% [markdown]
# The left panel looks like a failure, and its average is a place where no rows are. Yet every chain makes the
# same predictions. So `diagnose()` judges class probabilities, which ignore the numbering, and `idata_`
# renumbers the draws for you. A rare spike that survives this is a draw caught between two numberings.
#
# ## Is the sampler right?
#
# R-hat shows that chains agree, and they could agree on a wrong answer. Simulation-based calibration tests
# the answer. Draw true parameters, simulate rows from them, and fit. If the sampler is right, the truth is
# just another posterior draw, so its rank among the draws is uniform.
#
# Our priors are scaled to the data, so `sampler_calibration.py` draws the truth from the posterior given a
# first table, and then fits the old and new rows together. As a control it also runs one sampler that is
# wrong on purpose: it counts the new rows twice.

# %%
ranks = pd.read_csv("results/sampler_calibration.csv").drop(columns="replicate")
grid = np.arange(1, 100)
figure, axes = plt.subplots(2, 3, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
for ax, (model, own) in zip(axes.flat, ranks.groupby("model", sort=False), strict=True):
    # A uniform sample stays inside the Kolmogorov band 99 times in 100.
    ax.axhspan(*np.array([-1, 1]) * stats.kstwo.ppf(0.99, len(own)), color="0.92")
    for (quantity, rank), colour in zip(
        own.drop(columns="model").items(), (BLUE, ORANGE, GREEN), strict=True
    ):
        ax.plot(
            grid, (rank.to_numpy()[:, None] < grid).mean(axis=0) - grid / 100, color=colour, label=quantity
        )
    ax.set_title(model, fontsize=10)
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
figure.supxlabel("Rank of the truth among 99 draws", fontsize=10)
figure.supylabel("Share of lower ranks, less the uniform share", fontsize=10)
plt.show()

# %% [markdown]
# The five samplers stay within the grey band, where uniform ranks would, and the control leaves it at once.
# It shows most in the fit to the new rows, so the choice of quantity matters. That curve leans a little high
# for some of the honest samplers too. The second fit scales its prior to all the rows, which could cause such
# a lean.
#
# ## To try
#
# 1. Repeat the two-hump coverage with `MixtureDiscriminantClassifier(2)`.
# 2. Add one wine with a new label to the training rows. How wide are that class's intervals?
