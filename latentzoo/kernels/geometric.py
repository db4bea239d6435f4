"""Shifts, rotations, reflections and scalings, with their distances in closed form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latentzoo.arguments import check_count
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.euclidean import squared_euclidean, squared_lengths
from latentzoo.kernels.inputs import as_vector, check_length, check_range
from latentzoo.kernels.transformation import Finite, OneParameter, RowMap


@dataclass(init=False)
class Shift(OneParameter):
    """`x + a * direction`, for a from `low` to `high`: a whole line by default. The cost is |a|."""

    direction: tuple[float, ...]
    low: float
    high: float

    def __init__(self, direction: ArrayLike, low: float = -np.inf, high: float = np.inf) -> None:
        check_range(low, high, "Shift")
        self.direction, self.low, self.high = _as_direction(direction, "The direction of Shift"), low, high

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def check(self, X: Floats) -> None:
        check_length(self.direction, X.shape[1], "The direction of Shift")

    def move(self, X: Floats, amounts: Floats) -> Floats:
        return X + np.outer(amounts, self.direction)

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        length = float(np.linalg.norm(self.direction))
        price = penalty / length  # of moving by one unit of distance
        if price >= 1:
            return squared_euclidean(X, Y)
        unit = np.array(self.direction) / length
        x_along, y_along = X @ unit, Y @ unit
        across = squared_euclidean(X - np.outer(x_along, unit), Y - np.outer(y_along, unit))
        reach = (self.high - self.low) * length  # both rows move, in opposite directions
        if penalty == 0 and reach == np.inf:
            return across
        along = np.abs(np.subtract.outer(x_along, y_along))
        if penalty == 0:
            return np.asarray(across + (along - np.minimum(along, reach)) ** 2)
        # Closing the gap stops paying where the slope of the distance has fallen to the price.
        moved = np.clip(along - np.sqrt(across) * (price / np.sqrt(1 - price**2)), 0, reach)
        return np.asarray((np.sqrt(across + (along - moved) ** 2) + price * moved) ** 2)


@dataclass(init=False)
class Rotation(OneParameter):
    """Rotations by `low` to `high` radians: every angle by default. The cost is the size of the angle.

    `plane` gives the positions of the two columns that turn, and is needed if there are more than two.
    `center` is the fixed point, with one entry per column; zero by default.
    """

    low: float
    high: float
    plane: tuple[int, int] | None
    center: tuple[float, ...] | None

    def __init__(
        self,
        low: float = -np.pi,
        high: float = np.pi,
        *,
        plane: tuple[int, int] | None = None,
        center: ArrayLike | None = None,
    ) -> None:
        check_range(low, high, "Rotation")
        if max(-low, high) > 2 * np.pi + 1e-3:
            raise InputError(f"Rotation takes radians, but {low:g} to {high:g} goes beyond a full turn.")
        if plane is not None:
            if np.shape(plane) != (2,) or plane[0] == plane[1]:
                raise InputError(f"plane must be the positions of two different columns, not {plane!r}.")
            for column in plane:
                check_count("Each column in plane", column, 0)
        self.low, self.high, self.plane, self.center = low, high, plane, _as_center(center)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def check(self, X: Floats) -> None:
        n_features = X.shape[1]
        if self.plane is None and n_features != 2:
            raise InputError(
                f"Rotation turns two columns, but the data has {n_features}. Choose two with plane=(i, j), "
                "or use TangentDistance for images."
            )
        if self.plane is not None and max(self.plane) >= n_features:
            raise InputError(f"Rotation has plane={self.plane}, but the data has {n_features} columns.")
        check_length(self.center, n_features, "center")

    def move(self, X: Floats, amounts: Floats) -> Floats:
        i, j = self.plane or (0, 1)
        moved = X - _offset(self.center)
        turned = (moved[:, i] + 1j * moved[:, j]) * np.exp(1j * amounts)
        moved[:, i], moved[:, j] = turned.real, turned.imag
        return moved + _offset(self.center)

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        # At an angle psi apart, the squared distance is `aligned + 4 r r' sin(psi / 2)^2`.
        x_radius, x_angle, x_aligned = self._polar(X)
        y_radius, y_angle, y_aligned = self._polar(Y)
        aligned = squared_euclidean(x_aligned, y_aligned)
        reach = min(self.high - self.low, np.pi)
        if penalty == 0 and reach == np.pi:
            return aligned
        swing = np.outer(4 * x_radius, y_radius)
        sine = _half_angle_sines(x_angle, y_angle)
        # The sine of half the angle that is left after the largest allowed turn, or a negative number.
        at_reach = sine * np.cos(reach / 2) - _half_angle_sines(x_angle + np.pi, y_angle) * np.sin(reach / 2)
        if penalty == 0:
            return np.asarray(aligned + swing * np.maximum(at_reach, 0) ** 2)

        # Turn as far as it pays and is allowed. Where no turn pays, the last line keeps the plain distance.
        remaining = _balancing_sine(aligned, swing, penalty)
        np.maximum(remaining, at_reach, out=remaining)
        np.minimum(remaining, sine, out=remaining)
        half_turn = np.abs(x_angle[:, None] / 2 - y_angle / 2)
        np.minimum(half_turn, np.pi - half_turn, out=half_turn)
        half_turn -= np.arcsin(remaining.clip(0, 1))
        turned = np.sqrt(aligned + swing * remaining**2)
        turned += 2 * penalty * np.abs(half_turn, out=half_turn)
        return np.asarray(np.minimum(turned**2, aligned + swing * sine**2))

    def _polar(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Radii, angles, and the rows turned to angle zero."""
        i, j = self.plane or (0, 1)
        aligned = X - _offset(self.center)
        radius, angle = np.hypot(aligned[:, i], aligned[:, j]), np.arctan2(aligned[:, j], aligned[:, i])
        aligned[:, i], aligned[:, j] = radius, 0
        return radius, angle, aligned


