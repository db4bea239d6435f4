# %%
from sklearn.naive_bayes import GaussianNB
import latentzoo as lz

X, y = lz.datasets.load("b3")
clf = lz.CalibratedClassifier(GaussianNB(), random_state=0).fit(X, y)
print(clf.diagnose())  # also says whether calibration helped
print(clf.comparison_)

# %%
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

svm = make_pipeline(StandardScaler(), lz.LeastSquaresSVC())
clf = lz.CalibratedClassifier(svm, lz.CouplingCalibrator("all_pairs"), random_state=0).fit(X, y)
