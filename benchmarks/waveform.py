"""Test error on waveform: 300 training rows, 20 repeats, 2,000 test rows each.

python -m benchmarks.waveform
"""

import warnings

import numpy as np
import pandas as pd

import latentzoo as lz

MODELS = {
    "LDA": lz.GaussianClassifier("tied", prior="flat", inference="em"),
    "QDA": lz.GaussianClassifier("full", prior="flat", inference="em"),
    "MDA, 3 subclasses, EM": lz.MixtureDiscriminantClassifier(3, inference="em"),
    "MDA, 3 subclasses, rank 2, EM": lz.MixtureDiscriminantClassifier(3, rank=2, inference="em"),
    "MDA, 3 subclasses, rank 2, Gibbs": lz.MixtureDiscriminantClassifier(3, rank=2),
    "MDA, rank 2, otherwise defaults": lz.MixtureDiscriminantClassifier(rank=2),
}


def errors(repeat: int) -> dict[str, float]:
    """Each model's error, and that of the Bayes rule."""
    rng = np.random.default_rng(repeat)
    X, y = lz.datasets.make_waveform(300, random_state=rng)
    X_test, y_test, truth = lz.datasets.make_waveform(2000, random_state=rng, return_probabilities=True)
    settings = {"kinds": None, "random_state": repeat}
    fitted = {name: model.set_params(**settings).fit(X, y) for name, model in MODELS.items()}
    result = {name: 1 - model.score(X_test, y_test) for name, model in fitted.items()}
    return result | {"Bayes rule": (truth.idxmax(axis=1) != y_test).mean()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(pd.DataFrame(map(errors, range(20))).agg(["mean", "sem"]).T.round(3).to_string())
