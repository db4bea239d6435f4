# %% [markdown]
# # From a field sheet to a report
#
# A sheet comes back from the shore. Claws were broken, so cells are empty. Most crabs were measured but never
# identified. And one animal may not be a rock crab at all. What can we say, and how do we hand it over?
#
# We make the sheet from the crabs data, so that we can check the answers afterwards.

# %%
import os
import tempfile
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
SHORT = {"chains": 2, "draws": 50, "tune": 30, "thin": 1} if REDUCED else {}
rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()

whole, truth = lz.datasets.load("crabs")
whole.index = truth.index = pd.Index([f"C{number:03}" for number in range(200)], name="tag")
sheet = whole.mask(rng.random(whole.shape) < 0.15).assign(kind=truth.mask(rng.random(200) < 0.6))
path = Path(folder.name) / "shore.csv"
path.write_text("North shore survey\n\n" + sheet.to_csv(sep=";", decimal=",", na_rep="?"))
print(*path.read_text().splitlines()[:7], sep="\n")

# %% [markdown]
# ## Reading it
#
# The title, the semicolons, the decimal commas and the question marks need no settings.

# %%
sheet = lz.read_table(path).set_index("tag")
X, y = sheet.drop(columns="kind"), sheet["kind"]
unknown = y.isna()
print(f"{X.isna().sum(axis=None)} empty cells, and {unknown.sum()} crabs without a label.")

# %% [markdown]
# ## The usual way, and why it fails
#
# Most tools want a full table, so we fill each gap with its column's mean and drop the unlabelled crabs.


# %%
def scores(model):
    probability = model.predict_proba(X[unknown])
    return lz.metrics.summary(truth[unknown], probability)


settings = {"n_factors": 4, "random_state": 0} | SHORT
filled = make_pipeline(SimpleImputer(), lz.LatentClassifier(**settings)).fit(X[~unknown], y[~unknown])
labelled_only = lz.LatentClassifier(**settings).fit(X[~unknown], y[~unknown])
clf = lz.LatentClassifier(**settings).fit(X, y)

models = {
    "gaps filled with means": filled,
    "gaps integrated out": labelled_only,
    "and unlabelled rows used": clf,
}
pd.DataFrame({name: scores(model) for name, model in models.items()}).T[["correctness", "log_loss"]].round(3)

# %% [markdown]
# An average width on a small crab is an absurd shape, and shape is what tells the kinds apart. A generative
# model needs no filling. It uses the measurements that are there, and becomes less sure where it has fewer.
# In PyMC's graph of it, the empty cells and the missing labels are just more unknowns:

# %%
with warnings.catch_warnings(action="ignore"):  # PyMC announces that it will impute
    model = clf.to_pymc(X, y, latents=True)
pm.model_to_graphviz(model)

# %% [markdown]
# The first case study checks this model's prior. With so much unknown, we look at the chains again, and at
# tables from the posterior.

# %%
print(clf.diagnose())
az.plot_trace(
    clf.idata_, var_names=["class_prob"], figure_kwargs={"figsize": (11, 2.6), "layout": "constrained"}
).show()
lz.plots.posterior_predictive(clf, X, y)

# %% [markdown]
# The model can also say what the gaps probably held:

# %%
guess, gaps = clf.impute(X, y), X.isna().to_numpy()
covered = ((guess.lower <= whole) & (whole <= guess.upper)).to_numpy()[gaps].mean()
error = (guess.mean - whole).abs().to_numpy()[gaps].mean()
print(f"The mean error is {error:.2f} mm, and the 90% intervals hold {covered:.0%} of the true values.")

# %%
lz.plots.probability_intervals(clf, X[unknown], max_rows=12)

# %% [markdown]
# ## What to measure next
#
# Suppose that some of the empty cells could still be measured, with more care. Which are worth the trouble?
# `next_measurement` gives each one's expected fall in log loss. Here is the crab with the most gaps.

# %%
incomplete = X[unknown & X.isna().any(axis=1)]
worth = clf.next_measurement(incomplete)
lz.plots.next_measurement(worth, incomplete.isna().sum(axis=1).idxmax())

# %% [markdown]
# We have the true values, so we can test the advice. There is time for ten measurements. We take the ten most
# valuable cells, and compare them with ten empty cells at random.


# %%
def loss_after(cells):
    measured = incomplete.copy()
    for tag, feature in cells:
        measured.loc[tag, feature] = whole.loc[tag, feature]
    return lz.metrics.log_loss(truth[measured.index], clf.predict_proba(measured), classes=clf.classes_)


empty = worth.mean.stack()[incomplete.isna().stack()]
by_chance = [loss_after(empty.sample(10, random_state=seed).index) for seed in range(20)]
print(f"Log loss of these {len(incomplete)} crabs: {loss_after([]):.3f}")
print(f"After ten cells at random, of {len(empty)}: {np.mean(by_chance):.3f}")
print(f"After the ten most valuable: {loss_after(empty.nlargest(10).index):.3f}")

