"""Full disks, damaged caches, memory limits and global settings: none may crash a fit or lose it."""

import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
import warnings
from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import latentzoo as lz
from latentzoo import memory
from latentzoo.errors import is_quiet, quietly
from latentzoo.parallel import parallel_map

X, y = lz.datasets.load("iris")
linux = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's limits on a process")

SAVE_UNDER_A_CAP = """
import gc, resource
import latentzoo as lz

clf = lz.load("model.nc")
before = open("model.nc", "rb").read()
resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, -1))
try:
    clf.save("model.nc")
except OSError as error:
    print(error.strerror, open("model.nc", "rb").read() == before)
    error.cycle = error
gc.collect()
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
clf.save("again.nc")
"""
KERNEL = """
from latentzoo.compiling import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""
TWO_THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
import scipy.linalg
from threadpoolctl import threadpool_info
from latentzoo.parallel import on_one_thread

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def outlast():
    entered.set()
    left.wait()
    return threads()

def start():
    other = pool.submit(on_one_thread, outlast)
    entered.wait()
    return other

if threads() != {2}:
    print("one")
    sys.exit()
entered, left = Event(), Event()
with ThreadPoolExecutor(1) as pool:
    other = on_one_thread(start)
    left.set()
    print(other.result(), threads(), on_one_thread(threads), threads())
"""
UNDER_ULIMIT = """
import resource, psutil
from latentzoo import memory

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, -1))
print(memory.available_bytes())
"""
TOO_LARGE = """
import gzip, resource
import numpy as np, pandas as pd, psutil
import latentzoo as lz

rows, lda = np.arange(10_000), lz.GaussianClassifier
x = np.random.default_rng(0).normal(size=(10_000, 2))
with open("bomb.csv.gz", "wb") as file:
    file.write(gzip.compress(b"1,2,3\\n" * 10**6) * 2000)
lda("tied", inference="em").fit(x, rows % 2)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, -1))
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(psutil.Process().cpu_times()[:2])) + 60, -1))
for job in (
    lambda: lda().fit(x, rows % 2500),
    lambda: lda(kinds={"a": "categorical"}).fit(pd.DataFrame({"a": (rows % 2500).astype(str)}), rows % 2),
    lambda: lz.LatentClassifier().fit(np.zeros((4, 100_001)), rows[:4] % 2),
    lambda: lz.AutoClassifier(draws=10**9).fit(x, rows % 2),
    lambda: lda(draws=10**7).fit(x, rows % 2),
    lambda: lz.read_table("bomb.csv.gz"),
):
    try:
        job()
    except lz.InputError as error:
        print(error)
"""


