"""Write down the names, arguments and flags of a release, one to a line.

    PYTHONPATH=<a checkout of the release> python tests/released/record.py

An entry is a list of arguments as Python writes them, which may grow, or else text that must stay the same.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import typer

import latentzoo as lz
from latentzoo.cli import app
from latentzoo.storage.registry import CLASSES

type Entry = str | list[str]
type Entries = Iterator[tuple[str, Entry]]

RECORD = Path(__file__).with_name("interface.json")
DOTTED_PATHS = (
    "latentzoo.estimators.base.ZooClassifier",
    "latentzoo.estimators.fitted_model.ModelClassifier",
    "latentzoo.estimators.generative.GenerativeClassifier",
    "latentzoo.estimators.explaining.Explaining",
    "latentzoo.estimators.calibrators.network.NetworkClassifier",  # a saved Pipeline names this module
    "latentzoo.files.read_features",
)


def describe(*, inherited: bool = False) -> dict[str, Entry]:
    """The interface of the importable package. `inherited` adds what its classes take from other packages."""
    entries = dict(_public("latentzoo", lz, inherited))  # which also enrols the storable classes
    for path in DOTTED_PATHS:
        try:
            item = pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            continue  # the comparison reports it
        entries.update(_public(path, item, inherited))
    entries.update(_commands("command latentzoo", typer.main.get_command(app)))
    return entries | dict(_storables()) | dict(_short_names())


def _public(path: str, item: Any, inherited: bool) -> Entries:
    if inspect.ismodule(item):
        yield path, "module"
        for name in sorted(item.__all__):
            if hasattr(item, name):
                yield from _public(f"{path}.{name}", getattr(item, name), inherited)
    elif inspect.isclass(item):
        yield path, f"subclass of {item.__base__.__name__}" if issubclass(item, Exception) else "class"
        yield from _members(path, item, inherited)
    else:
        yield path, _arguments(item) if callable(item) else "attribute"


def _members(path: str, cls: type, inherited: bool) -> Entries:
    owners = [base for base in cls.__mro__ if inherited or base.__module__.startswith("latentzoo")]
    members = {name: member for base in reversed(owners) for name, member in vars(base).items()}
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for name in sorted({*members, *fields, *getattr(cls, "_fields", ())}):
        if name.startswith("_") and name not in ("__init__", "__new__", "__call__"):
            continue
        if name.startswith("set_") and name.endswith("_request"):
            continue  # scikit-learn writes these into every subclass
        member = None if name in fields else getattr(cls, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield f"{path}.{name}", _arguments(member)
        elif name in fields or inspect.isdatadescriptor(member) or hasattr(member, "__get__"):
            yield f"{path}.{name}", "attribute"


def _arguments(function: Any) -> list[str]:
    words, parameters = [], list(inspect.signature(function).parameters.values())
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(str(parameter.replace(annotation=parameter.empty)))
    if n_unnamed := sum(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters):
        words.insert(n_unnamed, "/")
    return words


def _commands(path: str, command: Any) -> Entries:
    arguments, flags = [], []
    for parameter in command.get_params(typer.Context(command, **command.context_settings)):
        default = "" if parameter.required else f"={parameter.default!r}"
        if parameter.param_type_name == "argument":
            arguments.append(f"{parameter.metavar or parameter.name}{default}")
        else:
            value = "" if parameter.is_flag else " VALUE..." if parameter.multiple else " VALUE"
            flags += [f"{flag}{value}{default}" for flag in (*parameter.opts, *parameter.secondary_opts)]
    yield path, [*arguments, "*", *sorted(flags)]
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)


def _storables() -> Entries:
    """A file holds fields by name, so their order is free, and a new one needs a default."""
    for name, cls in sorted(CLASSES.items()):
        yield (
            f"storable {name}",
            ["*", *sorted(_arguments_by_name(cls))] if dataclasses.is_dataclass(cls) else "class",
        )


def _arguments_by_name(cls: type) -> list[str]:
    """A file holds every field that its release had, so it never depends on what a default was."""
    return [re.sub(r"=.*", "=...", word) for word in _arguments(cls) if word != "*"]


def _short_names() -> Entries:
    # Release 0.1.0 keeps its catalogue in `evaluation`.
    catalogue = import_module(
        "latentzoo.catalogue" if find_spec("latentzoo.catalogue") else "latentzoo.evaluation.catalogue"
    )
    for name, (class_name, arguments) in (catalogue.CLASSIFIERS | catalogue.CALIBRATORS).items():
        settings = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        yield f"short name {name}", f"{class_name}({settings})"


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in describe().items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Recorded {len(lines)} entries from {Path(lz.__file__).parent}.")
