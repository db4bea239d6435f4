"""The case studies run, and the committed notebooks are those of today's scripts."""

import os
import subprocess
import sys
from pathlib import Path

import jupytext
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "case_studies"
STUDIES = sorted(path.stem for path in FOLDER.glob("[0-9][0-9]_*.py"))


def run(script, *words):
    done = subprocess.run(
        [sys.executable, FOLDER / script, *words],
        env=os.environ | {"LATENTZOO_REDUCED": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def has_a_picture(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("name", STUDIES)
def test_the_notebook_is_its_script_executed(name):
    script, notebook = (jupytext.read(FOLDER / f"{name}.{kind}") for kind in ("py", "ipynb"))
    assert [cell.source for cell in notebook.cells] == [cell.source for cell in script.cells], "Run build.py."
    assert has_a_picture(notebook)


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_the_study_runs_at_a_reduced_size(name, tmp_path):
    run("build.py", name, "--out", tmp_path)
    assert has_a_picture(jupytext.read(tmp_path / f"{name}.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_rows"), [("simulation_study", 128), ("sampler_calibration", 6)])
def test_a_long_experiment_goes_on_after_being_killed_in_mid_line(name, n_rows, tmp_path):
    lines = (FOLDER / "results" / f"{name}.csv").read_text().splitlines(keepends=True)
    table = tmp_path / "table.csv"
    table.write_text("".join(lines[:n_rows]) + lines[n_rows][:-3])
    run(f"{name}.py", "--out", table, "--replicates", "1")
    assert table.read_text().startswith("".join(lines[:n_rows]))
    result = pd.read_csv(table)
    assert len(result) == n_rows and result.iloc[-1, :3].notna().all()
