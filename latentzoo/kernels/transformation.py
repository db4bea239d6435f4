"""The kinds of transformation set. Each contains the identity, and gives the others a cost."""

from collections.abc import Callable

from latentzoo.arrays import Floats

type RowMap = Callable[[Floats], Floats]


class Transformation:
    """A set T of maps that leave the meaning of a row unchanged."""

    def check(self, X: Floats) -> None:
        """Refuse rows that the maps cannot act on."""

    def has_closed_form(self, penalty: float) -> bool:
        """Whether `squared_distances` is available at this penalty."""
        return True

    def squared_distances(self, X: Floats, Y: Floats, penalty: float) -> Floats:
        """For all pairs, the square of `min over t, t' of |t x - t' y| + penalty (cost(t) + cost(t'))`."""
        raise NotImplementedError


class OneParameter(Transformation):
    """Maps indexed by an amount a. Zero is the identity, and the cost is |a|."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest amount."""
        raise NotImplementedError

    def move(self, X: Floats, amounts: Floats) -> Floats:
        """Transform each row by its own amount."""
        raise NotImplementedError


class Finite(Transformation):
    """The identity and a few other maps, each of cost one."""

    @property
    def maps(self) -> tuple[RowMap, ...]:
        """The maps other than the identity."""
        raise NotImplementedError
