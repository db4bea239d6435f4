# %%
import latentzoo as lz

X, y = lz.datasets.load("iris")
lz.report(lz.GaussianClassifier(), X, y, "iris.html", new=X[::50], title="Irises")
