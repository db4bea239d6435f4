# %%
import latentzoo as lz

X, y = lz.datasets.load("titanic")  # categories, counts, and ages with gaps
clf = lz.AutoClassifier(random_state=0).fit(X, y)
print(X.join(clf.predict_table(X)).iloc[[0, 660, 1000], :9].round(2))

# %%
X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(random_state=0).fit(X, y)

print(clf.diagnose())  # convergence, in plain words
print(lz.check_fit(clf, X, y))  # whether the model misses a pattern
model = clf.to_pymc(X, y)  # the PyMC model, to read or to change
idata = clf.to_idata(X, y)  # everything that ArviZ's checks need
clf.save("crabs.nc")
