"""Whether the sampler, or EM, can be trusted."""

import numpy as np

from latentzoo import plots
from latentzoo.evaluation import HeldOut
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.inference.diagnostics import ESS_LIMIT, MC_ERROR_LIMIT, R_HAT_LIMIT, SCOPE, Diagnosis
from latentzoo.plots.style import one_panel
from latentzoo.reporting.blocks import Content, Status, Table
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import convergence, decimal
from latentzoo.words import counted


def diagnose(study: Study, held: HeldOut) -> Content:
    """The verdict on the fit and on the folds' fits, with the figures behind it."""
    content, diagnosis = Content(), study.fit.diagnosis
    n_failed, folds = int(np.sum(~np.asarray(held.repeatable))), _folds(held)
    content.say(f"{diagnosis.verdict} {folds}")
    question = "Can the sampler be trusted?" if study.has_intervals else "Can the fit be trusted?"
    content.conclude(*_answer(study, folds, n_failed), question)
    detail = content.fold("The checks behind the verdict") if diagnosis.repeatable else content
    if not np.isnan(diagnosis.r_hat):
        detail.add(_figures(diagnosis))
        detail.note(
            "R-hat compares the chains, and is 1 where they agree. The effective sample size is the "
            "number of independent draws that would be as precise. Both are taken on quantities that "
            "do not depend on how components are numbered or factors turned. The Monte Carlo error is "
            "how far a probability may be from that of endless sampling; 95% of rows stay within it."
        )
    if len(study.parts) > 1:
        verdicts = [part.fit.diagnosis for part in study.parts]
        columns = {
            "Part": [part.name.removeprefix("the ").removeprefix("member ") for part in study.parts],
            "Converged": [convergence(verdict) for verdict in verdicts],
            "Worst R-hat": [decimal(verdict.r_hat) for verdict in verdicts],
            "Smallest effective sample size": [decimal(verdict.ess, 0) for verdict in verdicts],
        }
        detail.table("Each part on its own", columns)
        if isinstance(study.fit, PoolFit):
            detail.note(
                "The members run short chains, which need not converge. Each is weighed by how well such "
                "runs predict held-out rows."
            )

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
    if not len(held.converged):
        return ""
    if n_failed := np.sum(~np.asarray(held.repeatable)):
        return f"Of {fits}, {n_failed} did not converge, so the held-out figures may shift with a longer run."
    if n_averaged := np.sum(~np.asarray(held.converged)):
        return f"Of {fits}, all are repeatable, {n_averaged} as an average over modes."
    return "Every cross-validation fit converged."


def _answer(study: Study, folds: str, n_failed: int) -> tuple[Status, str, str]:
    """Whether the fit can be trusted: a status, a headline and its detail."""
    diagnosis = study.fit.diagnosis
    if not diagnosis.repeatable:
        return "caution", "Not yet", diagnosis.verdict
    if not diagnosis.converged:
        detail = (
            "Another seed should give the same probabilities, to a Monte Carlo error of "
            f"{diagnosis.mc_error:.3f}. But they are not those of the exact posterior. {folds}"
        )
        return "caution" if n_failed else "neutral", "Repeatable, but an average over modes", detail
    if n_failed:
        return "caution", "Yes, but not in every fold", f"The main fit converged. {folds}"
    if not study.has_intervals:
        detail = "It is a point estimate, so single predictions have no intervals."
        return "good", "Yes, it converged", f"{detail} {folds}"
    if np.isnan(diagnosis.r_hat):
        return "good", "Yes", f"{diagnosis.verdict} {folds}"
    detail = (
        f"The chains agree on the class probabilities (R-hat {diagnosis.r_hat:.3f} at worst), and are worth "
        f"at least {diagnosis.ess:,.0f} independent draws."
    ) + f" {SCOPE}" * (not isinstance(study.fit, PoolFit))
    return "good", "Yes, it converged", f"{detail} {folds}"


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
    headers = ("Check", "Value", "Needed to converge")
    return Table.of("The checks", [dict(zip(headers, row, strict=True)) for row in rows])
