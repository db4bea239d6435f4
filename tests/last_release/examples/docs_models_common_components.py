# %%
import latentzoo as lz

X, y = lz.datasets.load("thyroid")
clf = lz.CommonComponentsClassifier(4, random_state=0).fit(X, y)
print(clf.idata_["posterior"]["weights"].mean(("chain", "draw")).to_pandas().round(2))
print(clf.memberships(X).mean.head().round(2))  # .lower and .upper hold the intervals
