"""The examples in the last release's manual still run.

Each file in examples/ holds one page's blocks, as they were published. Where a break was intended, the
example has its upgrade step, under a comment that begins with "Upgrade:". Any other failure is a fault
in the package.
"""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

PAGES = sorted((Path(__file__).parent / "examples").glob("*.py"))


def test_the_examples_were_found():
    assert {"readme", "docs_index"} <= {page.stem for page in PAGES}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runpy.run_path(str(page), run_name="__main__")