@dataclass(init=False)
class Reflection(Finite):
    """A mirror through `center` (zero by default). Reflecting costs one.

    `normal` is a vector at right angles to the mirror, or the position of the column that changes sign.
    In the plane, the default is reflection in the y axis.
    """

    normal: int | tuple[float, ...]
    center: tuple[float, ...] | None

    def __init__(self, normal: int | ArrayLike = 0, *, center: ArrayLike | None = None) -> None:
        if isinstance(normal, int | np.integer):
            check_count("The column of Reflection", normal, 0)
            self.normal = int(normal)
        else:
            self.normal = _as_direction(normal, "The normal of Reflection")
        self.center = _as_center(center)

    @property
    def maps(self) -> tuple[RowMap, ...]:
        return (self._reflect,)

    def check(self, X: Floats) -> None:
        if isinstance(self.normal, tuple):
            check_length(self.normal, X.shape[1], "The normal of Reflection")
        elif self.normal >= X.shape[1]:
            raise InputError(f"Reflection flips column {self.normal}, but the data has {X.shape[1]} columns.")
        check_length(self.center, X.shape[1], "center")

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        # A mirror keeps distances, so reflecting both rows gains nothing, and either one will do.
        mirrored = squared_euclidean(self._reflect(X), Y)
        if penalty:
            mirrored = (np.sqrt(mirrored) + penalty) ** 2
        return np.minimum(squared_euclidean(X, Y), mirrored, out=mirrored)

    def _reflect(self, X: Floats) -> Floats:
        if isinstance(self.normal, tuple):
            unit = np.array(self.normal) / np.linalg.norm(self.normal)
        else:
            unit = np.eye(1, X.shape[1], self.normal)[0]
        return np.asarray(X - 2 * np.outer((X - _offset(self.center)) @ unit, unit))


@dataclass(init=False)
class Scaling(OneParameter):
    """Multiplying a row by a factor from `low` to `high`, about `center`. The cost is |factor - 1|.

    Both rows of a pair may shrink, so without a penalty no distance exceeds `low` times the plain one.
    """

    low: float
    high: float
    center: tuple[float, ...] | None

    def __init__(self, low: float = 0.5, high: float = 2.0, *, center: ArrayLike | None = None) -> None:
        check_range(low, high, "Scaling", identity=1)
        if low <= 0 or high == np.inf:
            raise InputError(
                f"Scaling needs positive, finite factors, not {low:g} to {high:g}. To ignore all size, "
                "divide each row by its length with scikit-learn's Normalizer."
            )
        self.low, self.high, self.center = low, high, _as_center(center)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low - 1, self.high - 1

    def check(self, X: Floats) -> None:
        check_length(self.center, X.shape[1], "center")

    def move(self, X: Floats, amounts: Floats) -> Floats:
        return X + amounts[:, None] * (X - _offset(self.center))

    def has_closed_form(self, penalty: float) -> bool:
        return penalty == 0

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        # Shrinking both rows together always helps, and lengthening the longer one never does. So the
        # longer row takes the factor `low`, and the shorter goes as near to its projection as it may.
        x_length, x_unit = _lengths_and_units(X - _offset(self.center))
        y_length, y_unit = _lengths_and_units(Y - _offset(self.center))
        chord = squared_euclidean(x_unit, y_unit)
        longer, shorter = (
            self.low * np.maximum.outer(x_length, y_length),
            np.minimum.outer(x_length, y_length),
        )
        shorter = np.minimum(np.maximum(longer * (1 - chord / 2), self.low * shorter), self.high * shorter)
        return np.asarray((longer - shorter) ** 2 + longer * shorter * chord)


def _as_direction(values: ArrayLike, name: str) -> tuple[float, ...]:
    direction = as_vector(values, name)
    if np.linalg.norm(direction) == 0:
        raise InputError(f"{name} is zero, so it points nowhere.")
    return direction


def _as_center(center: ArrayLike | None) -> tuple[float, ...] | None:
    return None if center is None else as_vector(center, "center")


def _offset(center: tuple[float, ...] | None) -> Floats:
    return np.array(0.0 if center is None else center)


def _half_angle_sines(x_angle: Floats, y_angle: Floats) -> Floats:
    """|sin((x - y) / 2)| for all pairs. The addition formula spares a sine per pair."""
    left = np.array([np.sin(x_angle / 2), np.cos(x_angle / 2)])
    return np.asarray(np.abs(left.T @ np.array([np.cos(y_angle / 2), -np.sin(y_angle / 2)])))


def _balancing_sine(aligned: Floats, swing: Floats, penalty: float) -> Floats:
    """The sin(psi / 2) at which the distance grows with psi as fast as the penalty for turning falls.

    Its square is the smaller root of a quadratic, taken in the form that does not cancel.
    """
    excess, product = swing - 4 * penalty**2, 16 * penalty**2 * aligned
    divisor = np.sqrt(np.abs(excess**2 - product))
    divisor += excess
    divisor *= 2 * swing
    product /= divisor.clip(1e-100, np.inf, out=divisor)
    return np.sqrt(product, out=product)


def _lengths_and_units(X: Floats) -> tuple[Floats, Floats]:
    lengths = np.sqrt(squared_lengths(X))
    return lengths, X / np.where(lengths > 0, lengths, 1)[:, None]
