"""The groups of a Bayesian workflow, for ArviZ."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.arguments import check_count, read_seed
from latentzoo.arrays import Ints, Seed
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.fitting.fit import by_block
from latentzoo.fitting.run import ModelFit, ModelSpec
from latentzoo.inference.graphs import graph_settings
from latentzoo.inference.priors import log_prior
from latentzoo.inference.protocol import HasPrior
from latentzoo.inference.results import by_chain, log_jacobian, row_names
from latentzoo.memory import require_memory
from latentzoo.predictive.decisions import draw_labels
from latentzoo.queries.graphs import INTERPRETED, graph_of, under_prior
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import UNLABELLED, Rows


def log_likelihood(fit: ModelFit, data: Dataset) -> xr.Dataset:
    """See `ModelClassifier.log_likelihood`."""
    rows, predictor, draws = fit.spec.labelled(fit.schema, data), fit.predictor(), fit.posterior.draws
    require_memory(32.0 * fit.n_draws * len(rows), "log_likelihood", "Pass fewer rows at a time.")
    blocks = by_block(
        rows, lambda part: fit.log_likelihoods(draws, predictor(part), part), fit.n_draws, fit.spec.n_jobs
    )
    arrays = {
        name: (("obs",), part) for name, part in zip(("joint", "conditional"), np.dstack(blocks), strict=True)
    }
    return by_chain(arrays, fit.shape[0], {"obs": row_names(data.index)})


def to_idata(
    spec: ModelSpec, fit: ModelFit | None, X: Any, y: Any, prior_draws: int, random_state: Seed
) -> xr.DataTree:
    """See `ModelClassifier.to_idata`."""
    check_count("prior_draws", prior_draws)
    rng = read_seed(spec.random_state if random_state is None else random_state)
    if fit is None:
        return _tree(None, under_prior(spec, None, X, y, prior_draws, rng), X, y, rng)
    try:
        if not fit.posterior.prior_is_known:
            raise InputError("The draws came from another graph, whose prior is not known.")
        twin = under_prior(spec, fit, X, y, prior_draws, rng)
    except InputError as reason:
        fit.encode(Dataset.read(X, y, classes=fit.classes))  # a bad table is refused, whatever the prior
        warn(f"The groups about the prior are left out. {reason}", DataWarning)
        twin = None
    return _tree(fit, twin, X, y, rng)


def _tree(
    fit: ModelFit | None, twin: ModelFit | None, X: Any, y: Any, rng: np.random.Generator
) -> xr.DataTree:
    """The groups that a fit gives, and those that its `twin` under the prior gives."""
    either = fit or twin
    assert either is not None
    schema, data = either.schema, Dataset.read(X, y, classes=either.classes)
    rows, across = either.spec.labelled(schema, data), schema.cell_dim
    index = row_names(data.index)
    if not len(labelled := np.flatnonzero(rows.y != UNLABELLED)):
        raise InputError("y has no labelled rows to check.")
    dim = "obs" if len(labelled) == len(rows) else "labelled_obs"
    coords = either.coords | {"obs": index, "labelled_obs": index[labelled], "column": schema.features}
    labels, cells = {"y": (dim, rows.y[labelled])}, {"x": (("obs", across), schema.select(data).values)}
    groups = {"observed_data": xr.Dataset(labels | (cells if either.models_features else {}))}
    if not either.models_features:
        groups["constant_data"] = xr.Dataset(cells)
    groups = {name: g.assign_coords({d: coords[str(d)] for d in g.dims}) for name, g in groups.items()}

    def replicates(source: ModelFit) -> xr.Dataset:
        each_row = (
            8.0 * source.n_draws * (3 * (rows.n_features + len(schema.kept)) * source.models_features + 6)
        )
        require_memory(each_row * len(rows), f"to_idata on {len(rows):,} rows", "Pass a sample of the rows.")
        arrays: dict[str, Any] = {"y": ((dim,), _draw_labels(source, rows.take(labelled), rng))}
        if source.models_features:
            arrays["x"] = ("obs", across), source.replicate(rows, source.n_draws, rng)
        return by_chain(arrays, source.shape[0], coords)

    if fit is not None:
        groups |= {name: group.to_dataset() for name, group in fit.idata.children.items()}
        groups["posterior_predictive"], terms = replicates(fit), log_likelihood(fit, data)
        conditional = terms["conditional"].isel(obs=labelled).rename(obs=dim)
        # ArviZ refuses a row whose draws all tie, as do those of a class that lies far from the rest.
        groups["log_likelihood"] = terms.assign(conditional=conditional - 1e-200 * terms["draw"])
        if schema.is_weighted:
            del groups["log_likelihood"]
            warn(
                "The fit had sample_weight, which ArviZ would ignore, so log_likelihood is left out.",
                DataWarning,
            )
    if twin is not None:
        prior = twin.datatree(twin.posterior)["posterior"].to_dataset()
        groups |= {"prior": prior, "prior_predictive": replicates(twin)}
    if fit is not None and twin is not None:
        groups["log_prior"] = _log_prior(fit, rows)
    return xr.DataTree.from_dict(groups)


def _draw_labels(fit: ModelFit, rows: Rows, rng: np.random.Generator) -> Ints:
    """(draw, row), each given its row's features, under the class shares of the training rows."""
    predictor = fit.predictor()
    return np.hstack(
        by_block(rows, lambda part: draw_labels(predictor(part).probability.mT, rng), fit.n_draws, 1)
    )


def _log_prior(fit: ModelFit, rows: Rows) -> xr.Dataset:
    """Each variable's term in the user's units, at the draws as they were sampled."""
    model, posterior = fit.model, fit.posterior
    if fit.spec.priors or not isinstance(model, HasPrior):
        import pymc as pm

        with graph_of(fit, rows), graph_settings():
            terms = pm.stats.compute_log_prior(
                fit.datatree(posterior),
                extend_inferencedata=False,
                progressbar=False,
                compile_kwargs=dict(INTERPRETED),
            )
        return xr.Dataset({name: term.sum(term.dims[2:]) for name, term in terms.data_vars.items()})
    each = pd.DataFrame([log_prior(model, posterior.at(draw)) for draw in range(posterior.size)])
    lost = {name: log_jacobian(model.variables[name], fit.coords, fit.schema.scale) for name in each}
    return by_chain({name: ((), each[name].to_numpy() - lost[name]) for name in each}, posterior.chains, {})
