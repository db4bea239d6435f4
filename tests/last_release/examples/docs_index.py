# %%
import latentzoo as lz

X, y = lz.datasets.load("crabs")
clf = lz.LatentClassifier(random_state=0).fit(X, y)
print(clf.diagnose())
print(clf.predict_table(X)[["label", "probability", "lower", "upper", "novel"]].head())
