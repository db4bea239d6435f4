# %% [markdown]
# # A trial in four hospitals: from the file to a calculator
#
# ERCP is an endoscopy of the bile and pancreatic ducts, and it can set off pancreatitis. A randomised trial
# gave 602 patients either indomethacin or a placebo (Elmunzer and others 2012; `data/NOTICE.md` has the
# credit). Who is at risk after the procedure, and is the estimate good enough to act on?
#
# This is an exercise in modelling, and not clinical advice.

# %%
import os
import tempfile
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import latentzoo as lz

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
SHORT = {"chains": 2, "draws": 50, "tune": 50} if REDUCED else {}
FOLDS = 2 if REDUCED else 10
BLUE = "#0072B2"

X, y = lz.read_labelled("data/trial.csv", target="pancreatitis", id="patient")
ill = y == "yes"
print(f"{ill.sum()} of {len(y)} patients had pancreatitis.")
X.head()

# %% [markdown]
# The table has numbers, yes-or-no answers, a category (the type of sphincter dysfunction), and a missing
# cell. A rule that never predicts pancreatitis is 87% correct, so accuracy will tell us nothing. We want
# risks.
#
# ## One regression for everyone, and why it fails
#
# We start with logistic regression on the patient's own columns. Then we ask its posterior how many cases
# each hospital should have had.

# %%
patients = X.drop(columns="hospital")
simple = lz.LogisticClassifier(random_state=0, **SHORT).fit(patients, y)
print(simple.diagnose())


def plot_cases(simulated):
    """Each hospital's cases in tables from the posterior (draw, patient), against the real number."""
    _, axes = plt.subplots(1, 4, figsize=(11, 2.6), layout="constrained")
    for ax, (hospital, rows) in zip(axes, X.groupby("hospital").indices.items(), strict=True):
        cases = simulated[:, rows].sum(axis=1)
        ax.bar(*np.unique(cases, return_counts=True), color=BLUE, alpha=0.6)
        ax.axvline(ill.iloc[rows].sum(), color="black")
        ax.set(title=f"{hospital}, {len(rows)} patients", xlabel="Cases", yticks=[])
        ax.locator_params("x", integer=True)
    plt.show()


risks = simple.predict_draws(patients).sel(label="yes").to_numpy().reshape(-1, len(X))
plot_cases(np.random.default_rng(0).random(risks.shape) < risks)

# %% [markdown]
# The chains have converged, but the model misses something. Michigan had more cases than in nearly every
# simulated table, and Indiana fewer than in most. The hospitals differ in a way that the columns do not
# record.
#
# ## An intercept for each hospital
#
# One hospital has three patients, so its own data cannot give it an intercept. We draw the four intercepts
# from one distribution, whose spread is learnt. The small hospitals then stay near the average.

# %%
design = pd.get_dummies(patients, drop_first=True, dtype=float)
design[["age", "risk_score"]] /= 2 * design[["age", "risk_score"]].std()  # the spread of a 0/1 column
design -= design.mean()
hospital = pd.Categorical(X["hospital"])

with pm.Model(coords={"column": design.columns, "hospital": hospital.categories, "obs": X.index}) as by_hand:
    intercept = pm.Normal("intercept", -2, 1)
    slope = pm.Normal("slope", 0, 0.7, dims="column")
    hospital_sd = pm.Gamma("hospital_sd", 2, 4)
    shift = pm.Deterministic("shift", hospital_sd * pm.Normal("unit", dims="hospital"), dims="hospital")
    log_odds = intercept + design.to_numpy() @ slope + shift[hospital.codes]
    pm.Bernoulli("ill", logit_p=log_odds, observed=ill.to_numpy(), dims="obs")

pm.model_to_graphviz(by_hand)

# %% [markdown]
# What share of patients does this prior expect to fall ill? Most of its mass is between a few percent and a
# third, which is vague enough for a complication that is known to be common.

# %%
prior = pm.sample_prior_predictive(1000, model=by_hand, random_seed=0)
figure, ax = plt.subplots(figsize=(6, 2.4), layout="constrained")
ax.hist(prior["prior_predictive"]["ill"].mean("obs").to_numpy().ravel(), np.linspace(0, 1, 41), color=BLUE)
ax.set(xlabel="Share of patients with pancreatitis, under the prior", yticks=[])
plt.show()

# %%
with by_hand:
    idata = pm.sample(**{"chains": 4, "tune": 1000} | SHORT, target_accept=0.95, random_seed=0, quiet=True)
    pm.sample_posterior_predictive(idata, extend_inferencedata=True, random_seed=0, progressbar=False)

print(f"Divergences: {idata['sample_stats']['diverging'].sum().item()}")
az.plot_trace(idata, var_names=["intercept", "hospital_sd"], figure_kwargs={"figsize": (9, 2.6)}).show()
az.summary(idata, var_names=["hospital_sd", "shift"])

# %%
plot_cases(idata["posterior_predictive"]["ill"].to_numpy().reshape(-1, len(X)))

# %% [markdown]
# Each count is now where the model expects it. That is no great feat, since the model has a parameter for
# each. The test is on patients whom it has not seen.
#
# ## The same from the zoo
#
# `site=` gives this model, with a weaker prior on the slopes. It reads the table as it is, and can be
# refitted in folds. We compare it with the first model, with a Gaussian process that could find curves and
# interactions, and with giving everyone the average risk.

# %%
clf = lz.LogisticClassifier(site="hospital", random_state=0, **SHORT).fit(X, y)
print(clf.diagnose())
clf.odds_ratios().round(2)

