# %% [markdown]
# # Local classifiers: one population, several sources
#
# A table is often pooled from several sites, machines or seasons, and nobody recorded which. Every class
# then occurs at every source. Which classifier copes best? Schiffner and Weihs (2008) asked that in a large
# simulation, which we repeat.

# %%
from itertools import combinations

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy.cluster.hierarchy import dendrogram, linkage

import latentzoo as lz

X, y = lz.datasets.make_local_processes(
    900,
    n_processes=3,
    n_features=2,
    process_distance=7,
    class_distance=2.6,
    population_seed=2,
    random_state=0,
)

# %% [markdown]
# ## LDA, and why it fails
#
# LDA gives each class one Gaussian, so it spends its effort on the gaps between the sources. The sources
# also make the columns look skewed, and `kinds=None` stops them from being transformed.

# %%
lda = lz.GaussianClassifier("tied", kinds=None, random_state=0).fit(X, y)
lz.plots.decision_regions(lda, X, y)

# %% [markdown]
# ## A model of the sources
#
# The hierarchical mixture gives each row a hidden group `j`. Each group has its own mix of classes, and a
# Gaussian for each class, near the group's centre. `to_pymc` gives it as a PyMC model, to read or to draw.

# %%
mixture = lz.HierarchicalMixtureClassifier(3, kinds=None, random_state=0)
model = mixture.to_pymc(X, y, latents=True)
print(model.str_repr(include_params=False))
pm.model_to_graphviz(model)

# %% [markdown]
# Its prior allows tables of many shapes, and ours is among them.

# %%
lz.plots.prior_predictive(mixture, X, y)

# %% [markdown]
# Now we sample. The chains agree on how the rows divide among the groups, which hold a half, a third and a
# sixth. A lone spike is a draw that was caught between two numberings of the groups.

# %%
print(mixture.fit(X, y).diagnose())
az.plot_trace(mixture.idata_, var_names=["group_prob"], figure_kwargs={"figsize": (11, 2.6)}).show()

# %% [markdown]
# Tables from the posterior have the humps of the real one. The model first finds the sources, and then tells
# the classes apart within each.

# %%
lz.plots.posterior_predictive(mixture, X, y)

# %%
lz.plots.decision_regions(mixture, X, y)

# %%
lz.compare({"LDA": lda, "hierarchical mixture": mixture}, X, y)[["accuracy", "log_loss"]].round(3)

# %% [markdown]
# ## The subclasses that it finds
#
# So far we told the model that there are three sources. By default it chooses the number itself. `summary()`
# then describes each class's components, and says whether the chains agree on each figure.

# %%
found = lz.HierarchicalMixtureClassifier(kinds=None, random_state=0).fit(X, y)
subclasses = found.summary().query("kind in ['weight', 'mean']")
print(f"{found.n_components_} groups")
subclasses[["estimate", "lower", "upper", "chains_agree"]].round(2)

# %% [markdown]
# It finds the three sources, and so nine subclasses. A weight is a source's share of its class: the third
# source supplies two fifths of class 2, and about a tenth of the others.
#
# ## The study
#
# Ten properties of the population each take two levels. A fractional factorial design covers them in 128
# points, and each point gets ten populations, with 3,000 rows to train on and 1,000 to test. The methods are
# fitted by maximum likelihood, as in the paper, and the mixtures are told the number of sources, M.
#
# | Method | What it assumes |
# |---|---|
# | CC M, CC MK | The K classes share M, or M × K, Gaussian components |
# | MDA | Each class has M components, all with one covariance |
# | HM | Each of M groups has a Gaussian for each class, with the groups found by CC M |
# | HM unsupervised | The same, with the groups found without the labels |
# | LLDA | LDA is right near each query: 500 neighbours, and gamma 5 |
#
# **This is a reconstruction.** Most of the paper's numeric levels are in a thesis that we do not have. We
# chose ours so that the Bayes error and LDA's error come out near the published ones. Those two rows are
# therefore not evidence of anything, but the others are.

# %%
design = lz.datasets.local_processes_design(coded=True)
levels = lz.datasets.local_processes_design()
pd.DataFrame({name: levels[name].groupby(design[name]).first().astype(str) for name in design}).T

