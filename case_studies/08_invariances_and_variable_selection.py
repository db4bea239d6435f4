# %% [markdown]
# # Invariances and variable selection
#
# A classifier with few examples cannot afford to learn what we already know. This study gives it two kinds
# of help: telling it which *changes* to a row do not matter, and removing *columns* that do not matter.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import latentzoo as lz
from latentzoo.kernels import (
    Continuous,
    EnclosingHypersphere,
    InvariantKernel,
    Rotation,
    SpectrumRepair,
    TangentDistance,
    check_definiteness,
    check_triangle_inequality,
)

REDUCED = os.environ.get("LATENTZOO_REDUCED") == "1"
BLUE, ORANGE = "#0072B2", "#E69F00"
rng = np.random.default_rng(0)

# %% [markdown]
# ## Three rings, seen from one side
#
# The class of a point depends only on its distance from the centre, but our 30 examples all come from the
# right-hand side. Can an SVM classify the whole of the rings?


# %%
def rings(n, widest_angle):
    ring = np.arange(n) % 3
    radius, angle = 1 + ring + rng.uniform(-0.25, 0.25, n), rng.uniform(-widest_angle, widest_angle, n)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), ring % 2


X, y = rings(30, np.pi / 3)
X_test, y_test = rings(500, np.pi)
kernels = {
    "Plain": InvariantKernel(gamma=1),
    "Rotations within ±π/8": InvariantKernel(Rotation(-np.pi / 8, np.pi / 8), gamma=1),
    "All rotations": InvariantKernel(Rotation(), gamma=1),
}