# %%
models = {
    "with hospitals": clf,
    "without hospitals": make_pipeline(FunctionTransformer(lambda rows: rows[patients.columns]), simple),
    "process, with hospitals": lz.GPClassifier(site="hospital", kinds=None, random_state=0, **SHORT),
    "the average risk": DummyClassifier(),
}
lz.compare(models, X, y, cv=FOLDS)[["log_loss", "difference", "difference_se"]].round(3)

# %% [markdown]
# The two models with hospitals come first, but every difference is under two standard errors. With 79 cases,
# held-out rows can hardly tell any of these from the average risk. The process finds nothing to add, so we
# keep the regression.
#
# The drug was given at random, so its effect is a causal one. The other effects are associations.

# %%
lz.plots.effects(clf.effects(X))

# %% [markdown]
# A hospital that was not in the trial has an unknown intercept, and its interval says so.

# %%
one_patient = X.iloc[[2, 2, 2]].assign(hospital=["Indiana", "Michigan", "elsewhere"])
table = clf.predict_table(one_patient.set_index(one_patient["hospital"].rename("at")), intervals="all")
table[["p_yes", "lower_yes", "upper_yes"]].round(3)

# %% [markdown]
# ## A formula, and an earlier study
#
# With 79 cases, a paper would keep to a few terms, chosen beforehand. A formula names them.
#
# Nor was this the first trial of such a drug. Suppose that the earlier ones together gave an odds ratio of
# 0.36, with a 95% interval from 0.22 to 0.60. We take that as a prior, and double its standard error, since
# their patients may have differed from ours.

# %%
formula = 'C(drug, Treatment("placebo")) + risk_score + earlier_attack + I(age / 10)'
earlier = {"drug": (np.log(0.36), 2 * np.log(0.60 / 0.22) / 3.92)}

planned = lz.LogisticClassifier(formula=formula, site="hospital", random_state=0, **SHORT).fit(X, y)
informed = clone(planned).set_params(coef_priors=earlier).fit(X, y)
fits = {"this trial alone": planned, "with the earlier trials": informed}
ratios = pd.concat({name: fit.odds_ratios().query("feature == 'drug'") for name, fit in fits.items()})
ratios.droplevel(1).round(2)

# %% [markdown]
# The trials agree, so the prior narrows the interval a little, and hardly moves it.
#
# ## An ordered outcome
#
# The trial also graded each case. Our table lacks that column, but the paper gives the counts in each arm,
# and counts can be weights. A proportional odds model gives one odds ratio, that of a worse outcome.

# %%
severity = ["none", "mild", "moderate or severe"]
arms = pd.DataFrame({"drug": np.repeat(["placebo", "indomethacin"], 3)})
outcome = pd.Categorical(severity * 2, severity, ordered=True)
counts = [255, 25, 27, 268, 14, 13]

ordinal = lz.OrdinalClassifier(formula='C(drug, Treatment("placebo"))', random_state=0, **SHORT)
print(ordinal.fit(arms, outcome, sample_weight=counts).odds_ratios().round(2))
ordinal.predict_at_least(arms.drop_duplicates().set_index("drug", drop=False)).mean.round(3)

# %% [markdown]
# Each column is the risk of that grade or worse. The drug about halves both.
#
# ## A threshold
#
# Say that a patient at risk is kept in overnight, and that sending a case home is six times as bad as a
# needless stay. That ratio is our assumption, and it alone sets the threshold. We judge the rule on held-out
# risks.

# %%
loss = [[0, 1], [6, 0]]  # a row for each truth, and a column for each decision: no, yes
threshold = lz.metrics.threshold_for(loss, clf.classes_, positive="yes")
held = lz.held_out(clf, X, y, cv=FOLDS)
print(f"Keep a patient in from a risk of {threshold:.1%}.")
print(lz.metrics.discrimination(held.labels, held.probabilities))
lz.metrics.at_threshold(held.labels, held.probabilities, threshold)

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
lz.plots.risk_calibration(held.labels, held.probabilities, n_bins=6, ax=axes[0])
lz.plots.decision_curve(held.labels, held.probabilities, threshold=threshold, ax=axes[1])
plt.show()

# %% [markdown]
# The rule keeps in a third of the patients, and catches about half of the cases. The risks are roughly
# calibrated, but they rank patients weakly. At our threshold the rule beats both keeping everyone and keeping
# nobody. Below about 10% it is no better than keeping everyone. So it is a small help, and needs testing
# elsewhere.
#
# ## The report
#
# One call gives a reviewer all this, with the figures for each hospital.

# %%
with tempfile.TemporaryDirectory() as folder:
    page = lz.report(clf, X, y, Path(folder) / "trial.html", loss=loss, by="hospital", title="ERCP trial")
    print(f"{page.name} has {page.stat().st_size // 1000} kB, and needs no other file.")

# %% [markdown]
# From a terminal, the same is:
#
# ```sh
# latentzoo report data/trial.csv --id patient --model logistic --site hospital --loss yes:no=6 --by hospital
# ```
#
# These folds mix the hospitals, so they speak for new patients at the same four. With only two large
# hospitals, the table can say little about a fifth.
#
# ## A calculator
#
# Readers can use the short model without Python. The page has a field for each term, and works offline.

# %%
with tempfile.TemporaryDirectory() as folder:
    page = lz.calculator(informed, Path(folder) / "risk.html", title="Pancreatitis after ERCP")
    print(f"{page.name} has {page.stat().st_size // 1000} kB.")

# %% [markdown]
# ## To try
#
# 1. Pass `groups=X["hospital"]` to `held_out`, and see how the risks fare at a hospital that was left out.
# 2. Give the drug's slope its own value at each hospital in `by_hand`. Do the data support that?
# 3. Pass `clf` and `informed` to `lz.compare`. Does the short model predict any worse?
