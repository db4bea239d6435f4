# %%
import latentzoo as lz

X, y = lz.datasets.make_local_processes(400, random_state=0)
clf = lz.HierarchicalMixtureClassifier(2, random_state=0).fit(X, y)
print(clf.memberships(X, level="group").mean.head().round(2))

published = lz.HierarchicalMixtureClassifier(2, algorithm="two-stage", inference="em").fit(X, y)
