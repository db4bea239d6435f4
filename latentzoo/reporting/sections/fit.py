"""Whether the sampler, or EM, can be trusted."""

import numpy as np

from latentzoo import plots
from latentzoo.evaluation import HeldOut
from latentzoo.fitting.run import ModelFit
from latentzoo.inference.diagnostics import ESS_LIMIT, MC_ERROR_LIMIT, R_HAT_LIMIT, Diagnosis
from latentzoo.plots.style import one_panel
from latentzoo.reporting.blocks import Content, Finding, Note, Paragraph, Table
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import convergence, decimal
from latentzoo.words import counted


def diagnose(study: Study, held: HeldOut) -> Content:
    """The verdict on the fit and on the folds' fits, with the figures behind it."""
    content, diagnosis = Content(), study.fit.diagnosis
    n_failed, folds = int(np.sum(~np.asarray(held.repeatable))), _folds(held)
    content.add(Paragraph(f"{diagnosis.verdict} {folds}"))
    content.findings.append(_finding(study, diagnosis, folds, n_failed))
    detail = content.fold("The checks behind the verdict") if diagnosis.repeatable else content
    if not np.isnan(diagnosis.r_hat):
        detail.add(
            _figures(diagnosis),
            Note(
                "R-hat compares the chains, and is 1 where they agree. The effective sample size is the "
                "number of independent draws that would be as precise. Both are taken on quantities that "
                "do not depend on how components are numbered or factors turned. The Monte Carlo error is "
                "how far a probability may be from that of endless sampling; 95% of rows stay within it."
            ),
        )
    if len(study.parts) > 1:
        verdicts = [part.fit.diagnosis for part in study.parts]
        columns = {
            "Part": [part.name.removeprefix("the ").removeprefix("member ") for part in study.parts],
            "Converged": [convergence(verdict) for verdict in verdicts],
            "Worst R-hat": [decimal(verdict.r_hat) for verdict in verdicts],
            "Smallest effective sample size": [decimal(verdict.ess, 0) for verdict in verdicts],
        }
        detail.add(Table("Each part on its own", columns))

    for name, model, _ in [part for part in study.parts if isinstance(part.fit, ModelFit)][:1]:
        whose, axes = f" of {name}" if name else "", one_panel(None, 5.6, 2.8)[1]
        if model.posterior.size > 1:
            caption = f"The chains{whose}. They should overlap in one level band."
            if (runs := model.diagnosis.runs) > model.posterior.chains:
                caption = f"The {runs} short runs{whose}, end to end. Each step may lead to another mode."
            detail.show(plots.chains(model, ax=axes), "The log density along each chain", caption)
        elif len(model.posterior.history) > 1:
            caption = f"The best EM run{whose}. It should rise, and then lie flat."
            detail.show(plots.em_history(model, ax=axes), "EM's objective at each iteration", caption)
    return content


def _folds(held: HeldOut) -> str:
    fits = counted(len(held.converged), "cross-validation fit")
    if n_failed := np.sum(~np.asarray(held.repeatable)):
        return f"Of {fits}, {n_failed} did not converge, so the held-out figures may shift with a longer run."
    if n_averaged := np.sum(~np.asarray(held.converged)):
        return f"Of {fits}, all are repeatable, {n_averaged} as an average over modes."
    return "Every cross-validation fit converged."


def _finding(study: Study, diagnosis: Diagnosis, folds: str, n_failed: int) -> Finding:
    sampled = study.has_intervals
    question = "Can the sampler be trusted?" if sampled else "Can the fit be trusted?"
    if not diagnosis.repeatable:
        return Finding("caution", "Not yet", diagnosis.verdict, question)
    if not diagnosis.converged:
        detail = (
            "Another seed should give the same probabilities, to a Monte Carlo error of "
            f"{diagnosis.mc_error:.3f}. But they are not those of the exact posterior. {folds}"
        )
        return Finding(
            "caution" if n_failed else "neutral", "Repeatable, but an average over modes", detail, question
        )
    if n_failed:
        return Finding("caution", "Yes, but not in every fold", f"The main fit converged. {folds}", question)
    unsettled = sum(not part.fit.diagnosis.converged for part in study.parts)
    if unsettled:
        detail = f"The pool converged, though {unsettled} of its {len(study.parts)} members did not."
        return Finding("neutral", "Yes, as a pool", f"{detail} {folds}", question)
    if not sampled:
        detail = "It is a point estimate, so single predictions have no intervals."
        return Finding("good", "Yes, it converged", f"{detail} {folds}", question)
    if np.isnan(diagnosis.r_hat):
        return Finding("good", "Yes", f"{diagnosis.verdict} {folds}", question)
    detail = (
        f"The chains agree on the class probabilities (R-hat {diagnosis.r_hat:.3f} at worst), and are worth "
        f"at least {diagnosis.ess:,.0f} independent draws."
    )
    return Finding("good", "Yes, it converged", f"{detail} {folds}", question)


def _figures(diagnosis: Diagnosis) -> Table:
    rows = [
        ("Worst R-hat of a class probability", decimal(diagnosis.r_hat), f"≤{R_HAT_LIMIT}"),
        ("R-hat of the log density", decimal(diagnosis.log_density_r_hat), f"≤{R_HAT_LIMIT}"),
        ("Smallest effective sample size", decimal(diagnosis.ess, 0), f"≥{ESS_LIMIT}"),
        ("The same, for an interval's end", decimal(diagnosis.tail_ess, 0), f"≥{ESS_LIMIT}"),
        ("Median effective sample size", decimal(diagnosis.median_ess, 0), ""),
        ("Largest gap between two runs' probabilities", decimal(diagnosis.chain_gap), ""),
        ("Monte Carlo error of a probability", decimal(diagnosis.mc_error), f"≤{MC_ERROR_LIMIT}"),
    ]
    if diagnosis.divergences:
        rows.append(("Divergent transitions", f"{diagnosis.divergences:,}", "≤1% of draws"))
    return Table(
        "The checks",
        dict(zip(("Check", "Value", "Needed to converge"), zip(*rows, strict=True), strict=True)),
    )
