"""Whole fits beside R's mda and mclust, by the wall clock. R's start-up is left out."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import latentzoo as lz
from benchmarks.r import numbers_from_r
from benchmarks.speed.common import best_time, record

SUBCLASSES, ITERATIONS = 3, 10

_MDA = f"""
y <- factor(y)
weights <- lapply(split(as.vector(start), y), function(own) diag({SUBCLASSES})[own + 1, ])
for (k in names(weights)) colnames(weights[[k]]) <- paste0("s", 1:{SUBCLASSES})
table <- data.frame(x, y = y)
run <- function() mda(y ~ ., table, subclasses = {SUBCLASSES}, weights = weights, iter = {ITERATIONS})
seconds <- min(replicate(3, system.time(fit <<- run())[3]))
cat(seconds, as.integer(predict(fit, table)) - 1)
"""
_MCLUST = "cat(min(replicate(2, system.time(MclustDA(x, factor(y), verbose = FALSE))[3])))"


def mda(X: Any, y: Any) -> Iterator[dict[str, Any]]:
    """The same starting partition and number of M steps. The two fits must classify alike."""
    x, labels = X.to_numpy(float), np.unique(y, return_inverse=True)[1]
    start = np.random.default_rng(0).integers(SUBCLASSES, size=len(x))
    estimator = lz.MixtureDiscriminantClassifier(
        SUBCLASSES, kinds=None, inference="em", prior="flat", init=start, n_init=1, max_iter=ITERATIONS, tol=0
    )
    with warnings.catch_warnings(action="ignore"):
        ours = best_time(lambda: estimator.fit(x, labels))
    peer = numbers_from_r("mda", _MDA, x=x, y=labels, start=start)
    if peer is not None and (agreement := np.mean(estimator.predict(x) == peer[1:])) < 0.98:
        raise RuntimeError(f"R's mda gives the same class to only {agreement:.1%} of the rows.")
    yield record(f"MDA by EM on satimage, {ITERATIONS} iterations", "R's mda", ours, peer and peer[0], "s", 5)


def mclust(X: Any, y: Any) -> Iterator[dict[str, Any]]:
    """Defaults on both sides, except `kinds`. Ours include the size search, the posterior and its verdict."""
    peer = numbers_from_r("mclust", _MCLUST, x=X.to_numpy(float), y=np.unique(y, return_inverse=True)[1])
    for name in ("Gaussian", "HierarchicalMixture", "CommonComponents", "MixtureDiscriminant", "Latent"):
        estimator = getattr(lz, f"{name}Classifier")(kinds=None, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            ours = best_time(lambda: estimator.fit(X, y), 1)  # noqa: B023
        yield record(
            f"Default posterior on vehicle, {name}Classifier", "R's MclustDA", ours, peer and peer[0], "s", 1
        )
