# %%
import latentzoo as lz

X, y = lz.datasets.load("thyroid")
clf = lz.LocalizedLDA(random_state=0).fit(X[::2], y[::2])

print(clf.n_neighbors_, clf.gamma_)
print(clf.predict_table(X[1::2])[["label", "probability", "lower", "upper", "novel"]].head())

# %%
import latentzoo as lz

X, y = lz.datasets.load("b3")
published = lz.LocalizedLDA(60, gamma=1, prior="flat", inference="em", standardize=False)
print(published.fit(X[:-5], y[:-5]).predict_proba(X[-5:]).round(3))
