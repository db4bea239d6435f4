"""Bad input, closed pipes and Ctrl-C."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from latentzoo.cli import main
from tests.cli.support import COMMAND, LDA, files_here


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fit", "DATA"),
        ("fot iris", "fot"),
        ("fit iris --seed many", "--seed"),
        ("fit iris --jobs 0", "--jobs"),
        ("fit crab", "bundled data set"),
        ("fit absent.csv", "absent.csv does not exist"),
        ("fit model.nc", "not a table"),
        ("fit iris.csv --target spices", "spices"),
        ("fit iris --ignore colour", "no column 'colour'"),
        ("fit iris --sheet one", "--sheet"),
        ("fit iris --model forest", "no model 'forest'"),
        ("fit iris --inference fast", "inference='fast'"),
        ("fit iris --model lcm --set n_factor=2", "Did you mean 'n_factors'"),
        ("fit iris --set n_factors", "NAME=VALUE"),
        ("fit iris --model lcm --set n_factors=two", "n_factors must be"),
        ("fit iris --set prior.offset_sd=wide", "offset_sd"),
        ("fit iris --cv 3 --no-held-out", "--no-held-out"),
        ("fit iris --kind colour=skewed", "no column 'colour'"),
        ("fit iris.csv --kind genus=categorical", "no column 'genus' among its features"),
        ("fit iris --kind class=skewed", "names the labels"),
        ("fit iris --kind class=ordinal", "list them from the lowest"),
        ("fit iris --kind class=ordinal:setosa,virginica", "lacks the label 'versicolor'"),
        ("fit iris --kind class=ordinal:setosa,setosa", "lists a level twice"),
        ("fit iris.csv --kind petal_width=wide", "The kinds are continuous, skewed"),
        ("fit iris --kind continuous --kind petal_width=skewed", "can name only the labels"),
        ("fit iris --kind petal_width=skewed --kind petal_width=auto", "twice"),
        ("fit titanic --kind sex=ordinal:male,other", "'female'"),
        ("report iris --model loglinear --kind petal_width=skewed", "calibrator"),
        ("fit iris --dask", "Parquet"),
        ("fit absent.csv --out nowhere/model.nc", "nowhere does not exist"),
        ("fit iris --out table.csv", "not a table"),
        ("predict iris.csv model.nc", "not a latentzoo model"),
        ("predict model.nc crabs", "no column 'sepal_length'"),
        ("predict model.nc iris.csv --out iris.csv", "overwrite"),
        ("predict model.nc iris --out table.doc", ".xlsx"),
        ("predict model.nc iris --ci-prob 90", "--ci-prob"),
        ("predict model.nc iris --class-prior setosa=1", "versicolor"),
        ("predict model.nc iris --class-prior setosa=half", "pairs"),
        ("predict model.nc iris --loss setosa:rose=2", "setosa:rose"),
        ("compare iris --method waic", "--method"),
        ("report iris --out nowhere/report.html", "nowhere does not exist"),
        ("calibrate iris.csv --model lda", "no calibrator"),
        ("calibrate iris.csv --id tag", "4 columns"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(capsys, words, cause):
    assert main(words.split()) in (1, 2)
    out, err = capsys.readouterr()
    *progress, error = err.splitlines()
    assert error.startswith("Error: ")
    assert cause in error
    assert all(line.startswith("Fitting") for line in progress)
    assert (out, files_here()) == ("", ["iris.csv", "model.nc"])


def test_ctrl_c_while_saving_leaves_the_earlier_model_whole(monkeypatch, capsys):
    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    earlier = Path("model.nc").read_bytes()
    monkeypatch.setattr("pathlib.Path.write_bytes", interrupted)
    assert main(["fit", "iris", *LDA, "--out", "model.nc"]) == 130
    assert capsys.readouterr().err.endswith("Interrupted.\n")
    assert (Path("model.nc").read_bytes(), files_here()) == (earlier, ["iris.csv", "model.nc"])


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    script = "import sys; from latentzoo.cli import main; main(['fit', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert "typer" in modules
    assert not {"numpy", "pandas", "sklearn", "numba", "pymc", "dask"} & set(modules)


@pytest.mark.slow
@pytest.mark.parametrize("words", [["predict", "model.nc", "iris"], ["--help"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *words], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert result.returncode == 141
    assert not re.search("Error|Exception|Traceback", result.stderr)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_fit_that_would_take_hours():
    words = ["fit", "iris", "--model", "lda", "--set", "tune=10000000", "--set", "progressbar=true"]
    process = subprocess.Popen(
        [*COMMAND, *words, "--jobs", "2", "--out", "new.nc"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},  # so that the bar shows when sampling runs
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    try:
        frames = (line for line in process.stderr if "Sampling" in line)
        for _ in range(15):
            next(frames)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        err = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert "Traceback" not in err
    assert not any(worker.is_running() for worker in workers)
    assert files_here() == ["iris.csv", "model.nc"]
