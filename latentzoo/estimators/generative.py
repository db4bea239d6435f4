"""What a model of the features adds to a classifier: simulation, imputation, typicality, memberships."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, check_count, interval_levels, read_seed
from latentzoo.arrays import Floats, Ints, Seed, summarise
from latentzoo.errors import InputError
from latentzoo.estimators.explaining import Estimate, Explaining, Imputed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.em import fit_em, passes_for
from latentzoo.inference.protocol import HasGibbs, Parameters, Predictor, Start, as_draws
from latentzoo.inference.structure import QuickFit, Sizes, SizeSearch
from latentzoo.memory import require_memory
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.partitions import roughly_complete
from latentzoo.numerics.statistics import class_statistics
from latentzoo.parallel import progress
from latentzoo.predictive.imputation import impute, impute_column
from latentzoo.predictive.typicality import Typicality
from latentzoo.tables.coding import Style
from latentzoo.tables.distributed import read_partitioned
from latentzoo.tables.features import is_dask
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import UNLABELLED, Data, Rows, spread_over_classes
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import Reading, read_training

_SEARCH_ROWS = 6000
_UNSEEN_ROWS = 240


class GenerativeClassifier(ModelClassifier, Explaining):
    """A classifier whose model is a mixture over classes and features together."""

    models_features = True

    kinds: Kinds
    class_prior: Any
    max_iter: int
    tol: float
    n_jobs: int | None
    progressbar: bool | None
    init: Any
    select_by: str

    def simulate(self, n_samples: int = 100, *, random_state: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
        """New rows and their labels from the fitted model, each row from its own posterior draw.

        Without a `random_state` of its own, it takes the classifier's.
        """
        check_count("n_samples", n_samples)
        rng = read_seed(self.random_state if random_state is None else random_state)
        mixture = self.mixture()
        require_memory(
            48.0 * n_samples * (len(self.schema_.columns) + 1),
            f"Simulating {n_samples:,} rows",
            "Lower n_samples.",
        )
        rows = mixture.simulate(rng.integers(mixture.n_draws, size=n_samples), rng)
        return self.schema_.restore(rows), pd.Series(self.classes_[rows.y], name=self.schema_.target)

    def typicality(self, X: Any) -> Floats:
        """For each row, the chance that a row from the fitted classes lies at least as far out.

        It is uniform between 0 and 1 for ordinary rows, and near 0 for a specimen unlike any class.
        """
        return self.typicality_of(self.encode(X)[0])

    def impute(self, X: Any, y: Any = None, ci_prob: float = 0.9) -> Imputed:
        """The model's columns of `X`, with each missing cell at its predictive mean and interval ends.

        Labels in `y` sharpen the answer where they are known. A skewed or floored column gets its median.
        A categorical or ordinal one gets its likeliest level, and `probabilities` has every level's chance.
        """
        levels = interval_levels(ci_prob)
        check_is_fitted(self)
        schema, given, rows = self.schema_, self.schema_.select(X), self.schema_.rows(X, y)
        affordable = int(np.clip(2e7 // (len(self.classes_) * max(rows.n_features, 1) ** 2), 4, 100))
        filled, gaps = np.repeat(given.values[None], 3, axis=0), np.isnan(given.values)
        chances = {
            j: 1.0 * (column.level(given.values[:, j])[:, None] == np.arange(len(column.values)))
            for j, column in enumerate(schema.described.values())
            if column.has_levels
        }
        for mixture, own in self._given_labels(self.mixture(affordable), rows):
            if schema.coding is None:
                found = schema.location + schema.scale * impute(mixture, rows.take(own), levels)
                filled[:, own] = np.where(gaps[own], found, given.values[own])
                continue
            for j in np.flatnonzero(gaps[own].any(axis=0)).tolist():
                at = own[gaps[own, j]]
                filled[:, at, j], chance = impute_column(mixture, schema.coding, given.values[at], j, levels)
                if j in chances:
                    chances[j][at] = chance
        result = Imputed(*(schema.frame(part, given.index) for part in filled))
        result.probabilities = {
            name: pd.DataFrame(chances[j], given.index, pd.Index(column.labels))
            for j, (name, column) in enumerate(schema.described.items())
            if j in chances
        }
        return result

    def memberships(
        self, X: Any, y: Any = None, *, level: str = "component", ci_prob: float = 0.9
    ) -> Estimate:
        """The probability that each row came from each component, numbered as in `idata_`.

        The hierarchical mixture also takes `level="group"`. Labels in `y` are used where they are known.
        """
        levels = interval_levels(ci_prob)
        index, rows = self.encode(X)[1], self.schema_.rows(X, y)
        kinds = self.model_.membership_levels(self.classes_.tolist())
        check_choice("level", level, kinds)
        names, owner = kinds[level]
        result = np.empty((3, len(rows), len(names)))
        for mixture, own in self._given_labels(self.mixture(400, aligned=True), rows):
            for block in np.array_split(own, 1 + len(own) // 250):
                shares = np.eye(len(names))[owner].T @ mixture.memberships(rows.take(block))[0]
                result[:, block] = summarise(shares.swapaxes(1, 2), levels)
        return Estimate(*(pd.DataFrame(part, index, pd.Index(names)) for part in result))

    def mixture(self, most: int | None = None, *, aligned: bool = False) -> Mixture:
        """All the draws, or at most so many, in the predictive form and on the standardised scale."""
        check_is_fitted(self)
        posterior = replace(self.posterior_, draws=self.aligned_draws()) if aligned else self.posterior_
        mixture: Mixture = self.model_.mixture(posterior.draws if most is None else posterior.thinned(most))
        return mixture

    def replicate(self, rows: Rows, n_tables: int, rng: np.random.Generator) -> Floats:
        """Cells (table, row, column) with the labels and the gaps of encoded rows, from each draw in turn."""
        cells = self.schema_.cells_of(self.mixture(n_tables).replicate(rows, n_tables, rng))
        return np.where(self.schema_.seen(rows), cells.reshape(n_tables, len(rows), -1), np.nan)

    def typicality_of(self, rows: Rows) -> Floats:
        return Typicality(self.mixture(64), self.schema_, self.n_jobs)(rows)

    def _style(self) -> Style:
        """How the model takes the columns that are not continuous."""
        return "tables"

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Data]:
        reading = Reading(self._style(), self.kinds)
        if not is_dask(X):
            return read_training(X, y, sample_weight, reading=reading)
        schema, data = read_partitioned(X, y, sample_weight, reading)
        if data.is_complete:
            class_statistics(data)  # now, or each chain would make this pass over the partitions for itself
        return schema, data

    def _check_input_features(self, input_features: Any) -> None:
        """What scikit-learn asks of `get_feature_names_out`."""
        check_is_fitted(self)
        columns = self.schema_.columns
        given = columns if input_features is None else list(input_features)
        if self.schema_.named and given != columns:
            raise InputError(f"input_features is not equal to feature_names_in_, which is {columns}.")
        if len(given) != len(columns):
            raise InputError(f"input_features should have length equal to {len(columns)}, not {len(given)}.")

    def _given_labels(self, mixture: Mixture, rows: Rows) -> Iterator[tuple[Mixture, Ints]]:
        """For each label among the rows, the mixture conditioned on it, and the rows that have it."""
        shares = self._class_prior()
        anyone = mixture if shares is None else mixture.with_class_prior(shares)
        for label in np.unique(rows.y):
            yield anyone if label == UNLABELLED else mixture.given(label), np.flatnonzero(rows.y == label)

    def _predictor_under(self, class_prior: Floats) -> Predictor:
        return self.mixture().with_class_prior(class_prior).score

    def _unseen_rows(self, n_watched: int) -> Rows | None:
        if not self.model_.has_modes:
            return None
        # Each run has fitted the training rows closely, but knows nothing of rows simulated by another.
        mixture: Mixture = self.model_.mixture(self.posterior_.thinned(_UNSEEN_ROWS // 4))
        n_rows = min(2 * n_watched, _UNSEEN_ROWS)
        return mixture.simulate(np.arange(n_rows) % mixture.n_draws, np.random.default_rng(0))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if isinstance(getattr(self, "init", None), str):
            check_choice("init", self.init, ("kmeans", "random"))
        check_choice("select_by", getattr(self, "select_by", "log_loss"), ("log_loss", "accuracy"))

    def _require_room(self, data: Data) -> None:
        """Refuse a model whose matrices, one for each class and component, cannot be held."""
        sizes = {name: getattr(self, name) for name in sorted(self._sizes)}
        given = {name: int(size) for name, size in sizes.items() if isinstance(size, Integral)}
        n_cells = data.n_classes * given.get("n_components", 1)
        side = data.n_features + given.get("n_factors", 0)
        depth = min(side, len(data)) if isinstance(data, Rows) and self._needs_no_matrices(data) else side
        require_memory(
            48.0 * n_cells * side * depth + 8.0 * n_cells**2,
            f"A model of {data.n_features:,} features" + "".join(f", {k}={v:,}" for k, v in given.items()),
            f"Lower {' or '.join(given)}, or select fewer features."
            if given
            else "Select fewer features first.",
        )

    def _needs_no_matrices(self, rows: Rows) -> bool:
        """Whether a wide table is fitted without any features x features matrix."""
        return False

    def _starter(self, model: Any, data: Data) -> Start:
        init = getattr(self, "init", "kmeans")
        if isinstance(init, str):
            return lambda rng: model.initial(data, rng, init)
        rows, partition = data.in_memory(), np.asarray(init)
        if partition.shape != (len(rows),) or partition.dtype.kind not in "iu":
            raise InputError(
                f'init must be "kmeans", "random", or a component number for each of {len(rows)} rows.'
            )
        complete, partition = roughly_complete(rows), partition[rows.y != UNLABELLED]
        if (partition < 0).any() or (partition >= model.slots[complete.y]).any():
            raise InputError("init must number the components from 0 to n_components - 1.")
        return lambda rng: model.fitter.from_partition(complete, partition.astype(np.int64), rng)

    def _merit(self, data: Data) -> Callable[[Parameters], float] | None:
        def accuracy(parameters: Parameters) -> float:
            rows = data.sample
            guess = self.model_.predictor(as_draws(parameters))(rows).probability[0].argmax(axis=0)
            return float(rows.weight @ (guess == rows.y))

        return accuracy if getattr(self, "select_by", "") == "accuracy" else None

    def _short_em(self, restarts: int, max_iter: int) -> QuickFit:
        """Averaging restarts steadies a size's score, and is nearer to what a posterior would predict."""

        def fit(model: HasGibbs, rows: Rows, rng: np.random.Generator) -> Parameters:
            most, tol = passes_for(model, min(self.max_iter, max_iter)), max(self.tol, 1e-3)
            fits = [fit_em(model, rows, rng, n_init=1, max_iter=most, tol=tol).draws for _ in range(restarts)]
            return {name: np.concatenate([each[name] for each in fits]) for name in fits[0]}

        return fit

    def _choose_sizes(
        self,
        data: Data,
        build: Callable[[Rows, Sizes], HasGibbs],
        fit: QuickFit,
        explore: Callable[[SizeSearch], object],
        *,
        margin: float = 0.0,
        slack: float = 0.0,
    ) -> Sizes:
        """Let `explore` try sizes by cross-validation, and keep the scores in `search_`."""
        if not isinstance(self.init, str):
            raise InputError(
                "A starting partition in init needs every size given as a number, not as 'auto'."
            )
        rows = data.sample.take(spread_over_classes(data.sample.y, _SEARCH_ROWS))
        with progress("Choosing sizes", None, self.progressbar) as bar:
            search = SizeSearch(build, fit, rows, select_by=self.select_by, n_jobs=self.n_jobs, bar=bar)
            explore(search)
        sizes, self.search_ = search.choose(margin, slack)
        return sizes
