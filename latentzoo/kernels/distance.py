"""The invariant distance of a composition: choosing how to compute it, and filling the matrix in tiles."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.euclidean import project_out, squared_euclidean
from latentzoo.kernels.geometric import Reflection, Shift
from latentzoo.kernels.search import Move, Search
from latentzoo.kernels.tangent import TangentDistance
from latentzoo.kernels.transformation import Finite, OneParameter, RowMap, Transformation
from latentzoo.memory import require_memory

type SquaredDistance = Callable[[Floats, Floats], Floats]


def squared_distance_matrix(
    X: Floats, Y: Floats, steps: Sequence[Transformation], penalty: float, resolution: int | None
) -> Floats:
    """D^2 between all rows. Working in tiles keeps temporaries in the cache, and the peak near one matrix."""
    for step, rows in product(steps, (X,) if X is Y else (X, Y)):
        step.check(rows)
    if len(X) * len(Y) > 10**6:  # asking the system takes longer than a small matrix does
        require_memory(
            8 * len(X) * len(Y),
            f"A Gram matrix of {len(X):,} by {len(Y):,} rows",
            "Use fewer training rows, or predict in batches.",
        )
    measure = choose_method(steps, penalty, resolution)
    side = 64 if any(isinstance(step, TangentDistance) for step in steps) else 256
    squared = np.empty((len(X), len(Y)))
    for top in range(0, len(X), side):
        for left in range(top if X is Y else 0, len(Y), side):
            rows_here, columns_here = slice(top, top + side), slice(left, left + side)
            tile = measure(X[rows_here], Y[columns_here])
            if X is Y and top == left:
                tile = np.minimum(tile, tile.T)
                np.fill_diagonal(tile, 0)
            elif X is Y:
                squared[columns_here, rows_here] = tile.T
            squared[rows_here, columns_here] = tile
    return squared


def choose_method(steps: Sequence[Transformation], penalty: float, resolution: int | None) -> SquaredDistance:
    """A closed form if there is one, and otherwise a search over as few parameters as possible."""
    steps = [step for step in steps if not (isinstance(step, OneParameter) and step.bounds == (0, 0))]
    if not steps:
        return squared_euclidean
    first, *rest = steps
    if not rest and first.has_closed_form(penalty):
        return partial(first.squared_distances, penalty=penalty)
    if isinstance(first, Finite):
        measure = choose_method(rest, penalty, resolution)
        return _best_of(
            [
                (penalty * (x_cost + y_cost), partial(_after_maps, measure, x_map, y_map))
                for (x_cost, x_map), (y_cost, y_map) in product(_choices(first), repeat=2)
            ]
        )

    # Free shifts along whole lines that come last amount to ignoring those directions.
    lines: list[tuple[float, ...]] = []
    while penalty == 0 and steps and isinstance(last := steps[-1], Shift) and _is_unbounded(last):
        lines.append(last.direction)
        steps.pop()
    finish: RowMap = partial(project_out, directions=np.array(lines)) if lines else _unchanged
    if not steps:
        return partial(_after_maps, squared_euclidean, finish, finish)

    _check_searchable(steps)
    low, high = np.array([step.bounds for step in steps if isinstance(step, OneParameter)], dtype=float).T
    return _best_of(
        [
            (penalty * (x_cost + y_cost), Search(move_x, move_y, low, high, penalty, resolution))
            for (x_cost, move_x), (y_cost, move_y) in product(_moves(steps, finish), repeat=2)
        ]
    )


def _check_searchable(steps: Sequence[Transformation]) -> None:
    for step in steps:
        if not isinstance(step, OneParameter | Finite):
            raise InputError(
                f"{type(step).__name__} must come last, and can follow only Reflection or Discrete."
            )
    if any(map(_is_unbounded, steps)) and not all(isinstance(step, Shift | Reflection) for step in steps):
        raise InputError(
            "This composition is searched on a grid, which cannot cover a whole line. Give Shift a finite "
            "low and high, or put it last and use penalty=0."
        )


def _is_unbounded(step: Transformation) -> bool:
    return isinstance(step, Shift) and step.high - step.low == np.inf


def _unchanged(X: Floats) -> Floats:
    return X


def _after_maps(measure: SquaredDistance, x_map: RowMap, y_map: RowMap, X: Floats, Y: Floats) -> Floats:
    return measure(x_map(X), y_map(Y))


def _choices(step: Finite) -> list[tuple[int, RowMap]]:
    return [(0, _unchanged), *((1, row_map) for row_map in step.maps)]


def _moves(steps: Sequence[Transformation], finish: RowMap) -> Iterator[tuple[int, Move]]:
    """The composition as a function of its amounts, once for each way of settling the finite steps."""

    def move(maps: Sequence[RowMap], X: Floats, amounts: Floats) -> Floats:
        next_map, next_amounts = iter(maps), iter(amounts.T)
        for step in steps:
            X = step.move(X, next(next_amounts)) if isinstance(step, OneParameter) else next(next_map)(X)
        return finish(X)

    for chosen in product(*(_choices(step) for step in steps if isinstance(step, Finite))):
        yield sum(cost for cost, _ in chosen), partial(move, [row_map for _, row_map in chosen])


def _best_of(options: Sequence[tuple[float, SquaredDistance]]) -> SquaredDistance:
    """The least of several distances, each with a fixed charge added."""

    def best(X: Floats, Y: Floats) -> Floats:
        charged = (
            (np.sqrt(measure(X, Y)) + charge) ** 2 if charge else measure(X, Y) for charge, measure in options
        )
        return reduce(np.minimum, charged)

    return best
