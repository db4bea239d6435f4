"""The classes that may appear in a saved file, each under a name that never changes."""

from collections.abc import Callable

CLASSES: dict[str, type] = {}
NAMES: dict[type, str] = {}


def storable[T](name: str) -> Callable[[type[T]], type[T]]:
    """Allow a dataclass or an estimator in saved files.

    A dataclass is saved as its fields, and an estimator as its arguments and what it has learnt.
    Those names are part of the file format: renaming one needs a migration.
    """

    def register(cls: type[T]) -> type[T]:
        CLASSES[name], NAMES[cls] = cls, name
        return cls

    return register
