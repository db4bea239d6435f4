# %%
import latentzoo as lz

X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(n_factors=3, random_state=0).fit(X, y)
lz.plots.projection(clf, X, y).savefig("factors.png")

held = lz.held_out(lz.GaussianClassifier(), X, y)
lz.plots.confusion_matrix(held.labels, held.probabilities)
