"""What the dataclasses of the priors share: their checks, and making them weaker or stronger."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from latentzoo.arguments import check_positive
from latentzoo.errors import InputError

type Flat = Literal["flat"]
"""In place of a prior, on an estimator and on a model alike: maximum likelihood."""


class PriorSettings:
    """The base of the priors' dataclasses, whose fields are numbers above zero.

    A field named `concentration` may also have a number for each class.
    """

    strength: ClassVar[dict[str, float]]
    """The power of a factor by which each field is multiplied when the prior is made stronger."""
    may_be_zero: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "concentration" and (isinstance(value, Mapping) or np.ndim(value) == 1):
                # A copy in plain types, so that two priors can be compared and saved.
                by_label = hasattr(value, "items")
                numbers = [number for _, number in value.items()] if by_label else list(value)
                for number in numbers:
                    check_positive("Each entry of concentration", number)
                plain = tuple(map(float, numbers))
                object.__setattr__(
                    self, name, dict(zip(value.keys(), plain, strict=True)) if by_label else plain
                )
            else:
                check_positive(name, value, zero=name in self.may_be_zero)

    def scaled(self, factor: float) -> Self:
        """A prior `factor` times as strong."""
        check_positive("factor", factor)

        def times(value: Any, power: float) -> Any:
            if isinstance(value, dict):
                return {label: times(each, power) for label, each in value.items()}
            if isinstance(value, tuple):
                return tuple(times(each, power) for each in value)
            return value * factor**power if power > 0 else value / factor**-power

        return self._with({name: times(getattr(self, name), power) for name, power in self.strength.items()})

    def for_classes(self, classes: list[Any]) -> Self:
        """The same prior, with a concentration that was given by class put in the order of `classes`."""
        given = getattr(self, "concentration", None)
        if isinstance(given, dict):
            if absent := [label for label in classes if label not in given]:
                raise InputError(f"concentration lacks the class {absent[0]!r}. The classes are {classes}.")
            return self._with({"concentration": tuple(given[label] for label in classes)})
        if isinstance(given, tuple) and len(given) != len(classes):
            raise InputError(
                f"concentration has {len(given)} numbers, but the classes are {classes}. Give one for each, "
                "or a dict by label."
            )
        return self

    def _with(self, changes: dict[str, Any]) -> Self:
        return type(self)(**vars(self) | changes)


def check_prior(prior: Any, kind: type | None, samples: bool) -> None:
    """Refuse what is neither None, "flat" nor of this kind; and "flat" for an engine that samples."""
    flat = isinstance(prior, str) and prior == "flat"
    if not (flat or prior is None or (kind is not None and isinstance(prior, kind))):
        raise InputError(
            f'prior must be None, "flat" or a {getattr(kind, "__name__", "prior")}, not {prior!r}.'
        )
    if flat and samples:
        raise InputError(
            'prior="flat" gives maximum likelihood and has no posterior to sample. '
            'Use it with inference="em", or use the default prior.'
        )
