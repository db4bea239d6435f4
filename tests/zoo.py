"""The estimators that the interface tests run over. One line here enrols a new one."""

import latentzoo as lz

SHORT = {"chains": 2, "draws": 40, "tune": 30, "thin": 1, "n_init": 1}

# Models of the features: they also simulate, impute and have a PyMC model.
GENERATIVE = {
    "lcm": lz.LatentClassifier(3, **SHORT),
    "lcm-mixture": lz.LatentClassifier(2, 2, noise="untied", **SHORT),
    "gaussian": lz.GaussianClassifier(**SHORT),
    "nb-t": lz.GaussianClassifier("diag", df=5, **SHORT),
    "cc": lz.CommonComponentsClassifier(4, **SHORT),
    "hm": lz.HierarchicalMixtureClassifier(2, **SHORT),
    "mda": lz.MixtureDiscriminantClassifier(2, **SHORT),
    "mda-rank": lz.MixtureDiscriminantClassifier(2, rank=1, **SHORT),
}

# Every classifier of a table of features.
CLASSIFIERS = GENERATIVE | {
    "calibrated": lz.CalibratedClassifier(
        lz.GaussianClassifier(inference="em", n_init=1), lz.LogLinearCalibrator(**SHORT), cv=2
    ),
    "auto": lz.AutoClassifier(
        {"lda": lz.GaussianClassifier("tied", **SHORT), "nb": lz.GaussianClassifier("diag", **SHORT)},
        cv=2,
        chains=2,
        draws=40,
    ),
    "logistic": lz.LogisticClassifier(**SHORT),
    "gp": lz.GPClassifier(n_basis=12, **SHORT),
    "llda": lz.LocalizedLDA(chains=2, draws=40),
}
