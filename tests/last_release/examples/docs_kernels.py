# %%
import numpy as np
from sklearn.datasets import make_circles
from sklearn.svm import SVC

import latentzoo as lz
from latentzoo.kernels import InvariantKernel, Rotation

X, y = make_circles(100, noise=0.1, factor=0.5, random_state=0)
kernel = InvariantKernel(Rotation(-np.pi / 4, np.pi / 4), gamma=2)
gram = kernel(X, X)
print(SVC(kernel=kernel).fit(X[:20], y[:20]).score(X[20:], y[20:]))

# %%
distances = kernel.distances(X)
grams = [InvariantKernel(gamma=gamma).from_distances(distances) for gamma in (0.5, 2, 8)]
linear = InvariantKernel(kernel.transformations, "linear").from_distances(distances, X)

# %%
from latentzoo.kernels import Continuous, Reflection


def shear(rows, amounts):
    return np.column_stack([rows[:, 0] + amounts * rows[:, 1], rows[:, 1]])


composed = InvariantKernel([Reflection(0), Continuous(shear, -0.3, 0.3)], penalty=0.1)
print(composed(X[:3], X[3:6]))

# %%
from sklearn.pipeline import make_pipeline

from latentzoo.kernels import SpectrumRepair, check_definiteness, check_triangle_inequality

print(check_definiteness(gram))
print(check_triangle_inequality(distances))

model = make_pipeline(SpectrumRepair("clip"), SVC(kernel="precomputed")).fit(kernel(X[:20]), y[:20])
print(model.score(kernel(X[20:], X[:20]), y[20:]))

# %%
margins = lz.LeastSquaresSVC(kernel=kernel).fit(X[:20], y[:20]).decision_function(X[20:])
table = lz.GPClassifier(kernel, random_state=0).fit(X[:20], y[:20]).predict_table(X[20:])
