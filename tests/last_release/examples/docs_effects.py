# %%
import latentzoo as lz

X, y = lz.datasets.load("titanic")
clf = lz.LogisticClassifier(kinds="auto", random_state=0).fit(X, y)

lz.plots.effects(clf.effects(X))
lz.plots.effect_curves(clf.effect_curves(X, "age"))
lz.plots.importance(clf.importance(X, y))
print(clf.odds_ratios())
