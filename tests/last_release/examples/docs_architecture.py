# %%
import pymc as pm
from scipy.special import softmax

import latentzoo as lz
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.protocol import Scores, Variable


class Softmax:
    variables = {"slope": Variable(("category", "feature"), power=-1), "intercept": Variable(("category",))}

    def coords(self, classes, features):
        return {"category": classes, "feature": features}

    def graph(self, table):
        slope = pm.Normal("slope", 0, 1 / table.scale, dims=("category", "feature"))
        intercept = pm.Normal("intercept", 0, 5, dims="category")
        logit = (table.x - table.location) @ slope.T + intercept
        pm.Categorical("y", logit_p=logit, observed=table.y, dims="obs")

    def predictor(self, draws):
        return lambda rows: Scores(softmax(draws["slope"] @ rows.x.T + draws["intercept"][..., None], axis=1))


class SoftmaxClassifier(ModelClassifier):
    """Softmax regression."""

    def _build_model(self, data, rng):
        return Softmax()


X, y = lz.datasets.load("iris")
print(SoftmaxClassifier(random_state=0).fit(X, y).diagnose())
