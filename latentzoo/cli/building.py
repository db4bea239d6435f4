"""From `--model`, `--inference` and `--set` to estimators."""

import ast
import dataclasses
import difflib
from collections.abc import Collection, Sequence
from typing import Any

from latentzoo.catalogue import CLASSIFIERS, make_model
from latentzoo.cli.options import Recipe
from latentzoo.errors import InputError
from latentzoo.fitting.foreign import spec_of
from latentzoo.words import listed

_WORDS = {"true": True, "false": False, "none": None}


def build_model(name: str, recipe: Recipe, **columns: Any) -> Any:
    """The named estimator, set up as the options say."""
    return build_models([name], recipe, **columns)[name]


def build_models(names: Sequence[str], recipe: Recipe, **columns: Any) -> dict[str, Any]:
    """The same for several. A setting goes to every model that has it, unless it starts with one's name."""
    check_jobs(recipe.jobs)
    models = {name: make_model(name) for name in names}
    for model in models.values():
        model.set_params(random_state=recipe.seed, n_jobs=recipe.jobs)
        own = model.get_params(deep=False)
        model.set_params(**{key: value for key, value in columns.items() if key in own})
    engine = [] if recipe.inference is None else [f"inference={recipe.inference}"]
    for setting in engine + recipe.settings:
        key, has_value, text = (part.strip() for part in setting.partition("="))
        if not (key and has_value and text):
            raise InputError(f"--set takes NAME=VALUE, such as n_factors=4, not {setting!r}.")
        owner, _, rest = key.partition(".")
        owners, key = ([owner], rest) if owner in models and rest else (list(models), key)
        takers = [models[name] for name in owners if key in _arguments(models[name])]
        if not takers:
            raise _unknown(key, owners, {each for name in owners for each in _arguments(models[name])})
        for model in takers:
            _apply(model, key, _value(text))
    for model in models.values():
        spec_of(model)  # refuses a bad value
    return models


def check_jobs(jobs: int) -> None:
    """Refuse a number of threads that means nothing."""
    if jobs == 0:
        raise InputError("--jobs must be a number of threads, or -1 for all cores, not 0.")


def _value(text: str) -> Any:
    """A Python literal, or failing that the text itself."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _prior_type(model: Any) -> Any:
    return spec_of(type(model)()).prior_type


def _arguments(model: Any) -> list[str]:
    prior = _prior_type(model)
    fields = [f"prior.{field.name}" for field in dataclasses.fields(prior)] if prior else []
    return [*model.get_params(deep=False), *fields]


def _apply(model: Any, key: str, value: Any) -> None:
    if key.startswith("prior."):
        if isinstance(model.prior, str):
            raise InputError(f"prior={model.prior!r} has no {key} to set. Give one or the other.")
        prior = model.prior or _prior_type(model)()
        key, value = "prior", dataclasses.replace(prior, **{key.split(".")[1]: value})
    model.set_params(**{key: value})


def _unknown(key: str, owners: Sequence[str], known: Collection[str]) -> InputError:
    if takers := [name for name in CLASSIFIERS if len(owners) == 1 and key in _arguments(make_model(name))]:
        return InputError(
            f"{key!r} is not an argument of {owners[0]}. It needs --model {listed(takers, 12, last=' or ')}."
        )
    close = difflib.get_close_matches(key, sorted(known), n=1, cutoff=0.75)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(sorted(known))}."
    return InputError(f"{key!r} is not an argument of {' or '.join(owners)}. {hint}")