across, up = np.meshgrid(*[np.linspace(-3.6, 3.6, 40 if REDUCED else 150)] * 2)
figure, panels = plt.subplots(1, 3, figsize=(11, 4.3), layout="constrained", sharey=True)
for panel, (name, kernel) in zip(panels, kernels.items(), strict=True):
    svm = SVC(kernel=kernel, C=100).fit(X, y)
    margins = svm.decision_function(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    panel.contourf(across, up, margins, [-1e3, 0, 1e3], colors=[BLUE, ORANGE], alpha=0.2)
    panel.scatter(*X_test.T, s=2, color="grey", label="test")
    panel.scatter(*X[y == 0].T, color=BLUE, label="inner and outer rings")
    panel.scatter(*X[y == 1].T, color=ORANGE, marker="s", label="middle ring")
    panel.set(aspect=1, title=f"{name}: {svm.score(X_test, y_test):.0%} right")
figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
plt.show()

# %% [markdown]
# The plain kernel has no reason to continue the boundary round the back. An invariant kernel measures the
# distance after turning *both* points as close together as the allowed rotations can bring them:
#
# $$D(x, x') = \min_{t, t' \in T} \lVert t x - t' x' \rVert, \qquad k(x, x') = e^{-\gamma D^2}.$$
#
# A small range carries each example a little way round. With all rotations only the radius is left.
#
# ## What a partial invariance costs
#
# With a bounded range, A can be at distance zero from B, and B from C, while A is far from C. No
# arrangement of points in a feature space does that, so the kernel is not positive definite.

# %%
sample = X_test[:100]
pd.DataFrame(
    {
        "kernel": name,
        "pairs with a shorter detour": check_triangle_inequality(kernel.distances(sample)).n_violations,
        "positive definite": check_definiteness(kernel(sample)).positive_definite,
        "negative share of the spectrum": round(check_definiteness(kernel(sample)).negative_share, 3),
    }
    for name, kernel in kernels.items()
)

# %% [markdown]
# An SVM still runs on such a kernel, though it can lose accuracy. `SpectrumRepair` removes the negative
# eigenvalues, and applies the same correction to new rows.

# %%
kernel = kernels["Rotations within ±π/8"]
repair = SpectrumRepair().fit(kernel(sample))
check_definiteness(repair.transform(kernel(sample)))

# %% [markdown]
# ## Your own invariance
#
# Normal readings follow a sine curve, and ten faulty ones lie a little above or below it. The smallest
# circle round most of the points flags the ends of the curve, not the faults. So we write down what does not
# matter: sliding along the curve.


# %%
def slide(rows, amounts):
    x, y = rows.T
    return np.column_stack([x + amounts, y + np.sin(x + amounts) - np.sin(x)])


position, fault = rng.uniform(-np.pi, np.pi, 40), np.r_[np.zeros(30), np.tile([0.5, -0.5], 5)]
readings, faulty = np.column_stack([position, np.sin(position) + fault]), fault != 0

figure, panels = plt.subplots(1, 2, figsize=(11, 3.5), layout="constrained", sharey=True)
for panel, name, steps in zip(
    panels, ["Plain", "Sliding"], [None, Continuous(slide, -np.pi, np.pi)], strict=True
):
    flagged = EnclosingHypersphere(InvariantKernel(steps, base="linear"), nu=0.25).fit_predict(readings) == -1
    panel.scatter(*readings[~faulty].T, color=BLUE, s=15, label="normal")
    panel.scatter(*readings[faulty].T, color=ORANGE, s=25, marker="s", label="faulty")
    panel.scatter(*readings[flagged].T, facecolor="none", edgecolor="black", s=130, label="flagged")
    panel.set_title(f"{name}: {(flagged & ~faulty).sum()} false alarms, {(faulty & ~flagged).sum()} misses")
figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
plt.show()

# %% [markdown]
# Haasdonk and Burkhardt (2008) report that this invariance takes the mean false alarms from 4.75 to 0, and
# the misses from 4.35 to 0.40. They do not give their coordinates, so our counts differ from theirs.
#
# ## Handwritten digits
#
# A digit stays the same digit when it is moved, turned, stretched or thickened a little. Tangent distance
# allows these changes to first order. Here are the seven directions in which one image may move for free.

# %%
images, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(
    images,
    digits,
    train_size=100 if REDUCED else 200,
    test_size=150 if REDUCED else None,
    stratify=digits,
    random_state=0,
)
tangent = TangentDistance((8, 8))

figure, panels = plt.subplots(1, 8, figsize=(11, 1.8), layout="constrained")
panels[0].imshow(images[3].reshape(8, 8), cmap="gray_r")
for panel, vector in zip(panels[1:], tangent.tangent_vectors(images[3:4])[0], strict=True):
    panel.imshow(vector.reshape(8, 8), cmap="PuOr", vmin=-np.abs(vector).max(), vmax=np.abs(vector).max())
for panel, name in zip(panels, ["image", *tangent.tangents], strict=True):
    panel.set(title=name, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# We train on a handful of images per digit. Each kernel's width is set from its own typical distance.

# %%
learners = {}
for name, steps in {"plain": None, "tangent": tangent}.items():
    gamma = 1 / np.mean(InvariantKernel(steps).distances(X) ** 2)
    learners[name] = lz.LeastSquaresSVC(kernel=InvariantKernel(steps, gamma=gamma)).fit(X, y)
    print(f"{name}: {1 - learners[name].score(X_test, y_test):.1%} wrong")

# %% [markdown]
# One split cannot rank them, and over the manual's 20 splits neither wins consistently.
# At 8 by 8 pixels the images are already centred and blurred, which may leave the tangents little to add.
#
# A margin is not a probability. `CalibratedClassifier` learns the link from held-out margins, and its
# posterior gives each probability an interval. These are the images that it is least sure of.

# %%
table = lz.CalibratedClassifier(learners["tangent"], random_state=0).fit(X, y).predict_table(X_test)
doubtful = table.assign(truth=y_test).nsmallest(8, "probability")

figure, panels = plt.subplots(1, 8, figsize=(11, 2.2), layout="constrained")
for panel, row in zip(panels, doubtful.itertuples(), strict=True):
    panel.imshow(X_test[row.Index].reshape(8, 8), cmap="gray_r")
    panel.set(title=f"{row.truth} read as {row.label}", xticks=[], yticks=[])
    panel.set_xlabel(f"{row.probability:.2f}\n({row.lower:.2f} to {row.upper:.2f})")
plt.show()

# %% [markdown]
# ## Columns that do not matter
#
# Now the opposite case: we do not know what is irrelevant. Add four columns of noise to the four iris
# measurements, and a nearest-neighbour classifier suffers, because every column counts in its distances.

# %%
flowers, species = load_iris(return_X_y=True, as_frame=True)
noisy = flowers.assign(**{f"noise {number}": rng.normal(size=len(flowers)) for number in range(1, 5)})


def accuracy(data, *first_steps):
    model = make_pipeline(*first_steps, StandardScaler(), KNeighborsClassifier())
    return cross_val_score(model, data, species, cv=3 if REDUCED else 5).mean()


print(f"measurements only: {accuracy(flowers):.1%}    with noise: {accuracy(noisy):.1%}")

# %% [markdown]
# `SOMSelector` never sees the species. It trains a self-organising map, finds groups on it, drops the column
# that differs least between the groups, and repeats. It is our reconstruction of the method of Migdał-Najman
# and Najman (2008), so there is no published figure to compare with.

# %%
selector = lz.SOMSelector(n_init=1 if REDUCED else 3, random_state=0).fit(noisy)
selector.plot()

# %% [markdown]
# The silhouette rises as the noise goes. It would rise in pure noise too, as the dashed line shows, because
# any cloud is easier to cut in fewer dimensions. The selector therefore stops where the gap is widest.
#
# To judge it fairly, the selection is repeated inside each fold.

# %%
print("kept:", ", ".join(selector.get_feature_names_out()))
print(f"with noise, after selection: {accuracy(noisy, selector):.1%}")

# %% [markdown]
# ## What to take away
#
# - An invariance helps most where the examples do not already cover it, as with the rings.
# - A bounded invariance makes the kernel indefinite. Check, and repair it if your method needs that.
# - The selector keeps the columns that form clusters. Here the clusters follow the species; where they do not
#   follow your classes, select with the labels instead.
