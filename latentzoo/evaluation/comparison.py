"""Ranking classifiers by how well they predict the labels of held-out rows."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning

from latentzoo.arguments import check_choice, is_auto
from latentzoo.arrays import Seed
from latentzoo.catalogue import default_names, named_models
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.evaluation.cross_validation import announce, refittable
from latentzoo.evaluation.leave_one_out import doubt_about, require_draws, reweight
from latentzoo.fitting.crossfit import crossfit
from latentzoo.fitting.fit import Spec, draw_seed
from latentzoo.fitting.foreign import fit_of, is_zoo, spec_of
from latentzoo.fitting.results import HeldOut
from latentzoo.parallel import Progress, progress
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import NOTHING
from latentzoo.tables.folds import scoring_folds
from latentzoo.tables.kinds import Kinds
from latentzoo.words import counted, quoted

type _Scorer = Callable[[Any, Progress], tuple[HeldOut, str]]
"""Gives a model's held-out probabilities, and any doubt about them in a sentence."""


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    kinds: Kinds = "auto",
    method: str = "cv",
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> pd.DataFrame:
    """Rank classifiers by held-out log p(class | features). All are scored on the same rows and folds.

    A model that fails is named in a warning, and stands last with its error under `note`.

    Args:
        models: A dict or a list of scikit-learn classifiers, or of the zoo's short names such as "lda".
            None compares the zoo's classifiers at their defaults.
        X: The features.
        y: The labels, with None or NaN where there is none.
        kinds: The kinds of column, as in `LatentClassifier`, for the models that go by a short name or by
            default. A model that is passed as an object keeps its own.
        method: "cv" for cross-validation, or "loo" for PSIS-LOO, which needs one posterior fit of each model
            and reuses one that was fitted to these rows.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
        groups: A group for each row. Groups are held out whole, and are the units of the standard errors.
        sample_weight: A weight for each row, in every fit and in the scores.
        random_state: Seeds the folds, and every model that has no seed of its own.
        n_jobs: How many folds run at once; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Returns:
        A row for each model, best first, with `rank`; `log_loss` and `log_loss_se`; `difference` from the
        best log loss and `difference_se`, paired by row; `elpd`, the summed log probability; `accuracy`;
        `brier`; for an ordered label `rps`, the ranked probability score; `seconds`; `converged`, which is
        empty for a model that does not say; and `note`. `attrs["method"]` says how the rows were held out.
    """
    check_choice("method", method, ("cv", "loo"))
    candidates = _candidates(default_names(method) if models is None else models, kinds)
    specs = []
    for model in candidates.values():
        with suppress(InputError):  # it is named below, among the failures
            specs.append(refittable(model))
    declared = max((spec.declared for spec in specs), key=lambda own: own.site is not None, default=NOTHING)
    data = Dataset.read(X, y, sample_weight, groups, declared=declared)
    if method == "cv":
        score, steps = _by_folds(data, cv, random_state, n_jobs)
    elif data.groups is not None or not (isinstance(cv, int) and cv == 5):
        raise InputError(
            "PSIS-LOO leaves out single rows, so it takes no cv or groups"
            f'{f", such as those of {data.grouped_by!r}" * bool(data.grouped_by)}. Use method="cv".'
        )
    else:
        score, steps = _by_importance(data, random_state), 1

    announce(next((spec for spec in specs if isinstance(spec, Spec)), None), data)

    results: dict[Any, HeldOut] = {}
    notes: dict[Any, str] = {}
    with progress("Comparing", steps * len(candidates), progressbar) as bar:
        for name, model in candidates.items():
            try:
                results[name], notes[name] = score(model, bar)
            except InterruptedError:  # an enclosing job was stopped
                raise
            except Exception as error:
                notes[name] = _in_one_line(error)
    if not results:
        name, reason = next(iter(notes.items()))
        raise InputError(f"No model could be scored. {name!r} failed: {reason}")
    for name, note in notes.items():
        if name not in results:
            warn(f"{name!r} failed, and is not ranked: {note}", FitFailedWarning)
        elif note:
            warn(f"{name!r}: {note} Cross-validation is safer here.", DataWarning)
    if len({tuple(result.left_out) for result in results.values()}) > 1:
        for name, result in results.items():
            if result.left_out:
                notes[name] += f" It leaves out {quoted(result.left_out, 5)}, which another model may use."
    return _ranking(results, notes)


