"""Handing a model to PyMC and back: its graph, its prior, and draws that the user sampled.

Each function takes the estimator's `spec`, and its `fit` if it has one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from latentzoo.arrays import Floats
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.fit import by_block
from latentzoo.fitting.judging import Judged, judge
from latentzoo.fitting.run import ModelFit, ModelSpec, require_functions
from latentzoo.fitting.setup import Setup
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.graphs import build_graph, calling_numpy, graph_settings
from latentzoo.inference.nuts import read_trace
from latentzoo.inference.priors import draw_prior
from latentzoo.inference.protocol import HasPrior, Posterior, Table, as_draws
from latentzoo.inference.results import by_chain, standardise
from latentzoo.memory import require_memory
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Rows

INTERPRETED = {"mode": "FAST_COMPILE"}
_JUDGED_DRAWS = 40


def to_pymc(
    spec: ModelSpec, fit: ModelFit | None, X: Any, y: Any, sample_weight: Any, latents: bool, predictive: bool
) -> Any:
    """See `ModelClassifier.to_pymc`."""
    setup, rows, data = _ready_for(spec, fit, X, y, sample_weight)
    return graph_of(
        setup, rows, latents=latents, cells=setup.schema.select(data).values if predictive else None
    )


def graph_of(setup: Setup, rows: Rows, *, latents: bool = False, cells: Floats | None = None) -> Any:
    """The PyMC model in the user's units. With `cells`, it has the node `probability` for those rows."""
    import pymc as pm

    require_functions(setup.spec)
    schema, model, is_coded = setup.schema, setup.model, bool(setup.schema.coding.changed)
    table = Table(rows, setup.coords, schema.location, schema.scale, latents=latents, coded=is_coded)
    graph, classifying = build_graph(model, table, setup.spec.priors)
    graph.schema = schema
    if cells is None:
        return graph
    class_prior = setup.spec.shares_among(schema.classes)

    def predict(x: Floats, *values: Floats) -> Floats:
        draw = as_draws(dict(zip(model.variables, values, strict=True)))
        predictor = setup.predictor_from(
            standardise(draw, model.variables, schema.location, schema.scale), class_prior
        )
        return np.ascontiguousarray(predictor(setup.spec.encode(schema, schema.frame(x))[0]).probability[0].T)

    with graph:
        x = graph.new_rows(cells)
        if classifying is None or is_coded:
            probability = calling_numpy(predict, x, *(graph[name] for name in model.variables))
        else:
            probability = classifying.probability(x, class_prior)
        pm.Deterministic("probability", probability, dims=("obs", "category"))
    return graph


def from_draws(
    spec: ModelSpec, fit: ModelFit | None, X: Any, y: Any, idata: xr.DataTree, sample_weight: Any
) -> ModelFit:
    """See `ModelClassifier.fit_from_draws`. The draws are in the sizes and units that `to_pymc` took."""
    setup, rows, data = _ready_for(spec, fit, X, y, sample_weight)
    variables, schema = setup.model.variables, setup.schema
    posterior = read_trace(idata, variables)
    for name, variable in variables.items():
        if (shape := posterior.draws[name].shape[1:]) != variable.shape(setup.coords):
            raise InputError(
                f"The draws of {name!r} have shape {shape}, but this model needs "
                f"{variable.shape(setup.coords)}. Give the estimator the sizes that you sampled."
            )
        if not np.isfinite(posterior.draws[name]).all():
            raise InputError(f"The draws of {name!r} hold NaN or infinity. Drop those draws first.")
    for dim, labels in (("category", schema.classes.tolist()), ("feature", schema.axes)):
        if dim in idata["posterior"].coords and idata["posterior"][dim].to_numpy().tolist() != labels:
            raise InputError(f"The draws must list {dim} as {labels}, in that order.")
    draws = standardise(posterior.draws, variables, schema.location, schema.scale)
    posterior = replace(posterior, draws=draws, prior_is_known=False)
    _require_this_likelihood(setup, posterior, rows, idata)
    return ModelFit.of(setup, judge(setup, posterior, rows.sample), data).ranking_among(rows.sample)


