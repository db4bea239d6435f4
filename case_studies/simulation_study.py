"""The simulation study of Schiffner and Weihs (2008): 128 design points, each replicated 10 times.

    python case_studies/simulation_study.py --jobs 2

Each finished run is appended to the table at once, and runs that are already there are skipped. So the
script can be stopped at any time and started again. Study 3 reads the table.
"""

from pathlib import Path

import pandas as pd
from stored_runs import complete_table, read_options

import latentzoo as lz

TABLE = Path(__file__).parent / "results" / "simulation_study.csv"
DESIGN = lz.datasets.local_processes_design().to_dict("records")
N_REPLICATES, N_TRAIN, N_TEST = 10, 3000, 1000


def methods(n_processes: int, n_classes: int, seed: int) -> dict:
    """The paper's classifiers, by maximum likelihood. The mixtures are told the number of processes, M."""
    plain = {"inference": "em", "prior": "flat", "random_state": seed, "n_jobs": 1, "progressbar": False}
    em = plain | {"n_init": 2, "tol": 1e-4}
    two_stage = em | {"algorithm": "two-stage", "covariance_type": "full"}
    return {
        "LDA": lz.GaussianClassifier("tied", **plain),
        "CC M": lz.CommonComponentsClassifier(n_processes, covariance_type="full", **em),
        "CC MK": lz.CommonComponentsClassifier(n_processes * n_classes, covariance_type="full", **em),
        "LLDA": lz.LocalizedLDA(500, gamma=5, standardize=False, **plain),
        "MDA": lz.MixtureDiscriminantClassifier(n_processes, **em),
        "HM": lz.HierarchicalMixtureClassifier(n_processes, first_stage="supervised", **two_stage),
        "HM unsupervised": lz.HierarchicalMixtureClassifier(
            n_processes, first_stage="unsupervised", **two_stage
        ),
    }


def run(point: int, replicate: int) -> dict:
    """Each method's mistakes on the test rows of one new population; None if its fit is singular."""
    setting, seed = DESIGN[point], N_REPLICATES * point + replicate
    X, y, truth = lz.datasets.make_local_processes(
        N_TRAIN + N_TEST, population_seed=seed, random_state=seed, return_probabilities=True, **setting
    )
    train, test = slice(N_TRAIN), slice(N_TRAIN, None)
    mistakes = {"Bayes": (truth[test].idxmax(axis=1) != y[test]).sum()}
    for name, method in methods(setting["n_processes"], setting["n_classes"], seed).items():
        try:
            mistakes[name] = (method.fit(X[train], y[train]).predict(X[test]) != y[test]).sum()
        except lz.SingularFitError:
            mistakes[name] = None
    return mistakes


def main() -> None:
    options = read_options(__doc__, TABLE, N_REPLICATES)
    if options.replicates > N_REPLICATES:
        raise SystemExit(f"The study has seeds for {N_REPLICATES} replicates.")
    # Replicate by replicate, so that a table cut short still holds whole copies of the design.
    plan = pd.DataFrame(
        {"point": point, "replicate": replicate}
        for replicate in range(options.replicates)
        for point in range(len(DESIGN))
    )
    table = complete_table(options.out, plan, run, options.jobs)
    errors = table.drop(columns=plan.columns) / N_TEST
    print(errors.agg(["count", "mean", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
