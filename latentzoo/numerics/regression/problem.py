"""From a regression's named variables to its density's point, and back."""

from functools import partial
from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters, Posterior
from latentzoo.inference.scales import GroupScales, HorseshoeScales
from latentzoo.inference.smooth import State
from latentzoo.inference.transport import Grouped
from latentzoo.memory import require_memory
from latentzoo.numerics.densities import Gamma
from latentzoo.numerics.regression.density import CompletedDensity, SummedDensity, contrasts
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import Data, Rows


class Problem:
    """A regression model on its training rows.

    A point has a pool's weights, each part's coefficients, the slopes whose priors were given, and the
    intercept. The slopes are in the coordinates `width * z` of `Slopes`.
    """

    def __init__(self, model: Any, data: Data) -> None:
        rows = (data if isinstance(data, Rows) else data.sample).labelled()
        self.model, self.is_flat, self.is_given = model, isinstance(model.prior, str), model.slopes.is_given
        first = model.complete(rows.take(slice(1)))
        self.widths = {part: basis.shape[1] for part, basis in _bases(model, first.rows, first.x)[0].items()}
        levels = rows.levels[:, model.imputer.tables if model.imputer else []]
        lacking = np.isnan(rows.x).any(axis=1) | (levels == UNSEEN).any(axis=1)
        n_versions = len(rows) + int(lacking.sum()) * (first.versions.shape[1] - 1)
        self.n_rows = n_versions * (1 if isinstance(data, Rows) else data.total_weight / len(rows))
        width = sum(self.widths.values())
        size = width * model.contrasts.shape[1] + rows.n_classes - 1
        require_memory(
            48.0 * size**2 + 48.0 * n_versions * width,
            f"A regression with {size:,} coefficients",
            "Use fewer features, levels or classes, or lower n_basis if the model has it.",
        )
        scales = self._scales(size)
        self.density: Grouped = (
            _density(model, scales, rows)
            if isinstance(data, Rows)
            else SummedDensity(data, partial(_density, model, scales), scales)
        )

    def pack(self, parameters: Parameters) -> State:
        model = self.model
        tables = {part: model.coefficients(parameters, part) for part in model.dims if part != "slope"}
        if model.linear:
            white = model.slopes.widths(parameters) * parameters["slope_z"]
            free = white[~self.is_given]
            tables |= {
                "slope": free if model.span is None else model.span.T @ free,
                "given": white[self.is_given],
            }
        inverse = model.contrasts / (model.contrasts**2).sum(axis=0)
        departures = [parameters["weights_scale"] * parameters["weights_z"]] if model.members else []
        coefficients = [(table @ inverse).ravel() for table in tables.values()]
        point = np.concatenate(
            [*departures, *coefficients, 2 * parameters["intercept"] @ contrasts(model.n_classes)]
        )
        scales = np.r_[
            [parameters[f"{part}_scale"] for part in model.scale_priors], parameters.get("slope_local", [])
        ]
        return State(point) if self.is_flat else State(point, scales)

    def unpack(self, points: Floats, scales: Floats, rng: np.random.Generator | None = None) -> Parameters:
        """The named variables of each point. With `rng` they are draws, and otherwise modes."""
        model, n_members, n_free = self.model, len(self.model.members), self.model.n_classes - 1
        if self.is_flat:  # any scale will do
            scales = np.ones((len(points), len(model.scale_priors)))
        draws = {f"{part}_scale": scale for part, scale in zip(model.scale_priors, scales.T, strict=False)}
        if model.slopes.shrinkage == "horseshoe":
            draws["slope_local"] = scales[:, len(model.scale_priors) :]
        table = (
            points[:, n_members:-n_free].reshape(len(points), -1, model.contrasts.shape[1])
            @ model.contrasts.T
        )
        tables = dict(
            zip(
                self.widths,
                np.split(table, np.cumsum([*self.widths.values()], dtype=int), axis=1),
                strict=False,
            )
        )
        for part in model.dims:
            if part == "slope":
                draws["slope_z"] = self._slope_z(tables["slope"], tables["given"], draws, rng)
            else:
                draws[f"{part}_z"] = tables[part] / draws[f"{part}_scale"][:, None, None]
        if n_members:
            draws["weights_z"] = points[:, :n_members] / draws["weights_scale"][:, None]
        draws["intercept"] = points[:, -n_free:] @ contrasts(model.n_classes).T
        return draws | dict(model.derived(draws))

    def at(self, state: State, rng: np.random.Generator | None = None) -> Parameters:
        return Posterior(self.unpack(state.point[None], state.scales[None], rng), 1).at(0)

    def _scales(self, size: int) -> GroupScales:
        model, priors = self.model, {} if self.is_flat else self.model.scale_priors
        counts = {part: width * model.contrasts.shape[1] for part, width in self.widths.items()}
        sizes = np.array([counts.get(part, len(model.members)) for part in priors], int)
        shapes = np.array([each.alpha if isinstance(each, Gamma) else 1.0 for each in priors.values()])
        means = np.array(
            [each.alpha / each.rate if isinstance(each, Gamma) else each.median for each in priors.values()]
        )
        fixed = np.zeros(len(model.members) + size)
        if not self.is_flat:
            fixed[sizes.sum() :], fixed[1 - model.n_classes :] = 1.0, model.prior.intercept_sd**-2.0
        if model.slopes.shrinkage == "horseshoe":
            return HorseshoeScales(sizes, shapes, means, fixed, self.widths["slope"])
        return GroupScales(sizes, shapes, means, fixed)

    def _slope_z(
        self, free: Floats, given: Floats, draws: Parameters, rng: np.random.Generator | None
    ) -> Floats:
        span, widths = self.model.span, self.model.slopes.widths(draws)[..., ~self.is_given, :]
        z = np.empty((len(free), len(self.is_given), free.shape[2]))
        z[:, self.is_given], z[:, ~self.is_given] = given, (free if span is None else span @ free) / widths
        if span is not None and rng is not None:
            # A new row lies mostly outside the span. Without the prior's doubt there, it would look settled.
            own = self.model.contrasts
            doubt = rng.standard_normal((len(free), len(span), own.shape[1])) @ own.T
            z[:, ~self.is_given] += doubt - span @ (span.T @ doubt)
        return z


def _bases(model: Any, rows: Rows, x: Floats) -> tuple[dict[str, Floats], Floats]:
    """The basis of each stretch of a point, and what the means of the slopes' priors add to each row."""
    bases: dict[str, Floats] = model.bases(rows, x)
    if not model.linear:
        return bases, np.zeros((len(x), 1))
    white, offset = model.slopes.whitened(bases["slope"])
    free, given = white[:, ~model.slopes.is_given], white[:, model.slopes.is_given]
    return bases | {"slope": free if model.span is None else free @ model.span, "given": given}, offset


def _density(model: Any, scales: GroupScales, rows: Rows) -> Grouped:
    completed, x, versions = model.complete(rows := rows.labelled())
    bases, offset = _bases(model, completed, x)
    design = np.hstack([x[:, :0], *bases.values()])
    whole: Any = model.density(completed, design, offset, scales)
    if len(x) == len(rows):
        return whole  # type: ignore[no-any-return]
    means = (sum(each[at] for at in versions.T) / versions.shape[1] for each in (design, offset))
    guide, n_complete = model.density(rows, *means, scales), int(np.sum(versions[:, 0] == versions[:, -1]))
    return CompletedDensity(whole, completed.weight[: len(rows)], n_complete, guide, scales)
