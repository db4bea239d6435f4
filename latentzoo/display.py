"""Results as a notebook shows them: a verdict above a table."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

MOST_ROWS, MOST_COLUMNS = 20, 12
_COLOURS = {"good": "#0072B2", "neutral": "#56B4E9", "caution": "#D55E00"}


def card(status: str, verdict: str, *tables: pd.DataFrame | Mapping[str, str]) -> str:
    """The status is "good", "neutral" or "caution". A mapping is a table of one column. Text stays text."""
    with pd.option_context("display.max_colwidth", None):
        shown = [
            (table if (is_frame := isinstance(table, pd.DataFrame)) else pd.Series(table).to_frame()).to_html(
                header=is_frame,
                max_rows=MOST_ROWS,
                max_cols=MOST_COLUMNS,
                show_dimensions="truncate",
                border=0,
            )
            for table in tables
            if len(table)
        ]
    style = f"border-left: 4px solid {_COLOURS[status]}; padding-left: 0.8em"
    return f'<div style="{style}"><p>{html.escape(verdict)}</p>{"".join(shown)}</div>'


def with_interval(value: Any, lower: Any, upper: Any) -> str:
    """Such as "0.52 (0.41 to 0.63)", to two digits of the interval's width. Without one, the value alone."""
    if not isinstance(value, float):
        return str(value) if pd.isna(lower) or lower == upper else f"{value} ({lower} to {upper})"
    if not lower < upper < np.inf:
        return f"{value:.6g}"
    digits = int(np.clip(1 - np.floor(np.log10(upper - lower)), 0, None))
    form = f"z.{digits}f" if digits < 7 else ".2g"
    return f"{value:{form}} ({lower:{form}} to {upper:{form}})"
