"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    """A repository of the working tree, so that the test does not depend on what is committed."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "latentzoo", source / "latentzoo", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "LICENSES", source / "LICENSES")
    for name in ("pyproject.toml", "README.md", "LICENSE", "models", "inference"):
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "A copy to install from")
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {
            name for name in archive.namelist() if ".dist-info/" not in name and not name.endswith("/")
        }
    files = (path for path in (ROOT / "latentzoo").rglob("*") if path.is_file())
    assert shipped == {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}


def test_the_wheel_declares_and_holds_the_licence_of_its_tables(wheel):
    with zipfile.ZipFile(wheel) as archive:
        texts = {Path(name).name: archive.read(name) for name in archive.namelist() if ".dist-info/" in name}
    assert b"License-Expression: MIT AND GPL-2.0-only" in texts["METADATA"]
    assert b"Version 2, June 1991" in texts["GPL-2.0-only.txt"] and b"MIT" in texts["LICENSE"]
    assert all(
        f"`{table.stem}`".encode() in texts["NOTICE.md"] for table in ROOT.glob("latentzoo/datasets/tables/*")
    )


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_install_outside_the_checkout_fits_crabs(source, request, tmp_path):
    environment = tmp_path / "environment"
    uv("venv", "--python", sys.executable, environment)
    constraints = ("--constraints", ROOT / "constraints.txt")
    uv(
        "pip",
        "install",
        "--no-config",
        "--python",
        environment,
        *constraints,
        request.getfixturevalue(source),
    )
    package = next(environment.glob("lib/*/site-packages/latentzoo"))
    before = set(package.rglob("*"))
    # The git install has nowhere to cache its kernels, as on a read-only machine.
    cache = tmp_path / "cache" if source == "wheel" else Path(os.devnull) / "cache"
    variables = os.environ | {"LATENTZOO_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    output = run(environment / "bin" / "latentzoo", "fit", "crabs", cwd=tmp_path, env=variables)
    assert "Converged" in output
    assert set(package.rglob("*")) == before


def test_the_lowest_versions_that_are_allowed_work(wheel, tmp_path):
    environment, stated = tmp_path / "environment", tmp_path / "requirements.txt"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    stated.write_text("\n".join(chain(project["dependencies"], *project["optional-dependencies"].values())))
    uv("venv", "--python", sys.executable, environment)
    options = ("--no-config", "--python", environment, "--resolution", "lowest-direct")
    uv("pip", "install", *options, "--requirements", stated, wheel)
    uv("pip", "install", "--no-config", "--python", environment, "odfpy")  # it only writes a file to read
    variables = os.environ | {"LATENTZOO_CACHE": str(tmp_path / "cache")}
    run(environment / "bin" / "python", "-P", ROOT / "tests" / "lowest.py", cwd=tmp_path, env=variables)
    assert (tmp_path / "labels.csv").read_text().count("\n") == 151
