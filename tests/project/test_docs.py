"""The README's and the manual's examples run, and the site builds."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
EXAMPLES = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


def test_the_examples_were_found():
    assert {"README.md", "docs/index.md"} <= EXAMPLES.keys()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", sorted(EXAMPLES.keys() - {"README.md"}))
def test_a_pages_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), names)
    plt.close("all")


@pytest.mark.filterwarnings("ignore")
def test_the_readme_shows_what_its_examples_print(tmp_path, monkeypatch, capsys):
    """Another processor's rounding leads a chain elsewhere, so a figure may move by its Monte Carlo error."""
    monkeypatch.chdir(tmp_path)
    shown = re.findall(r"^```text\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
    names = {}
    for block, expected in zip(EXAMPLES["README.md"], shown, strict=True):
        exec(block, names)
        printed, expected = (
            [float(word) if re.fullmatch(r"\d+\.\d+", word) else word for word in text.split()]
            for text in (capsys.readouterr().out, expected)
        )
        assert printed == [
            pytest.approx(word, abs=0.035, rel=0.04) if isinstance(word, float) else word for word in expected
        ]


def test_the_site_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "predict_table" in (tmp_path / "api" / "index.html").read_text()