# %% [markdown]
# The chosen cells gain about four times as much.
#
# ## An unfamiliar specimen
#
# The next day brings two ordinary crabs and a third that is much too wide for its length. None of its
# measurements is unusual alone.

# %%
new = whole.iloc[[30, 170, 130]].set_axis(["ordinary 1", "ordinary 2", "stranger"])
new.loc["stranger", "carapace_width"] *= 1.25
clf.predict_table(new)[["label", "probability", "lower", "upper", "typicality", "novel"]].round(3)

# %% [markdown]
# The stranger gets a confident label, because probabilities only compare the kinds that the model knows.
# `typicality` asks the other question: does any kind produce such a crab?
#
# Perhaps it is an ordinary crab, with one cell miswritten. To find which, blank each cell in turn, and see
# when the crab becomes typical again. `impute` then says what that cell should have held.


# %%
def typicality_without(rows):
    return pd.DataFrame({name: clf.typicality(rows.assign(**{name: np.nan})) for name in rows}, rows.index)


stranger = new.loc[["stranger"]]
suspect = typicality_without(stranger).loc["stranger"].idxmax()
expected = clf.impute(stranger.assign(**{suspect: np.nan}))
low, high = expected.lower[suspect].item(), expected.upper[suspect].item()
print(f"{suspect} is {stranger[suspect].item():.1f}, where {low:.1f} to {high:.1f} was expected.")
typicality_without(stranger).round(3)

# %% [markdown]
# One crab proves little, so we stretch one cell of every crab. We also try `explain`, which gives each cell's
# part in the predicted label.

# %%
wrong = pd.Series(rng.choice(whole.columns, len(whole)), whole.index)
spoilt = whole * (1 + 0.25 * pd.get_dummies(wrong)[whole.columns])
flagged = spoilt[clf.predict_table(spoilt)["novel"]]
clues = {
    "typicality without the cell": typicality_without(flagged),
    "explain": clf.explain(flagged).mean.abs(),
}
for name, clue in clues.items():
    found = (clue.idxmax(axis=1) == wrong[flagged.index]).sum()
    print(f"{name}: finds the wrong cell in {found} of {len(flagged)} flagged crabs")

# %% [markdown]
# `explain` answers another question. A wrong cell need not change the label, and a right one may decide it.
#
# ## Another beach
#
# The survey had about equal numbers of each kind. Suppose that on another beach the orange crabs are rare.
# The model can estimate the new shares from an unlabelled catch, and then use them.

# %%
is_blue = truth.str.startswith("blue")
catch = X[unknown & (is_blue | (rng.random(200) < 0.12))]
shares = clf.estimate_class_shares(catch)
shares.assign(true=truth[catch.index].value_counts(normalize=True)).round(2)

# %%
for name, prior in {"survey's shares": None, "estimated shares": shares["share"]}.items():
    probability = clf.predict_proba(catch, class_prior=prior)
    score = lz.metrics.log_loss(truth[catch.index], probability, classes=clf.classes_)
    print(f"Log loss with the {name}: {score:.3f}")

# %% [markdown]
# ## Unequal costs
#
# Females must go back into the sea. Say that taking a female for a male costs 10, any other mistake costs 1,
# and asking an expert costs 0.5. The best decision is then not always the likeliest kind.

# %%
female = pd.Series(clf.classes_).str.contains("female").to_numpy()
loss = pd.DataFrame(1 - np.eye(4) + 9 * np.outer(female, ~female), clf.classes_, clf.classes_)

rules = {
    "likeliest kind": clf.decide(X[unknown]),
    "least expected cost": clf.decide(X[unknown], loss=loss),
    "with an expert": clf.decide(X[unknown], loss=loss, abstain_cost=0.5),
}
outcomes = {}
for name, decided in rules.items():
    made = decided[~decided["abstain"]]
    costs = np.array([loss.loc[truth[tag], label] for tag, label in made["label"].items()])
    outcomes[name] = {
        "mistakes": (costs > 0).sum(),
        "females taken": (costs == 10).sum(),
        "sent to the expert": decided["abstain"].sum(),
        "total cost": costs.sum() + 0.5 * decided["abstain"].sum(),
    }
pd.DataFrame.from_dict(outcomes, orient="index")

# %% [markdown]
# ## Handing it over
#
# One call writes a page for a reviewer: held-out performance, diagnostics, predictive checks, the rows that
# need a second look, and the new specimens. The saved model predicts the same when it is opened again.

# %%
page = lz.report(clf, X, y, Path(folder.name) / "shore.html", new=new, title="North shore survey")
clf.save(Path(folder.name) / "shore.nc")
print(f"{page.name} has {page.stat().st_size // 1000} kB, and needs no other file.")
print(lz.load(Path(folder.name) / "shore.nc").predict(new))
folder.cleanup()

# %% [markdown]
# From a terminal, `latentzoo report shore.csv --id tag` does the reading, fitting and reporting at once.
#
# All this assumed that a cell's absence says nothing more about the crab than its other cells do. If only the
# largest claws break, that is false, and no method can tell from the table alone.
