"""How a model takes the columns that are not continuous."""

from latentzoo.reporting.blocks import Code, Content
from latentzoo.tables.schema import Schema
from latentzoo.words import grouped, listed

_ABOVE = "The other values are continuous, after any power."
FORMS = {
    "number": "Continuous, after any power that makes it more normal within classes.",
    "score": "A number: its own value, or for text its level's place in the order.",
    "table": "Each class or component has its own category probabilities, and within it the feature is "
    "independent of the others.",
    "hurdle": f"Each class or component has its own probability of being censored at each limit. {_ABOVE}",
    "codes": "A dummy variable for each level but the commonest, which allows for correlated features.",
    "spike": f"A dummy variable for being censored at each limit. {_ABOVE}",
    "sticks": "A yes-or-no choice for each level in turn, each with a probit link to the factors.",
    "grades": "A latent value that depends on the factors, cut into the levels (an ordered probit).",
    "censored": f"A censored cell stands for any value beyond its limit. {_ABOVE}",
}
_IN_A_REGRESSION = {
    "number": "Continuous, after any power.",
    "table": "Each level has its own effect on the log odds, pulled towards the others'.",
    "codes": "A dummy variable for each level but the reference.",
}
_TABLE = (
    "level | class or component c ~ Categorical(table_c)",
    "table_c ~ Dirichlet(strength × overall shares), with strength learnt",
)
_EQUATIONS = {
    "table": _TABLE,
    "hurdle": (*_TABLE, "a censored feature has a level for its measured cells, and one for each limit"),
    "sticks": ("category = the first level, from the commonest, whose x is above 0; or else the rarest",),
    "grades": ("ordinal level = g where cut_(g-1) < x <= cut_g, with cuts fixed by the overall shares",),
    "censored": ("censored cell = its limit where x is beyond it, and otherwise x",),
}


def describe(content: Content, schema: Schema, is_regression: bool = False) -> None:
    """Add a line for each way in which the model takes a kind. A pool leaves that to its members."""
    if schema.coding.keeps_cells:  # its formula says so
        return
    kinds, forms = schema.kinds, dict(zip(schema.features, schema.coding.forms, strict=True))
    words = FORMS | _IN_A_REGRESSION if is_regression else FORMS
    shown = (name for name in kinds if kinds[name] != "continuous" and forms[name] != "cell")
    if groups := sorted(grouped(shown, lambda name: kinds[name] + forms[name]), key=lambda g: kinds[g[0]]):
        columns = {
            "Kind": [kinds[names[0]] for names in groups],
            "Features": [listed(names, 4) for names in groups],
            "In the model": [words[forms[names[0]]] for names in groups],
        }
        content = content.fold("How it takes the features that are not continuous")
        content.table("By kind", columns, words=list(columns))
    if is_regression:
        return
    if lines := [line for form, own in _EQUATIONS.items() if form in forms.values() for line in own]:
        content.say("So the equations go on:")
        content.add(Code("\n".join(dict.fromkeys(lines))))
