"""Whether the chosen sizes mean something: hidden subclasses, and the true number of factors.

    python -m benchmarks.sizes DATA

Real classes are merged into two, and each mixture's likeliest component for a row is compared with its real
class by the adjusted Rand index. The latent model is given simulated tables with 2 to 4 factors.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import latentzoo as lz
from benchmarks.data_folder import load_set

MIXTURES = {
    "hm": lz.HierarchicalMixtureClassifier,
    "cc": lz.CommonComponentsClassifier,
    "mda": lz.MixtureDiscriminantClassifier,
}
SET_APART = {
    "iris": ["virginica"],
    "wine": ["cultivar_2"],
    "thyroid": ["normal"],
    "seeds": ["kama"],
    "crabs": ["blue_male", "orange_male"],
}
N_SIMULATED = 60


def subclasses(folder: Path) -> pd.DataFrame:
    """For each table and mixture: the real classes, the components fitted and listed, and the index."""
    records = []
    for name, apart in SET_APART.items():
        data = load_set(folder, name)
        merged = data.y.isin(apart)
        for model, make in MIXTURES.items():
            fitted = make(random_state=0).fit(data.X, merged)
            memberships = fitted.memberships(data.X, merged).mean
            listed = (fitted.summary()["kind"] == "mean").sum() // data.X.shape[1]
            index = adjusted_rand_score(data.y, memberships.to_numpy().argmax(axis=1))
            records.append((model, name, data.y.nunique(), memberships.shape[1], listed, index))
    return pd.DataFrame(records, columns=["model", "table", "real", "fitted", "listed", "rand_index"])


def surplus_factors(seed: int) -> int:
    """How many more factors the search takes than a simulated table has."""
    rng, n_factors = np.random.default_rng(1000 + seed), 2 + seed % 3
    n_rows, n_features, n_classes = (
        rng.choice([200, 400, 1000]),
        rng.choice([8, 12, 20]),
        rng.choice([2, 3, 4]),
    )
    y = rng.integers(n_classes, size=n_rows)
    means = rng.normal(0, rng.choice([0.5, 1, 2]), (n_classes, n_factors))
    spreads = np.exp(rng.normal(0, rng.choice([0, 0.3]), (n_classes, n_factors)))
    X = rng.normal(means[y], spreads[y]) @ rng.normal(size=(n_factors, n_features))
    X += rng.normal(0, rng.uniform(0.4, 1.2, n_features), X.shape)
    # The search is the same under every engine.
    return int(lz.LatentClassifier(inference="em", n_init=1, random_state=0).fit(X, y).n_factors_ - n_factors)


def main() -> None:
    """Run from the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of data sets")
    warnings.simplefilter("ignore", UserWarning)
    found = subclasses(parser.parse_args().folder)
    print(
        found.round(2).to_string(index=False), found.groupby("model")["rand_index"].mean().round(3), sep="\n"
    )
    surplus = pd.Series([surplus_factors(seed) for seed in range(N_SIMULATED)], name="surplus factors")
    print(surplus.value_counts().sort_index())


if __name__ == "__main__":
    main()
