"""`latentzoo prepare`."""

import os
import subprocess
import sys

import pytest

from latentzoo.cli import main

UNUSED_KERNELS = """
import importlib, pkgutil, warnings
import latentzoo.numerics as numerics
from latentzoo.cli.preparing import PARTS
from latentzoo.compiling import is_cached

warnings.simplefilter("ignore")
for part in PARTS.values():
    part()
for found in pkgutil.walk_packages(numerics.__path__, "latentzoo.numerics."):
    for name, value in vars(importlib.import_module(found.name)).items():
        if hasattr(value, "py_func") and value.stats.cache_path and value.__module__ == found.name:
            if not (value.signatures and is_cached(value)):
                print(name)
"""


@pytest.mark.slow
def test_it_reaches_every_kernel(capsys):
    assert main(["prepare"]) == 0
    assert "The kernels are ready in" in capsys.readouterr().out
    done = subprocess.run([sys.executable, "-c", UNUSED_KERNELS], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["draw_tilt"]  # only a PyMC graph calls it


@pytest.mark.slow
def test_it_refuses_to_compile_what_it_cannot_keep(tmp_path):
    (tmp_path / "file").touch()
    line, cache = [sys.executable, "-m", "latentzoo.cli", "prepare"], str(tmp_path / "file" / "cache")
    done = subprocess.run(line, env=os.environ | {"LATENTZOO_CACHE": cache}, capture_output=True, text=True)
    assert done.returncode == 1 and "Set LATENTZOO_CACHE to a writable folder" in done.stderr
