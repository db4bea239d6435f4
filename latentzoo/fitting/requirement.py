"""The check that a function was given a fitted classifier of a kind that it can use."""

from types import UnionType
from typing import Any

from latentzoo.errors import InputError
from latentzoo.fitting.calibrated import CalibratedSpec
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.fitting.foreign import fit_of, is_zoo, spec_of
from latentzoo.fitting.pool.spec import PoolSpec


def require_fit(
    classifier: Any, caller: str, needs: str = "a classifier of the zoo", kind: type[Spec] | UnionType = Spec
) -> Any:
    """A fit, or a classifier's, if its spec is of this kind."""
    fit = classifier if isinstance(classifier, Fit) else fit_of(classifier)
    spec = fit.spec if fit else spec_of(classifier) if is_zoo(classifier) else None
    name = type(classifier).__name__
    if not isinstance(spec, kind):
        advice = " Pass one of its fitted members." * isinstance(spec, PoolSpec | CalibratedSpec)
        raise InputError(f"{caller} needs {needs}, which {name} is not.{advice}")
    if fit is None:
        raise InputError(f"{caller} needs a fitted classifier. Call fit on this {name} first.")
    return fit
