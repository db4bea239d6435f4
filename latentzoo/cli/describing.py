"""A fitted model in a few lines of plain words."""

from typing import Any

from latentzoo.arguments import is_auto
from latentzoo.words import counted, grouped, listed

_FORM = ("rank", "covariance_type", "kernel", "df", "code", "method", "coupling")


def describe(source: str, name: str, model: Any) -> dict[str, str]:
    """The data, the model, its structure and the convergence verdict, by heading."""
    schema, engine = model.schema_, model.fitted_by()
    structure = _members(model) if model.is_pool else _structure(model)
    return {
        "Data": f"{source}: {schema.n_rows:,} rows, {counted(len(schema.kept), 'feature')}, "
        f"{len(model.classes_)} classes in column {schema.target!r}",
        **_kinds(model),
        "Model": f"{name} ({type(model).__name__})" + (f", fitted by {engine}" if engine else ""),
        **({"Structure": structure} if structure else {}),
        **_sites(model),
        "Convergence": model.diagnose().verdict,
    }


def _kinds(model: Any) -> dict[str, str]:
    """The columns of each kind, unless all are continuous."""
    kinds = getattr(model, "kinds_", {})
    if set(kinds.values()) <= {"continuous"}:
        return {}
    groups = grouped(kinds, kinds.__getitem__)
    return {"Kinds": "; ".join(f"{kinds[names[0]]}: {listed(names, 8, last=', ')}" for names in groups)}


def _sites(model: Any) -> dict[str, str]:
    if getattr(model, "site", None) is None or model.schema_.site not in model.schema_.features:
        return {}
    effects = model.site_effects().mean.iloc[:-1]
    low, high = effects.min(axis=None), effects.max(axis=None)
    return {
        "Sites": f"{len(effects)} in {model.schema_.site!r}, adding {low:.2f} to {high:.2f} to the log odds"
    }


def _structure(model: Any) -> str:
    """The arguments that shape the model, spelt as `--set` takes them."""
    arguments, parts = model.get_params(deep=False), []
    for name in (*model.sizes(), *_FORM):
        chosen = is_auto(arguments.get(name))
        value = getattr(model, f"{name}_") if chosen else arguments.get(name)
        if value is not None:
            text = f"{value:.3g}" if isinstance(value, float) else str(value)
            parts.append(f"{name}={text}" + (" (chosen from the data)" if chosen else ""))
    return ", ".join(parts)


def _members(model: Any) -> str:
    weights = model.weights_["weight"].sort_values(ascending=False)
    return "a pool of " + ", ".join(f"{name} {share:.0%}" for name, share in weights.items())
