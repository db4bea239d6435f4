"""Which labels and odds ratios change under a weaker or a stronger prior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Labels
from latentzoo.fitting.fit import Fit, draw_seed
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.reporting.blocks import Content, Finding
from latentzoo.reporting.sections import odds_ratios
from latentzoo.reporting.sections.rows import add_rows, with_chances
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import convergence, decimal
from latentzoo.words import counted, listed

_FACTOR = 4
_NOTABLE_SHARE = 0.05


def vary(study: Study, new: pd.DataFrame | None) -> Content:
    """Refit twice, and compare the labels of the table's rows and of the new ones."""
    content, fit = Content(), study.fit
    factors = {"Weaker": 1 / _FACTOR, "Stronger": _FACTOR}
    specs = {name: spec for name, factor in factors.items() if (spec := fit.with_scaled_prior(factor))}
    if not specs:
        written = any(part.fit.stated_priors for part in study.parts)
        why = "This model's prior has no settings" if written else "This fit uses no prior"
        content.say(f"{why}, so there is none to vary.")
        return content
    data, seed = fit.spec.read(study.data), draw_seed(study.seed)
    refits = {name: fit.refitted(spec.seeded(seed), data) for name, spec in specs.items()}

    def probabilities(model: Fit) -> Floats:
        thinned = model.thin(study.effort.draws)
        return np.vstack([thinned.probabilities(X) for X in (study.X, study.new) if X is not None])

    names = study.data.index.tolist() + ([] if new is None else [f"new {name}" for name in new.index])
    base, varied = probabilities(fit), {name: probabilities(model) for name, model in refits.items()}
    shifts = {name: np.abs(other - base).max(axis=1) for name, other in varied.items()}
    flips = {name: _decided(study, other)[0] != _decided(study, base)[0] for name, other in varied.items()}
    largest = np.max(list(shifts.values()), axis=0)
    changed = np.flatnonzero(np.any(list(flips.values()), axis=0))
    changed = changed[np.argsort(-largest[changed], kind="stable")]

    repeatable = all(model.diagnosis.repeatable for model in refits.values())
    finding = _finding(len(changed), len(base), largest.max(), repeatable)
    content.findings.append(finding)
    summary = {
        "Prior": list(refits),
        "Labels changed": [f"{flip.sum():,}" for flip in flips.values()],
        "Mean shift": [decimal(shift.mean()) for shift in shifts.values()],
        "Largest shift": [decimal(shift.max()) for shift in shifts.values()],
        "Converged": [convergence(model.diagnosis) for model in refits.values()],
    }
    scope = "the training rows" if new is None else "the training rows and the new ones"
    how = (
        "for the pool's regression alone, with its members unchanged"
        if isinstance(fit, PoolFit)
        else "with its sizes unchanged"
    )
    if not isinstance(fit, PoolFit) and (
        own := [name for part in study.parts for name in part.fit.spec.priors or ()]
    ):
        how += f", and with your own prior kept for {listed(list(dict.fromkeys(own)))}"
    content.say(
        f"The classifier was refitted under a prior {_FACTOR} times weaker and one {_FACTOR} times "
        f"stronger, {how}. {finding.headline}"
    )
    content.table(f"Changes in the predictions for {scope}", summary)
    content.note(
        "A shift is the largest change in any class's probability. A sampler's own noise is part of it."
        + " Each row counts once here, whatever its weight." * study.data.is_weighted
        + " A label here is whether the row is flagged." * study.leads_with_event
    )
    tables = {"Weaker": varied["Weaker"], "As fitted": base, "Stronger": varied["Stronger"]}
    columns = {name: with_chances(*_decided(study, table[changed])) for name, table in tables.items()}
    shown = pd.Index([str(names[row]) for row in changed])
    add_rows(content, "Labels that change, with their probabilities, largest shift first", shown, columns)
    if isinstance(spec := fit.settled(), LogisticSpec):
        if spec.shrinkage != "none" or spec.coef_priors:  # a scale that is learnt would undo either change
            plain = replace(spec, shrinkage="none", coef_priors=None, prior=None)
            refits["Weak and fixed"] = fit.refitted(plain.seeded(seed), data)
        odds_ratios.compare(content, study, {"As fitted": fit, **refits})
    return content


def _decided(study: Study, probability: Floats) -> tuple[Labels, Floats]:
    """Each row's label with its probability; or for an event, its side of the threshold with its risk."""
    classes = study.fit.classes
    if not study.leads_with_event:
        return classes[probability.argmax(axis=1)], probability.max(axis=1)
    risk = probability[:, classes.tolist().index(study.target.label)]
    return np.where(risk >= study.target.threshold, "flagged", "not flagged"), risk


def _finding(n_changed: int, n_rows: int, largest: float, repeatable: bool) -> Finding:
    detail = f"The largest shift in a probability is {largest:.2f}."
    if not repeatable:
        detail += " A refit did not converge, so some of that may be noise."
    if not n_changed:
        return Finding(
            "good", "A weaker or a stronger prior changes no predicted label.", detail, topic="prior"
        )
    verb = "changes" if n_changed == 1 else "change"
    labels = counted(n_rows, "predicted label")
    headline = f"{n_changed:,} of {labels} {verb} under a weaker or a stronger prior."
    return Finding(
        "caution" if n_changed > _NOTABLE_SHARE * n_rows else "neutral", headline, detail, topic="prior"
    )
