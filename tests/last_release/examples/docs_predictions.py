# %%
import latentzoo as lz

X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(n_factors=3, random_state=0).fit(X[::2], y[::2])
new = X[1::2]

table = clf.predict_table(new, ci_prob=0.9)
draws = clf.predict_draws(new)  # dims (chain, draw, obs, label)

# %%
glass, process = lz.datasets.load("glass2")
check = lz.check_fit(lz.GaussianClassifier("tied"), glass, process)
print(check.adequate, check.verdict)

# %%
shares = clf.estimate_class_shares(new[:60])  # share, lower, upper
adjusted = clf.predict_proba(new[:60], class_prior=shares["share"])

# %%
import numpy as np

loss = 1 - np.eye(4)
loss[0, 1] = 10  # taking the first class for the second
decisions = clf.decide(new, loss=loss, abstain_cost=0.2)
print(decisions["abstain"].mean())
