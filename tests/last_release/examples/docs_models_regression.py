# %%
import latentzoo as lz

X, y = lz.datasets.load("titanic")
clf = lz.LogisticClassifier(random_state=0).fit(X, y)
print(clf.coef_.round(2))  # log odds per unit, or against the commonest level

process = lz.GPClassifier(random_state=0).fit(X[::3], y[::3])
print(process.relevance_.round(2))

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
clinic, dose = rng.integers(12, size=600), rng.normal(size=600)
cured = rng.logistic(size=600) < dose + rng.normal(size=12)[clinic]
trial = pd.DataFrame({"dose": dose, "clinic": clinic})

clf = lz.LogisticClassifier(site="clinic", random_state=0).fit(trial, cured)
print(clf.site_effects().mean.round(2))
print(clf.predict_table(pd.DataFrame({"dose": 0.5, "clinic": [3, 99]}))[["probability", "lower", "upper"]])
