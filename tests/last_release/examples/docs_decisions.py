# %%
import latentzoo as lz

X, y = lz.datasets.load("titanic")
held = lz.held_out(lz.LogisticClassifier(kinds="auto", inference="em"), X, y)
labels, risks = held.labels, held.probabilities

print(lz.metrics.discrimination(labels, risks))
print(lz.metrics.calibration(labels, risks))
lz.plots.roc(labels, risks)

# %%
loss = [[0, 1], [4, 0]]  # a row for each true class: missing the second costs 4
threshold = lz.metrics.threshold_for(loss, risks.columns, positive=risks.columns[1])  # 0.2
print(lz.metrics.at_threshold(labels, risks, threshold, positive=risks.columns[1]))
lz.plots.decision_curve(labels, risks, threshold=threshold, positive=risks.columns[1])

# %%
from mapie.classification import SplitConformalClassifier
from sklearn.model_selection import train_test_split

X_fit, X_rest, y_fit, y_rest = train_test_split(X, y, train_size=0.5, random_state=0)
X_set, X_new, y_set, y_new = train_test_split(X_rest, y_rest, train_size=0.5, random_state=0)

clf = lz.LogisticClassifier(kinds="auto", random_state=0).fit(X_fit, y_fit)
conformal = SplitConformalClassifier(clf, confidence_level=0.9).conformalize(X_set, y_set)
sets = conformal.predict_set(X_new)[1][..., 0]  # (row, class), in the order of clf.classes_
