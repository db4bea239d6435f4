"""Handing a classifier to PyMC and ArviZ: its graph, its prior, and the groups of a Bayesian workflow."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.inference.graphs import OwnPriors, Table, build_graph, calling_numpy, graph_settings
from latentzoo.inference.nuts import read_trace
from latentzoo.inference.priors import draw_prior, log_prior
from latentzoo.inference.protocol import HasPrior, Posterior, as_draws
from latentzoo.inference.results import by_chain, log_jacobian, standardise
from latentzoo.memory import require_memory
from latentzoo.predictive.decisions import draw_labels, read_class_prior
from latentzoo.tables.rows import UNLABELLED, Rows

if TYPE_CHECKING:
    from latentzoo.estimators.fitted_model import ModelClassifier

_INTERPRETED = {"mode": "FAST_COMPILE"}


def graph_of(
    clf: "ModelClassifier",
    rows: Rows,
    priors: OwnPriors | None,
    *,
    latents: bool = False,
    cells: Floats | None = None,
) -> Any:
    """The PyMC model in the user's units. With `cells`, it has the node `probability` for those rows."""
    import pymc as pm

    schema, model = clf.schema_, clf.model_
    table = Table(
        rows, clf.coords(), schema.location, schema.scale, latents=latents, coded=schema.coding is not None
    )
    graph, classifying = build_graph(model, table, priors)
    graph.schema = schema
    if cells is None:
        return graph
    given = getattr(clf, "class_prior", None)
    class_prior = None if given is None else read_class_prior(given, clf.classes_)

    def predict(x: Floats, *values: Floats) -> Floats:
        draw = as_draws(dict(zip(model.variables, values, strict=True)))
        twin = clf.with_draws(Posterior(standardise(draw, model.variables, schema.location, schema.scale), 1))
        new_rows = twin.encode(schema.frame(x))[0]
        return np.ascontiguousarray(twin.predictor(class_prior)(new_rows).probability[0].T)

    with graph:
        x = graph.new_rows(cells)
        if classifying is None or schema.coding is not None:
            probability = calling_numpy(predict, x, *(graph[name] for name in model.variables))
        else:
            probability = classifying.probability(x, class_prior)
        pm.Deterministic("probability", probability, dims=("obs", "category"))
    return graph


def prior_draws(
    clf: "ModelClassifier", rows: Rows, priors: OwnPriors | None, size: int, rng: np.random.Generator
) -> Posterior:
    """From the prior that is fitted: by NumPy if it knows that prior, and otherwise by PyMC."""
    model, schema = clf.model_, clf.schema_
    numbers = sum(np.prod(variable.shape(clf.coords())) for variable in model.variables.values())
    require_memory(24.0 * numbers * size, f"Keeping {size:,} draws from the prior", "Ask for fewer.")
    if isinstance(model, HasPrior) and not priors:
        return Posterior(draw_prior(model, clf.coords(), size, rng), 1)
    import pymc as pm

    graph = graph_of(clf, rows, priors)
    for name in graph.own_variables:
        if graph[name] in (*graph.potentials, *graph.observed_RVs):
            raise InputError(f"The prior cannot be sampled forwards, which would ignore its term {name!r}.")
    names = [variable.name for variable in graph.unobserved_RVs]
    try:
        with graph_settings():
            values = pm.draw([graph[name] for name in names], max(size, 2), rng, **_INTERPRETED)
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


