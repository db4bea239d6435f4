"""The calculator's size, speed and agreement with `predict_table`, in headless Chromium.

    python -m benchmarks.calculator

Each model is fitted to 400 rows of waveform's first 20 features. It is given 30 rows with 15% of their
cells empty.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import latentzoo as lz
from tests.exporting.browser import as_typed, gaps_from_python, use

MODELS = {
    "logistic": lz.LogisticClassifier(),
    "gaussian": lz.GaussianClassifier(),
    "lcm": lz.LatentClassifier(),
    "hm, 2 groups": lz.HierarchicalMixtureClassifier(2),
    "mda, 8 subclasses": lz.MixtureDiscriminantClassifier(8),
    "cc, 9 components": lz.CommonComponentsClassifier(9),
    "cc, 36 components": lz.CommonComponentsClassifier(36),
}


def main() -> None:
    """Run from the command line."""
    warnings.simplefilter("ignore", UserWarning)
    X, y = lz.datasets.make_waveform(430, random_state=0)
    X, records = pd.DataFrame(X).iloc[:, :20].rename(columns=str), {}
    new = X[400:].mask(np.random.default_rng(0).random((30, 20)) < 0.15)
    with tempfile.TemporaryDirectory() as folder:
        for name, model in MODELS.items():
            path = lz.calculator(
                model.set_params(random_state=0).fit(X[:400], y[:400]), Path(folder, "model.html")
            )
            views = use(path, as_typed(new))["typed"]
            times = np.quantile([view["milliseconds"] for view in views], [0.5, 1])
            records[name] = path.stat().st_size / 1e6, *times, *gaps_from_python(model, new, views)
    columns = ["MB", "median ms", "slowest ms", "gap", "gap at the ends"]
    print(pd.DataFrame.from_dict(records, "index", columns=columns).round(3).to_string())


if __name__ == "__main__":
    main()
