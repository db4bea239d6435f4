# %%
import latentzoo as lz

X, y = lz.datasets.load("titanic")
clf = lz.HierarchicalMixtureClassifier(3, kinds="auto", inference="em", random_state=0).fit(X, y)
print(clf.kinds_)

passengers, fates = clf.simulate(5)
filled = clf.impute(X.head().assign(sex=None))
print(filled.probabilities["sex"])
