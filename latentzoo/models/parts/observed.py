"""The last lines of a mixture's graph: the labels and the rows, with each row's component integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.graphs import weigh
from latentzoo.inference.protocol import Table
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import UNLABELLED


@dataclass(frozen=True)
class Marginal:
    """`p(x, y=k) = sum_c joint[k, c] f(x; mean[c], chol[c])` in PyMC, with f Gaussian or Student-t."""

    joint: Any
    mean: Any
    chol: Any
    df: float | None = None
    tables: Sequence[Any] = ()
    """For each column of levels, its table (component, level), which f is multiplied by."""
    one_each: bool = False
    """Whether component k is class k's only one."""

    @staticmethod
    def by_class(
        shape: tuple[int, ...],
        joint: Any,
        mean: Any,
        chol: Any,
        df: float | None = None,
        tables: Sequence[Any] = (),
    ) -> "Marginal":
        """Where each class has components of its own, and `shape` is (class, component, feature)."""
        n_classes, n_each, p = shape
        own = np.repeat(np.eye(n_classes), n_each, axis=1)
        mean, chol = mean.reshape((own.shape[1], p)), chol.reshape((own.shape[1], p, p))
        tables = [each.reshape((own.shape[1], -1)) for each in tables]
        return Marginal(own * joint.ravel(), mean, chol, df, tables, one_each=n_each == 1)

    def observe(self, table: Table) -> None:
        """Add `y`, and `x` given `y`."""
        import pymc as pm

        class_prob, one_gaussian = self.joint.sum(axis=1), self.one_each and self.df is None
        if table.fast and one_gaussian and table.data.is_complete and not self.tables:
            pm.Potential("rows", self._from_statistics(table))
            return
        if table.fast or self.tables or not table.rows.is_complete or (table.rows.weight != 1).any():
            self._observe_unevenly(table)
            return
        y = pm.Categorical("y", class_prob, observed=table.y, dims="obs")
        if one_gaussian:
            pm.MvNormal("x", self.mean[y], chol=self.chol[y], observed=table.x, dims=("obs", "feature"))
        else:
            pm.Mixture(
                "x",
                _given_class(self.joint)[y],
                self._components(),
                observed=table.x,
                dims=("obs", "feature"),
            )

    def probability(self, x: Any, class_prior: Floats | None) -> Any:
        """p(class | features) by Bayes' rule, with the cells that are NaN integrated out."""
        import pytensor.tensor as pt

        joint = self.joint
        if class_prior is not None:
            joint = joint / joint.sum(axis=1, keepdims=True) * class_prior[:, None]
        seen = ~pt.isnan(x)
        x = pt.where(seen, x, 0.0)
        # The first row always counts as one with gaps, since PyTensor cannot factor an empty batch.
        (gappy,) = pt.nonzero((~seen.all(axis=1))[0].set(np.array(True)))
        of_gappy = self._log_density(x[gappy], (seen[gappy], pt.arange(gappy.size)))
        density = self._log_density(x)[:, gappy].set(of_gappy)
        log_joint = pt.logsumexp(pt.log(pt.maximum(joint, 1e-300)) + density.T[:, None], axis=2)
        return pt.special.softmax(pt.where(joint.sum(axis=1) > 0, log_joint, -np.inf), axis=1)

    def _components(self) -> Any:
        import pymc as pm

        if self.df is None:
            return pm.MvNormal.dist(self.mean, chol=self.chol)
        return pm.MvStudentT.dist(nu=np.float64(self.df), mu=self.mean, chol=self.chol)

    def _observe_unevenly(self, table: Table) -> None:
        """For rows with gaps, weights, levels or no label."""
        import pymc as pm
        import pytensor.tensor as pt

        rows, values, df = table.rows, table.values, self.df
        weights, seen = component_weights(table, self.joint, self.tables), ~np.isnan(values)
        if not rows.n_features:
            return
        patterns = None if seen.all() else np.unique(seen, axis=0, return_inverse=True)

        def logp(value: Any, weights: Any, mean: Any, chol: Any) -> Any:
            own = Marginal(None, mean[(0,) * (mean.ndim - 2)], chol[(0,) * (chol.ndim - 3)], df)
            return rows.weight * pt.logsumexp(pt.log(weights) + own._log_density(value, patterns).T, axis=1)

        def random(weights: Floats, mean: Floats, chol: Floats, rng: Any, size: Any) -> Floats:
            mean, chol = mean.reshape(mean.shape[-2:]), chol.reshape(chol.shape[-3:])
            component = draw_component(weights, rng)
            noise = (chol[component] @ rng.standard_normal((*values.shape, 1)))[..., 0]
            stretch = 1 if df is None else np.sqrt(df / rng.chisquare(df, (len(values), 1)))
            return np.asarray(mean[component] + stretch * noise)

        # The density ignores the missing cells, so the column means that stand in for them have no effect.
        pm.CustomDist(
            "x", weights, self.mean, self.chol, logp=logp, random=random, signature="(c),(c,p),(c,p,p)->(p)",
            observed=np.where(seen, values, table.location), dims=("obs", "feature"),
        )  # fmt: skip

    def _log_density(self, x: Any, patterns: tuple[Any, Any] | None = None) -> Any:
        """(component, row). `patterns` holds the sets of cells that are seen, and which one each row has."""
        import pytensor.tensor as pt

        gap, chol, df = x[None] - self.mean[:, None], self.chol, self.df
        if patterns is None:
            whitened, n_seen = pt.linalg.solve_triangular(chol, gap.mT, lower=True, b_ndim=2), x.shape[1]
            distance, log_det = (whitened**2).sum(axis=1), _log_det(chol)[:, None]
        else:
            # Within a pattern, a missing cell becomes an independent unit normal that is observed at zero.
            seen, own = patterns
            both = seen[:, :, None] & seen[:, None, :]
            chol = pt.linalg.cholesky((chol @ chol.mT)[:, None] * both + pt.eye(seen.shape[1]) * ~both)
            whitened = pt.linalg.solve_triangular(chol[:, own], gap * seen[own], lower=True, b_ndim=1)
            distance, log_det, n_seen = (
                (whitened**2).sum(axis=2),
                _log_det(chol)[:, own],
                seen[own].sum(axis=1),
            )
        if df is None:
            return -(distance + log_det + n_seen * np.log(2 * np.pi)) / 2
        nu = np.float64(df)
        constant = pt.gammaln((nu + n_seen) / 2) - pt.gammaln(nu / 2) - n_seen / 2 * np.log(nu * np.pi)
        return constant - log_det / 2 - (nu + n_seen) / 2 * pt.log1p(distance / nu)

    def _from_statistics(self, table: Table) -> Any:
        """The log likelihood of one Gaussian a class, at a cost that does not grow with the rows."""
        import pytensor.tensor as pt

        from latentzoo.numerics.statistics import class_statistics  # loads Numba

        _, count, total, scatter, _ = class_statistics(table.data)
        centre = total / np.maximum(count, 1e-300)[:, None]
        variances, axes = np.linalg.eigh(scatter - total[:, :, None] * centre[:, None, :])
        within = table.scale[:, None] * axes * np.sqrt(np.maximum(variances, 0))[:, None]
        offset = np.sqrt(count)[:, None] * (table.location + table.scale * centre - self.mean)
        spread = pt.concatenate([within, offset[:, :, None]], axis=2)
        distance = (pt.linalg.solve_triangular(self.chol, spread, lower=True, b_ndim=2) ** 2).sum()
        constant = _log_det(self.chol) + table.data.n_features * np.log(2 * np.pi)
        return (count * (pt.log(self.joint.sum(axis=1)) - constant / 2)).sum() - distance / 2