# %% [markdown]
# `simulation_study.py` makes the 1,280 runs, and we read its table of mistakes.

# %%
runs = pd.read_csv("results/simulation_study.csv").set_index(["point", "replicate"])
errors = runs / 1000
published = pd.DataFrame(
    {
        "published mean": [0.026, 0.148, 0.441, 0.054, 0.031, 0.042, 0.036],
        "published maximum": [0.193, 0.713, 0.821, 0.217, 0.207, 0.205, 0.202],
    },
    index=["Bayes", "LDA", "CC M", "CC MK", "LLDA", "MDA", "HM"],
)
ours = pd.DataFrame({"runs": errors.count(), "mean": errors.mean(), "maximum": errors.max()})
ours.join(published)[["runs", "mean", "published mean", "maximum", "published maximum"]].round(3)

# %% [markdown]
# As in the paper, every local method but CC M is far better than LDA, and LLDA is the best. The means of
# LLDA, MDA and HM are within 0.002 of the published ones. There are three differences.
#
# - CC M is much worse here. Our sources lie far apart, so each of its M components takes one source, and none
#   is left to tell the classes apart.
# - CC MK is better here, probably because we start it with components of its own for each class. Two of its
#   fits were singular, and are left out.
# - The worst runs of MDA and HM are worse. They have only two restarts, which may be the cause.
#
# ## What makes a problem hard?
#
# We regress each method's log odds of a hit on the factors and their pairwise interactions. Half a row is
# added to both counts, because some runs have no mistakes. A positive effect means that the factor's second
# level makes classification easier.

# %%
terms = design.assign(**{f"{a} × {b}": design[a] * design[b] for a, b in combinations(design, 2)})
log_odds = np.log((1000 - runs + 0.5) / (runs + 0.5)).drop(columns="Bayes")

effects, r_squared = {}, {}
for method, values in log_odds.items():
    values = values.dropna()
    matrix = terms.assign(intercept=1).loc[values.index.get_level_values("point")].to_numpy(float)
    fit = np.linalg.lstsq(matrix, values)[0]
    effects[method], r_squared[method] = fit[:-1], 1 - np.var(values - matrix @ fit) / np.var(values)
effects = pd.DataFrame(effects, index=terms.columns)

main = effects.loc[design.columns]
figure, ax = plt.subplots(figsize=(8, 4.6), layout="constrained")
limit = np.abs(main).max(axis=None)
ax.imshow(main, cmap="RdBu", vmin=-1.6 * limit, vmax=1.6 * limit, aspect="auto")
for (row, column), value in np.ndenumerate(main):
    ax.text(column, row, f"{value:+.2f}", ha="center", va="center")
ax.set_xticks(range(main.shape[1]), [f"{m.replace(' u', '\nu')}\nR² {r:.2f}" for m, r in r_squared.items()])
ax.set_yticks(range(len(main)), main.index)
ax.set_title("Main effects on the log odds of a hit")
plt.show()

# %% [markdown]
# More variables help most, and more classes hurt most, as the paper found. It also ranked the class distance
# among the leaders, but our two levels of that are close. Only LDA suffers much from more sources. Dependence
# helps the methods that give each component its own covariance, and not MDA, which shares one.
#
# ## Which methods behave alike?
#
# Two methods are close if the same things help and hurt them. We cluster them on all their effects, by
# average linkage.

# %%
figure, ax = plt.subplots(figsize=(6.5, 3), layout="constrained")
tree = linkage(effects.T, "average")
dendrogram(tree, labels=effects.columns, orientation="right", link_color_func=lambda _: "#0072B2", ax=ax)
ax.set_xlabel("Distance between the estimated effects")
plt.show()

# %% [markdown]
# CC M stands alone, and HM, MDA and LLDA go together, both as published. The paper put CC MK with LDA. Ours
# joins the hierarchical mixture, as it should: once each component serves one class, they are the same model.
#
# ## To try
#
# 1. The methods were told M. Pick a design point, and see what `n_components="auto"` costs them.
# 2. Cut the training rows to 150. Which fits turn singular under `prior="flat"`, and what does the default
#    prior do?
