# %%
import latentzoo as lz

X, y = lz.datasets.load("glass2")
clf = lz.AutoClassifier(random_state=0).fit(X, y)
print(clf.weights_.round(2))

# LDA and its correction
corrected = lz.AutoClassifier([lz.GaussianClassifier("tied")], random_state=0).fit(X, y)
print(corrected.idata_["posterior"]["radial_scale"].median().item())
