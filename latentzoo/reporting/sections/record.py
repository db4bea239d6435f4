"""What is needed to make the report again."""

import platform
from importlib.metadata import version

import sklearn

import latentzoo
from latentzoo.reporting.blocks import Code, Content
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import arguments_of

_PACKAGES = ("pymc", "nutpie", "arviz", "scikit-learn", "numba", "numpy", "scipy", "pandas", "matplotlib")


def describe(study: Study) -> Content:
    """The seeds, every argument of the classifier, and the versions of what ran."""
    content, own = Content(), study.fit.spec.random_state
    if own is None:
        fit = "The classifier was fitted without a seed, so a new fit will differ by Monte Carlo error."
    elif isinstance(own, int):
        fit = f"The classifier's seed is {own}."
    else:
        fit = "The classifier's seed is among its arguments."
    with sklearn.config_context(print_changed_only=False):
        arguments = arguments_of(study.classifier)
    versions = [f"latentzoo {latentzoo.__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _PACKAGES]
    content.say(f"The seed of the folds and the checks is {study.seed}. {fit}")
    content.add(Code(arguments))
    content.note(f"{', '.join(versions)}, on {platform.system()} {platform.machine()}.")
    return content