def _candidates(models: Any, kinds: Kinds) -> dict[Any, Any]:
    models = list(models) if isinstance(models, Iterator) else models
    candidates = named_models(models)
    if not is_auto(kinds):
        pairs = zip(
            models.values() if isinstance(models, Mapping) else models, candidates.values(), strict=True
        )
        made = [model for given, model in pairs if isinstance(given, str) and hasattr(model, "kinds")]
        if not made and kinds is not None:
            raise InputError(
                "kinds holds for classifiers that go by a short name, such as 'lda', and there is none. "
                "Give kinds to each model instead."
            )
        for model in made:
            model.set_params(kinds=kinds)
    return candidates


def _by_folds(data: Dataset, cv: Any, seed: Seed, n_jobs: int | None) -> tuple[_Scorer, int]:
    folds = scoring_folds(data, cv, seed)

    def score(model: Any, bar: Progress) -> tuple[HeldOut, str]:
        return crossfit(refittable(model).seeded(draw_seed(seed)), data, folds, n_jobs, bar), ""

    return score, len(folds)


def _by_importance(data: Dataset, seed: Seed) -> _Scorer:
    def score(model: Any, bar: Progress) -> tuple[HeldOut, str]:
        require_draws(spec_of(model) if is_zoo(model) else model)
        start, fit = time.perf_counter(), fit_of(model)
        # A model that was fitted to only some of these columns gets to see them all, as the others do.
        if fit is None or not fit.match(data).weights or len(fit.schema.columns) < np.shape(data.table)[-1]:
            refittable(model)
            with quietly():
                fit = spec_of(model).seeded(draw_seed(seed)).fit(data)
        result = reweight(fit, data)
        bar.advance()
        return replace(result, seconds=time.perf_counter() - start), doubt_about(result, fit)

    return score


def _in_one_line(error: Exception) -> str:
    message = next(iter(str(error).strip().splitlines()), "")
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"


def _ranking(results: dict[Any, HeldOut], notes: dict[Any, str]) -> pd.DataFrame:
    order = sorted(results, key=lambda name: results[name].log_loss)
    losses = {name: -results[name].pointwise["log_probability"].to_numpy() for name in order}
    records = []
    for rank, name in enumerate(order, 1):
        result, excess = results[name], losses[name] - losses[order[0]]
        failed, fits = np.sum(~result.repeatable), counted(len(result.converged), "fit")
        unsettled = f"Not converged in {failed} of {fits}. " if failed else ""
        if averaged := np.sum(result.repeatable & ~result.converged):
            unsettled += f"A repeatable average over modes in {averaged} of {fits}."
        records.append(
            {
                "rank": rank,
                "log_loss": result.log_loss,
                "log_loss_se": result.standard_error(losses[name]),
                "difference": result.units.mean(excess),
                "difference_se": result.standard_error(excess),
                "elpd": result.elpd,
                "accuracy": result.accuracy,
                "brier": result.brier,
                **({"rps": result.rps} if result.ordered else {}),
                "seconds": result.seconds,
                "converged": bool(result.converged.all()) if len(result.converged) else None,
                "note": f"{notes[name]} {unsettled}".strip(),
            }
        )
    failures = [name for name in notes if name not in results]
    records += [{"converged": False, "note": f"Failed: {notes[name]}"} for name in failures]
    index = pd.Index(order + failures, name="model", tupleize_cols=False)
    table = pd.DataFrame(records, index).astype({"rank": "Int64", "converged": "boolean"})
    table.attrs["method"] = results[order[0]].method
    return table
