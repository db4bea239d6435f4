"""Using a calculator in headless Chromium."""

import html
import json
import re
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from tests.reporting.page import chromium, numbers

FRAME = """<!DOCTYPE html><meta charset="utf-8"><pre></pre><script>
function use(page, frame) {{
  const look = () => ({{
    cells: [...page.querySelectorAll("tbody tr")].map(line => [...line.cells].map(cell => cell.textContent)),
    notes: [...page.querySelectorAll("small")].map(note => [note.className, note.textContent]),
    status: page.getElementById("status").textContent,
    link: frame.location.hash,
  }});
  const fields = [...page.querySelectorAll("input, select")];
  const type = row => {{
    fields.forEach(field => (field.value = row[field.name] ?? ""));
    const start = performance.now();
    fields[0].dispatchEvent(new Event("input", {{ bubbles: true }}));
    return {{ ...look(), milliseconds: performance.now() - start }};
  }};
  const found = {{
    opened: look(),
    typed: {rows}.map(type),
    labels: fields.map(field => field.labels[0].textContent),
    reachable: fields.every(field => field.tabIndex === 0 && (field.focus(), page.activeElement === field)),
    overflow: page.documentElement.scrollWidth - {width},
    tags: [...new Set([...page.body.querySelectorAll("*")].map(element => element.localName))],
  }};
  document.querySelector("pre").textContent = JSON.stringify(found);
}}
</script><iframe width="{width}" src="{address}"
  onload="use(this.contentDocument, this.contentWindow)"></iframe>"""


def as_typed(X):
    """Each row's cells as a person would enter them."""

    def text(cell):
        return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else str(cell)

    rows = X.astype(object).to_dict("records")
    return [{name: text(cell) for name, cell in row.items() if not pd.isna(cell)} for row in rows]


def use(path, rows=(), link=None, width=360):
    """What the page shows on opening at the link, and after each row is typed."""
    address = html.escape(path.name + ("" if link is None else f"#{urlencode(link)}"))
    frame, typed = path.with_name("frame.html"), json.dumps(list(rows)).replace("<", "\\u003c")
    frame.write_text(FRAME.format(rows=typed, width=width, address=address), encoding="utf-8")
    document = chromium(path.parent, "--dump-dom", frame.as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", document, re.DOTALL)[1]))


def figures(view):
    """(class, figure): each probability, and the ends of any interval."""
    return np.array([numbers(" ".join(line[1:])) for line in view["cells"]]) / 100


def gaps_from_python(classifier, X, views, ci_prob=0.9):
    """The largest difference from `predict_table` in a probability, and in an interval's end."""
    table, shown = (
        classifier.predict_table(X, ci_prob=ci_prob, intervals="all"),
        np.array([*map(figures, views)]),
    )
    names = [[f"{part}_{line[0]}" for part in ("p", "lower", "upper")] for line in views[0]["cells"]]
    gaps = np.abs(shown - np.stack([table[own[: shown.shape[2]]] for own in names], axis=1))
    return gaps[..., 0].max(), gaps[..., 1:].max(initial=0)
