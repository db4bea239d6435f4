"""Print the table of speeds beside the peers, from live runs.

    python -m benchmarks.speed DATA [--only PART ...]

DATA is a folder that holds vehicle.csv, satimage.csv, mixed/credit_g.csv and wide/; without it, the parts
that need them are left out. R's packages are looked for through the variable RSCRIPT and on the PATH. The
parts that run nutpie take most of the time. A ratio meets its target if it is at least as high.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

import latentzoo as lz
from benchmarks.data_folder import load_set
from benchmarks.speed import localized, passes, prediction, r_peers, sampling, waits


def main() -> None:
    def within(part: str) -> Path:
        if options.folder is None:
            raise FileNotFoundError("it needs the folder of tables")
        return options.folder / part

    def table(name: str, part: str = "") -> tuple[pd.DataFrame, pd.Series]:
        data = load_set(within(part), name)
        return data.X, data.y

    parts = {
        "latent": sampling.latent,
        "thyroid": lambda: sampling.mixtures("thyroid", *lz.datasets.load("thyroid"), draws=250, tune=300),
        "logistic": lambda: sampling.logistic(*table("credit_g", "mixed")),
        "em": passes.em_iteration,
        "fit": passes.em_fit,
        "mda": lambda: r_peers.mda(*table("satimage")),
        "mclust": lambda: r_peers.mclust(*table("vehicle")),
        "prediction": prediction.measure,
        "localized": localized.measure,
        "first": waits.first_use,
        "wide": lambda: waits.wide(within("wide")),
        "classes": waits.many_classes,
        "pymc": waits.pymc_sample,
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