def workflow_tree(
    fitted: "ModelClassifier | None", twin: "ModelClassifier | None", X: Any, y: Any, rng: np.random.Generator
) -> xr.DataTree:
    """The groups that a fit gives, and those that its `twin` under the prior gives."""
    clf = fitted or twin
    assert clf is not None
    rows, index = clf.labelled_rows(X, y), clf.encode(X)[1].to_flat_index().to_numpy()
    labelled = np.flatnonzero(rows.y != UNLABELLED)
    if not len(labelled):
        raise InputError("y has no labelled rows to check.")
    dim = "obs" if len(labelled) == len(rows) else "labelled_obs"
    coords = clf.coords() | {"obs": index, "labelled_obs": index[labelled]}
    schema, across = clf.schema_, clf.schema_.cell_dim
    coords, cells = coords | {"column": schema.features}, (("obs", across), schema.select(X).values)
    labels = {"y": (dim, rows.y[labelled])}
    groups = {"observed_data": xr.Dataset(labels | ({"x": cells} if clf.models_features else {}))}
    if not clf.models_features:
        groups["constant_data"] = xr.Dataset({"x": cells})
    groups = {name: g.assign_coords({d: coords[str(d)] for d in g.dims}) for name, g in groups.items()}

    def replicates(source: Any) -> xr.Dataset:
        chains, draws = source.sample_shape()
        each_row = 8.0 * chains * draws * (3 * (rows.n_features + len(schema.kept)) * clf.models_features + 6)
        require_memory(each_row * len(rows), f"to_idata on {len(rows):,} rows", "Pass a sample of the rows.")
        arrays: dict[str, Any] = {"y": ((dim,), _draw_labels(source, rows.take(labelled), rng))}
        if clf.models_features:
            arrays["x"] = ("obs", across), source.replicate(rows, chains * draws, rng)
        return by_chain(arrays, chains, coords)

    if fitted is not None:
        groups |= {name: group.to_dataset() for name, group in fitted.idata_.children.items()}
        groups["posterior_predictive"], terms = replicates(fitted), fitted.log_likelihood(X, y)
        conditional = terms["conditional"].isel(obs=labelled).rename(obs=dim)
        # ArviZ refuses a row whose draws all tie, as do those of a class that lies far from the rest.
        conditional = conditional - 1e-200 * terms["draw"]
        groups["log_likelihood"] = terms.assign(conditional=conditional)
        counted = fitted.schema_.n_rows - fitted.schema_.n_unlabelled
        if fitted.schema_.is_weighted or fitted.schema_.class_counts.sum() != counted:
            del groups["log_likelihood"]
            warn(
                "The fit had sample_weight, which ArviZ would ignore, so log_likelihood is left out.",
                DataWarning,
            )
    if twin is not None:
        groups |= {"prior": twin.raw_idata_["posterior"].to_dataset(), "prior_predictive": replicates(twin)}
    if fitted is not None and twin is not None:
        groups["log_prior"] = _log_prior(fitted, rows)
    return xr.DataTree.from_dict(groups)


def _draw_labels(clf: "ModelClassifier", rows: Rows, rng: np.random.Generator) -> Ints:
    """(draw, row), each given its row's features, under the class shares of the training rows."""
    predictor, labels = clf.predictor(), np.empty((int(np.prod(clf.sample_shape())), len(rows)), np.int64)
    for start in range(0, len(rows), clf.block_rows()):
        block = slice(start, start + clf.block_rows())
        labels[:, block] = draw_labels(predictor(rows.take(block)).probability.swapaxes(1, 2), rng)
    return labels


def _log_prior(clf: "ModelClassifier", rows: Rows) -> xr.Dataset:
    """Each variable's term in the user's units, at the draws as they were sampled."""
    model, posterior = clf.model_, clf.posterior_
    if clf.priors or not isinstance(model, HasPrior):
        import pymc as pm

        with graph_of(clf, rows, clf.priors), graph_settings():
            terms = pm.stats.compute_log_prior(
                clf.raw_idata_,
                extend_inferencedata=False,
                progressbar=False,
                compile_kwargs=dict(_INTERPRETED),
            )
        return xr.Dataset({name: term.sum(term.dims[2:]) for name, term in terms.data_vars.items()})
    each = pd.DataFrame([log_prior(model, posterior.at(draw)) for draw in range(posterior.size)])
    lost = {name: log_jacobian(model.variables[name], clf.coords(), clf.schema_.scale) for name in each}
    return by_chain({name: ((), each[name].to_numpy() - lost[name]) for name in each}, posterior.chains, {})
