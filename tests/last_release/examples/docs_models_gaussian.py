# %%
import latentzoo as lz

X, y = lz.datasets.load("wine")
clf = lz.GaussianClassifier(random_state=0).fit(X, y)
print(float(clf.idata_["posterior"]["pooling"].median()), "rows' worth of the shared covariance")

textbook_lda = lz.GaussianClassifier("tied", prior="flat", inference="em").fit(X, y)
