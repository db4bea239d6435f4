# %% [markdown]
# # What the posterior buys
#
# A point estimate is quicker, and often as accurate. So when is a posterior worth having, when do its
# intervals mislead, and how do we know that the sampler has found it?

# %%
import os
import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
SHORT = {"draws": 20, "tune": 20, "thin": 1} if REDUCED else {}
REPEATS = 2 if REDUCED else 24
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
rng = np.random.default_rng(0)

# %% [markdown]
# ## Small classes
#
# We train on a few wines from each of three growers, with 13 measurements each, and test on the rest.
# Maximum likelihood needs 14 wines a class before it can fit a covariance at all. Throughout this study,
# `kinds=None` takes every number as it is, so that no model gains from transforming a skewed column.

# %%
X, y = lz.datasets.load("wine")
models = {
    "maximum likelihood (QDA)": lz.GaussianClassifier("full", inference="em", prior="flat"),
    "posterior mode": lz.GaussianClassifier(kinds=None, inference="em", random_state=0),
    "posterior": lz.GaussianClassifier(kinds=None, random_state=0),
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
# over the posterior does the rest, and matters most where the rows are fewest. In the graph, the borrowing is
# the arrow from `shared_precision`, and `pooling` is its strength.

# %%
pm.model_to_graphviz(models["posterior"].to_pymc(X, y, latents=True))

# %% [markdown]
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
# parameters, and never about the model.
#
# ## Catching a wrong model
#
# With real rows we have no truth to count against. So take one table, with one feature, where one class has
# two humps. Nothing in the sampler's diagnosis warns us, since it did find this model's posterior.

# %%
humps, spread = [stats.norm(-2, 0.7), stats.norm(1, 0.7)], stats.norm(0, 1.8)
y = pd.Series(np.repeat(["two humps", "one hump"], 400))
X = pd.DataFrame({"x": np.r_[humps[0].rvs(200, rng), humps[1].rvs(200, rng), spread.rvs(400, rng)]})

gaussian = lz.GaussianClassifier(kinds=None, random_state=0).fit(X, y)
print(gaussian.diagnose())
lz.plots.posterior_predictive(gaussian, X, y)

# %% [markdown]
# The posterior check shows the fault, but with many features the eye may miss it. `check_fit` asks what
# matters to a classifier: would a smooth correction to its log odds predict held-out rows better?

# %%
print(lz.check_fit(gaussian, X, y).verdict)

# %% [markdown]
# We could now look for a better model. Or we can keep the correction, a Gaussian process whose size is
# learnt. `AutoClassifier` adds it to any model, and the doubt about it widens the intervals.

# %%
corrected = lz.AutoClassifier([gaussian], kinds=None, random_state=0).fit(X, y)
grid = pd.DataFrame({"x": np.linspace(-4, 4, 200)})
density = np.mean([hump.pdf(grid["x"]) for hump in humps], axis=0)
truth = density / (density + spread.pdf(grid["x"]))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, {"Gaussian": gaussian, "Corrected": corrected}.items(), strict=True):
    draws = model.predict_draws(grid).sel(label="two humps")
    lower, upper = draws.quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
    ax.fill_between(grid["x"], lower, upper, color=BLUE, alpha=0.35, label="90% interval")
    ax.plot(grid["x"], truth, color="black", label="truth")
    ax.set(title=f"{name}: covers {np.mean((lower < truth) & (truth < upper)):.0%} of the curve", xlabel="x")
axes[0].set_ylabel("Probability of two humps")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
plt.show()

# %% [markdown]
# The corrected band is wider, and follows the truth. It is still no guarantee: a smooth correction can miss a
# sharp or a rare pattern. The manual's benchmarks give its coverage on nine populations.
#
# ## Label switching, on purpose
#
# A mixture is the same model whichever component we call the first. Chains therefore number the components
# as they please.

# %%
X, y = lz.datasets.make_local_processes(300, n_classes=2, n_features=2, random_state=0)
mixture = lz.HierarchicalMixtureClassifier(2, kinds=None, chains=6, random_state=3).fit(X, y)

one_mean = {"var_names": ["mean"], "coords": {"category": mixture.classes_[:1], "feature": X.columns[:1]}}
for idata in (mixture.raw_idata_, mixture.idata_):
    az.plot_trace(idata, **one_mean, figure_kwargs={"figsize": (9, 2.6)}).show()
print(mixture.diagnose())

# %% [markdown]
# The first picture looks like a failure, and its average is a place where no rows are. Yet all chains make
# the same predictions. So `diagnose()` judges class probabilities, which ignore the numbering, and `idata_`
# renumbers the draws for you.
#
# ## Real modes, and what the verdict means
#
# No renumbering helps if there are many different ways to cover the table with Gaussians. Each chain then
# stays in the one that it found first. We force four long chains on the glass study's model, and compare two
# seeds.

# %%
X, y = lz.datasets.load("glass2")
settings = {"four long chains": SHORT | {"thin": 2}, "the default": SHORT}

figure, axes = plt.subplots(1, 2, figsize=(8, 4.2), sharey=True, layout="constrained")
for ax, (name, setting) in zip(axes, settings.items(), strict=True):
    with warnings.catch_warnings(action="ignore"):  # the title gives the verdict
        fits = [lz.LatentClassifier(2, 8, kinds=None, random_state=s, **setting).fit(X, y) for s in (0, 1)]
    ax.plot(*(fit.predict_proba(X)[:, 0] for fit in fits), ".", color=BLUE, markersize=4)
    ax.set(title=f"{name}: {fits[0].diagnose().outcome}", xlabel="Probability with seed 0", aspect=1)
axes[0].set_ylabel("Probability with seed 1")
plt.show()
print(fits[0].diagnose())

# %% [markdown]
# Four chains find four modes, and another seed finds four others. The default fit sees this in a trial, and
# averages many short runs instead. So `diagnose()` has three outcomes:
#
# | Outcome | Another seed gives | The draws are |
# |---|---|---|
# | converged | The same answer | The posterior's, as far as R-hat can tell |
# | repeatable | The same answer | An average that counts each mode by how often it is found |
# | neither | Perhaps another answer | Not to be reported; the warning names a setting to try |
#
# None of them says that the model is right. That is the question for `check_fit`.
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
