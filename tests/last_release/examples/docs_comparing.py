# %%
from sklearn.ensemble import RandomForestClassifier
import latentzoo as lz

X, y = lz.datasets.load("wine")
models = {"lda": "lda", "pooled": lz.GaussianClassifier(), "forest": RandomForestClassifier()}
print(lz.compare(models, X, y))

# %%
passengers, survived = lz.datasets.load("titanic")
print(lz.compare(["lda", "nb"], passengers, survived, kinds="auto"))

# %%
clf = lz.GaussianClassifier(random_state=0).fit(X, y)
result = lz.loo(clf, X, y, refits=3)
print(result.log_loss, result.accuracy, result.pareto_k.max())

# %%
import arviz as az

tied = lz.GaussianClassifier("tied", random_state=0).fit(X, y)
print(az.compare({"pooled": clf.idata_, "tied": tied.idata_}))
