# %%
import latentzoo as lz

X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(n_factors=3, random_state=0).fit(X, y)
print(clf.idata_["posterior"]["loadings"].mean(("chain", "draw")).to_pandas())
scores = clf.transform(X)  # each row's expected factors
