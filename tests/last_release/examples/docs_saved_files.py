# %%
import latentzoo as lz

X, y = lz.datasets.load("iris")
lz.GaussianClassifier(random_state=0).fit(X, y).save("iris.nc")
clf = lz.load("iris.nc")