def run(script, folder, **variables):
    if not (path := folder / "script.py").exists():  # Numba's cache goes by the file's time
        path.write_text(script)
    done = subprocess.run(
        [sys.executable, path],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def fitted():
    return lz.GaussianClassifier("tied", inference="em", random_state=0).fit(X, y)


@linux
@pytest.mark.slow
def test_a_save_that_runs_out_of_room_raises_and_can_be_repeated(fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    assert run(SAVE_UNDER_A_CAP, tmp_path) == "File too large True"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again.nc", "model.nc", "script.py"]
    np.testing.assert_array_equal(lz.load(tmp_path / "again.nc").predict_proba(X), fitted.predict_proba(X))


@linux
@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("name", ["model.nc", "table.csv", "table.xlsx", "table.parquet"])
def test_a_file_that_is_overwritten_keeps_its_mode(fitted, tmp_path, name, mode):
    (path := tmp_path / name).touch()
    path.chmod(mode)
    fitted.save(path) if name == "model.nc" else lz.write_table(X, path)
    assert path.stat().st_size and path.stat().st_mode & 0o777 == mode


@linux
def test_a_tilde_is_the_home_folder(fitted, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fitted.save("~/model.nc")
    assert (tmp_path / "model.nc").exists() and lz.load("~/model.nc").get_params() == fitted.get_params()


@pytest.mark.slow
def test_a_damaged_kernel_cache_is_compiled_again(tmp_path):
    cache = {"LATENTZOO_CACHE": str(tmp_path / "cache")}
    assert run(KERNEL, tmp_path, **cache) == "42 0"
    for pattern, kept in (("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 100)):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:kept])
        assert run(KERNEL, tmp_path, **cache) == "42 0"
    assert run(KERNEL, tmp_path, **cache) == "42 1"


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/", "", ("memory.max", "memory.current", "active_file", "inactive_file")),
        ("0::/jobs/ours", "jobs", ("memory.max", "memory.current", "active_file", "inactive_file")),
        (
            "4:memory:/docker/a",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"),
        ),
    ],
)
def test_the_guard_sees_what_a_container_has_left(line, folder, files, tmp_path, monkeypatch):
    (group := tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / "own").write_text(f"7:cpu,cpuacct:/\n{line}\n")
    (group / files[0]).write_text("2000000000\n")
    (group / files[1]).write_text("1950000000\n")
    (group / "memory.stat").write_text(f"anon 1900000000\n{files[2]} 30000000\n{files[3]} 20000000\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.available_bytes() == 10**8
    with pytest.raises(lz.InputError, match=r"0\.1 GB is free"):
        memory.require_memory(2e8, "A job", "")
    (group / files[0]).write_text("max\n")
    assert memory.available_bytes() > 10**8


@linux
def test_the_guard_sees_ulimit(tmp_path):
    assert 9e7 < int(run(UNDER_ULIMIT, tmp_path)) <= 1e8


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (lz.AutoClassifier, "draws"),
        (lz.LocalizedLDA, "draws"),
        (lz.LatentClassifier, "n_init"),
        (lz.GaussianClassifier, "tune"),
        (lz.LogisticClassifier, "thin"),
        (lz.HierarchicalMixtureClassifier, "chains"),
    ],
)
def test_a_count_that_would_never_end_is_refused(model, name):
    with pytest.raises(lz.InputError, match=f"{name}=1,000,000,000 is above the limit"):
        model(**{name: 10**9}).fit(X, y)


def test_scikit_learns_settings_reach_the_folds_on_threads():
    by_name = make_column_transformer(("passthrough", ["petal_width"]))
    pipeline = make_pipeline(StandardScaler(), by_name, LogisticRegression())
    with sklearn.config_context(transform_output="pandas"):
        alone, threaded = (lz.held_out(pipeline, X, y, n_jobs=n_jobs) for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(threaded.probabilities, alone.probabilities)


@pytest.mark.slow
def test_inner_fits_stay_quiet_in_other_processes():
    with joblib.parallel_config("loky"), quietly():
        assert parallel_map(lambda _: is_quiet(), range(2), 2) == [True, True]


@pytest.mark.parametrize("fails", [False, True])
def test_threads_that_silence_warnings_for_a_moment_do_not_silence_them_for_good(fails):
    entered, left = [threading.Event(), threading.Event()], threading.Event()

    def first():
        with warnings.catch_warnings(action="ignore"):
            entered[0].set()
            assert entered[1].wait(60)
        left.set()

    def second():
        assert entered[0].wait(60)
        with warnings.catch_warnings(action="ignore"):  # it saves the first's filter, and puts that back
            entered[1].set()
            assert left.wait(60)
        if fails:
            raise KeyError
        warnings.filterwarnings("ignore", "A library's own noise")  # as on its first import

    with warnings.catch_warnings(record=True, action="always") as caught:
        with pytest.raises(KeyError) if fails else nullcontext():
            parallel_map(lambda task: task(), [first, second], 2)
        for words in ("A library's own noise", "The chains disagree"):
            warnings.warn(words, stacklevel=1)
    assert [str(each.message) for each in caught] == ["A library's own noise"] * fails + [
        "The chains disagree"
    ]


@pytest.mark.parametrize("wrap", [lambda bits: bits, np.random.Generator])
def test_a_generator_made_from_a_key_is_a_seed(wrap):
    first, second, other = (
        lz.GaussianClassifier("tied", draws=100, random_state=wrap(np.random.Philox(key=key)))
        .fit(X, y)
        .predict_proba(X)
        for key in (1, 1, 2)
    )
    assert np.array_equal(first, second) and not np.array_equal(first, other)


@linux
@pytest.mark.slow
def test_what_is_too_large_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    refusals = run(TOO_LARGE, tmp_path).splitlines()
    causes = ["limit is 2,000", "at most 2,000", "limit is 100,000", "above the limit", "GB of", "GB of"]
    assert len(refusals) == len(causes) and all(map(str.__contains__, refusals, causes))


@pytest.mark.slow
@pytest.mark.parametrize("model", [lz.GaussianClassifier("tied"), lz.MixtureDiscriminantClassifier(2)])
def test_memory_does_not_grow_with_draws_times_classes_squared(model):
    rng, labels = np.random.default_rng(0), np.arange(600) % 200
    table = 3 * rng.normal(size=(200, 3))[labels] + rng.normal(size=(600, 3))
    model.set_params(draws=10, tune=5, thin=1, n_jobs=1, random_state=0).fit(table, labels)  # to compile
    tracemalloc.start()
    model.set_params(draws=250).fit(table, labels).predict_table(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 200**2


@pytest.mark.slow
def test_nuts_in_folds_on_threads_leaves_pytensors_settings_alone():
    import pymc  # noqa: F401  # importing it sets the compiler's flags
    import pytensor

    before, model = str(pytensor.config), lz.GaussianClassifier("diag", inference="nuts", draws=50, tune=50)
    assert lz.held_out(model, X, y, cv=2, n_jobs=2).accuracy > 0.9
    assert str(pytensor.config) == before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_is_held_to_one_thread_inside_a_map_and_then_given_back(n_jobs):
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    if not threads():
        pytest.skip("this BLAS has no setting for its threads")
    with threadpool_limits(2, user_api="blas"):
        assert parallel_map(threads, range(3), n_jobs) == [{1}] * 3
        assert threads() == {2}


def test_blas_is_given_back_by_the_last_thread_out_though_another_limited_it(tmp_path):
    if (seen := run(TWO_THREADS, tmp_path, OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2")) == "one":
        pytest.skip("this BLAS has one thread")
    assert seen == "{1} {2} {1} {2}"


@pytest.mark.slow
@pytest.mark.parametrize("depth", ["*", "*/*"])
def test_a_part_of_the_kernel_cache_that_cannot_be_written_is_done_without(tmp_path, depth):
    cache = {"LATENTZOO_CACHE": str(tmp_path / "cache")}
    assert run(KERNEL, tmp_path, **cache) == "42 0"
    (folder,) = (tmp_path / "cache").glob(depth)
    shutil.rmtree(folder)
    folder.touch()  # unlike another user's folder, this stops root too
    assert run(KERNEL, tmp_path, **cache) == "42 0"
    assert not list(tmp_path.rglob("*.nbi"))


def test_an_estimator_shows_only_what_a_user_would_call():
    ours = [kind for kind in lz.LatentClassifier.__mro__ if kind.__module__.startswith("latentzoo.")]
    names = {name for kind in ours for name in vars(kind) if name[0] != "_" and not name.startswith("set_")}
    assert len(ours) <= 4 and len(names) <= 29