def _require_this_likelihood(setup: Setup, posterior: Posterior, rows: Rows, idata: xr.DataTree) -> None:
    """Refuse draws whose recorded density is too high for this likelihood, whatever their prior was.

    A prior is no denser at the draws than the posterior is, and that is bounded by each coordinate's spread.
    """
    stats: Any = idata["sample_stats"] if "sample_stats" in idata.children else {}
    if not (recorded := [float(stats[name].mean()) for name in ("lp", "logp") if name in stats]):
        return
    most_prior = 0.0
    for variable in idata["posterior"].to_dataset().values():
        values = variable.transpose("chain", "draw", ...).to_numpy().astype(float).reshape(posterior.size, -1)
        spread = values.std(axis=0) / np.where(values.min(axis=0) > 0, np.maximum(values.mean(axis=0), 1), 1)
        if variable.name != "probability" and not str(variable.name).endswith("__"):  # these have no prior
            most_prior += np.sum(1 + np.maximum(-np.log(spread[spread > 0]), 0))
    few, schema = posterior.thinned(_JUDGED_DRAWS), setup.schema
    predictor = setup.predictor_from(few)
    blocks = by_block(
        rows, lambda b: setup.log_likelihoods(few, predictor(b), b)[0] @ b.weight, _JUDGED_DRAWS, 1
    )
    likelihood = float(np.sum(blocks, axis=0).mean())
    if setup.models_features:  # the graph is of the columns after their powers
        plain = ~np.isnan(rows.x) @ -np.log(schema.scale)
        likelihood += max(rows.weight @ (plain - schema.coding.log_slope(rows)), 0)
    if (excess := recorded[0] - likelihood - most_prior) > 0:
        raise InputError(
            f"These draws are not of this model: their log density is at least {excess:,.0f} higher than its "
            "likelihood allows. A term that was added to the likelihood would be ignored in every "
            "prediction. Change only the priors, or add the term as a column. If the graph had weights, "
            "pass sample_weight."
        )


def under_prior(
    spec: ModelSpec, fit: ModelFit | None, X: Any, y: Any, size: int, rng: np.random.Generator
) -> ModelFit:
    """A fit that holds draws from the prior in place of a posterior."""
    if fit is not None:
        fit.encode(Dataset.read(X, y, classes=fit.classes))  # refuses a table that the fit cannot read
        if fit.posterior.prior_is_known and set(spec.priors or ()) != set(fit.posterior.replaced):
            raise InputError(f"This fit had priors for {fit.posterior.replaced}. Give those, or fit again.")
    setup, rows, _ = _ready_for(spec, fit, X, y)
    diagnosis = Diagnosis(True, "These are independent draws from the prior.")
    return ModelFit.of(setup, Judged(_prior_draws(setup, rows, size, rng), diagnosis))


def _ready_for(
    spec: ModelSpec, fit: ModelFit | None, X: Any, y: Any, sample_weight: Any = None
) -> tuple[Setup, Rows, Dataset]:
    """The fit if it can read the table, or else a model for it; and the rows."""
    if spec.why_no_graph:
        raise InputError(spec.why_no_graph)
    if fit is not None:
        try:
            with quietly():
                data = Dataset.read(X, y, sample_weight, classes=fit.classes)
                fit.schema.select(data)
        except InputError:
            pass
        else:
            return fit, fit.spec.labelled(fit.schema, data), data
    setup, job = spec.prepare(data := Dataset.read(X, y, sample_weight))
    return setup, job.table.data.in_memory(), data


def _prior_draws(setup: Setup, rows: Rows, size: int, rng: np.random.Generator) -> Posterior:
    """From the prior that is fitted: by NumPy if it knows that prior, and otherwise by PyMC."""
    model, schema = setup.model, setup.schema
    numbers = sum(np.prod(variable.shape(setup.coords)) for variable in model.variables.values())
    require_memory(24.0 * numbers * size, f"Keeping {size:,} draws from the prior", "Ask for fewer.")
    if isinstance(model, HasPrior) and not setup.spec.priors:
        return Posterior(draw_prior(model, setup.coords, size, rng), 1)
    import pymc as pm

    graph = graph_of(setup, rows)
    for name in graph.own_variables:
        if graph[name] in (*graph.potentials, *graph.observed_RVs):
            raise InputError(f"The prior cannot be sampled forwards, which would ignore its term {name!r}.")
    names = [variable.name for variable in graph.unobserved_RVs]
    try:
        with graph_settings():
            values = pm.draw([graph[name] for name in names], max(size, 2), rng, **INTERPRETED)
    except NotImplementedError as error:
        raise InputError(f"The prior cannot be sampled forwards: {error}.") from None
    arrays = {
        name: (
            graph.named_vars_to_dims.get(name) or tuple(f"{name}_dim_{d}" for d in range(v.ndim - 1)),
            v[:size],
        )
        for name, v in zip(names, values, strict=True)
    }
    labels = {dim: list(labels) for dim, labels in graph.coords.items() if labels is not None}
    found = read_trace(xr.DataTree.from_dict({"posterior": by_chain(arrays, 1, labels)}), model.variables)
    return replace(found, draws=standardise(found.draws, model.variables, schema.location, schema.scale))
