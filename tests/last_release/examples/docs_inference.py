# %%
import arviz as az
import latentzoo as lz

X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(n_factors=3, random_state=0).fit(X, y)
print(clf.diagnose())
print(az.summary(clf.idata_, var_names=["noise_variance"]))
