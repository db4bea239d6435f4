"""Print the table of speeds beside the peers, from live runs.

    python -m benchmarks.speed DATA [--only PART ...]

DATA is a folder that holds vehicle.csv, satimage.csv and mixed/credit_g.csv; without it, the parts that need
them are left out. R's packages are looked for through the variable RSCRIPT and on the PATH. The parts that
run nutpie take most of the time.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

import latentzoo as lz
from benchmarks.data_folder import load_set
from benchmarks.speed import localized, passes, r_peers, sampling


def main() -> None:
    def table(name: str, within: str = "") -> tuple[pd.DataFrame, pd.Series]:
        if options.folder is None:
            raise FileNotFoundError(f"it needs a folder with {name}.csv")
        data = load_set(options.folder / within, name)
        return data.X, data.y

    parts = {
        "latent": sampling.latent,
        "thyroid": lambda: sampling.mixtures("thyroid", *lz.datasets.load("thyroid"), draws=250, tune=300),
        "vehicle": lambda: sampling.mixtures("vehicle", *table("vehicle"), draws=60, tune=100),
        "logistic": lambda: sampling.logistic(*table("credit_g", "mixed")),
        "em": passes.em_iteration,
        "mda": lambda: r_peers.mda(*table("satimage")),
        "mclust": lambda: r_peers.mclust(*table("vehicle")),
        "prediction": passes.prediction,
        "localized": localized.measure,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()

    records = []
    for name in options.only:
        try:
            for line in parts[name]():
                print(line, file=sys.stderr, flush=True)
                records.append(line)
        except FileNotFoundError as error:
            print(f"Left out {name}: {error}.")
    if records:
        results = pd.DataFrame(records)
        print(results.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
        for peer in results.loc[results["theirs"].isna(), "peer"].unique():
            print(f"Not installed: {peer}.")


if __name__ == "__main__":
    main()