def component_weights(table: Table, joint: Any, tables: Sequence[Any]) -> Any:
    """Add `y`, and `levels` given `y`. Gives the components' probabilities (row, component) given both."""
    import pymc as pm
    import pytensor.tensor as pt

    rows = table.rows
    labelled, seen = np.flatnonzero(rows.y != UNLABELLED), rows.levels != UNSEEN
    pm.modelcontext(None).add_coord("labelled_obs", labelled)
    y = pm.Categorical("y", joint.sum(axis=1), observed=rows.y[labelled], dims="labelled_obs")
    weigh("label_weights", y, rows.weight[labelled])
    # A row without a label takes the last line of this table: the weights over all classes.
    choices = pt.concatenate([_given_class(joint), pt.maximum(joint.sum(axis=0), 1e-300)[None]])
    weights = choices[pt.as_tensor(rows.y)[labelled].set(y)]
    if not tables:
        return weights
    side_by_side, starts = pt.concatenate(tables, axis=1), rows.layout.starts

    def log_joint(levels: Any, weights: Any, chances: Any, *_: Any) -> Any:
        log_chances = pt.log(pt.maximum(chances[(0,) * (chances.ndim - 2)], 1e-300)).T
        return pt.log(weights) + (log_chances[levels + starts[:-1]] * seen[:, :, None]).sum(axis=1)

    def random(weights: Floats, chances: Floats, _: Any, rng: Any, size: Any) -> Any:
        own = chances.reshape(chances.shape[-2:])[draw_component(weights, rng)]
        return np.stack([draw_component(part, rng) for part in np.split(own, starts[1:-1], axis=-1)], axis=-1)

    # The density ignores the missing cells, so the level that stands in for them has no effect.
    levels = pm.CustomDist(
        "levels", weights, side_by_side, starts[:-1], signature="(c),(c,l),(t)->(t)", dtype="int64",
        logp=lambda *given: rows.weight * pt.logsumexp(log_joint(*given), axis=1),
        random=random, observed=np.maximum(rows.levels, 0), dims=("obs", "table"),
    )  # fmt: skip
    return pt.maximum(pt.special.softmax(log_joint(levels, weights, side_by_side), axis=1), 1e-300)


def draw_component(weights: Floats, rng: np.random.Generator) -> Any:
    """A position along the last axis."""
    return rng.multinomial(1, weights / weights.sum(axis=-1, keepdims=True)).argmax(axis=-1)


def _given_class(joint: Any) -> Any:
    import pytensor.tensor as pt

    # The logarithm of an exact zero would make the gradient NaN.
    return pt.maximum(joint / joint.sum(axis=1, keepdims=True), 1e-300)


def _log_det(chol: Any) -> Any:
    import pytensor.tensor as pt

    return 2 * pt.log(pt.diagonal(chol, axis1=-2, axis2=-1)).sum(axis=-1)
