# %%
import numpy as np
import latentzoo as lz

X, y = lz.datasets.load("iris")
rng = np.random.default_rng(0)
X, y = X.mask(rng.random(X.shape) < 0.1), y.mask(rng.random(len(y)) < 0.5)

clf = lz.GaussianClassifier(random_state=0).fit(X, y)
filled = clf.impute(X, y).mean
