"""One self-contained HTML page that says how far a classifier can be trusted."""

from latentzoo.reporting.assembly import report

__all__ = ["report"]
