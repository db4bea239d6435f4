"""The report's first screen: one verdict for each question, from all the sections that bear on it."""

from dataclasses import replace

from latentzoo.reporting.blocks import Finding
from latentzoo.words import grouped

type Placed = tuple[str, Finding]
"""A finding, with its section's anchor."""

_SEVERITY = ("caution", "neutral", "good")
_CARD_ORDER = ("performance", "external", "diagnostics", "rows")


def arrange(findings: list[Placed]) -> tuple[list[Placed], list[Placed]]:
    """The cards, and then the remarks with the cautions first."""
    merged = [_merged(own) for own in grouped(findings, lambda pair: pair[1].topic or id(pair[1]))]
    cards = sorted((pair for pair in merged if pair[1].question), key=lambda pair: _CARD_ORDER.index(pair[0]))
    remarks = [pair for pair in merged if not pair[1].question]
    return cards, sorted(remarks, key=lambda pair: pair[1].status != "caution")


def _merged(findings: list[Placed]) -> Placed:
    """The worst finding is the verdict. Each other one follows in a sentence that says what it is about."""
    (anchor, worst), *rest = sorted(findings, key=lambda pair: _SEVERITY.index(pair[1].status))
    detail = " ".join([worst.detail, *(finding.aside or finding.headline for _, finding in rest)])
    question = max(finding.question for _, finding in findings)
    return anchor, replace(worst, detail=detail.strip(), question=question)
