"""Running chains, restarts and folds side by side, with a progress bar and a prompt Ctrl-C."""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import joblib
import sklearn
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from latentzoo.errors import is_quiet, quietly

_STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> list[R]:
    """`[function(item) for item in items]` on threads, or on the joblib backend that the caller set.

    BLAS is held to one thread throughout, so cores are not oversubscribed and rounding does not depend
    on `n_jobs`. A map inside another map runs in place.
    """
    tasks = list(items)
    with _single_threaded_blas:
        if _STOP.get() is not None or len(tasks) < 2 or joblib.effective_n_jobs(n_jobs) == 1:
            return [function(item) for item in tasks]
        job = _Job(function, sklearn.get_config(), is_quiet())
        with _restoring_warning_filters():
            try:
                if isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
                    return _on_threads(job, tasks, joblib.effective_n_jobs(n_jobs))
                return list(joblib.Parallel(n_jobs, prefer="threads")(joblib.delayed(job)(t) for t in tasks))
            finally:
                job.halt()


@contextmanager
def _restoring_warning_filters() -> Iterator[None]:
    """ArviZ and pandas silence all warnings for a moment. Two threads that overlap there do so for good.

    A filter that ignores one message stays, as a library sets those when a worker first imports it.
    """
    with warnings.catch_warnings():
        before = list(warnings.filters)
        yield
        added = [each for each in warnings.filters if each not in before]
    for action, message, category, *_ in added:
        if action == "ignore" and isinstance(message, re.Pattern) and isinstance(category, type):
            warnings.filterwarnings("ignore", message.pattern, category)


def _on_threads[T, R](job: Callable[[T], R], tasks: list[T], n_threads: int) -> list[R]:
    """joblib's own threads are polled every 10 ms, which is as long as a whole pass of EM may take."""
    pool = ThreadPoolExecutor(n_threads)
    try:
        futures = [pool.submit(job, task) for task in tasks]
        for future in as_completed(futures):
            future.result()  # so that the first failure ends the map
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def on_one_thread[R](function: Callable[[], R]) -> R:
    """Its result, with BLAS held as in `parallel_map`."""
    with _single_threaded_blas:
        return function()


def checkpoint() -> None:
    """End this worker's task if its map was interrupted. Long loops call this often."""
    stop = _STOP.get()
    if stop is not None and stop.is_set():
        raise InterruptedError


class _Job[T, R]:
    """A function that runs in its creator's context, and can be told to stop.

    `sklearn.utils.parallel` would carry scikit-learn's settings too, but it resets the warning filters in
    each task, and threads share those.
    """

    def __init__(self, function: Callable[[T], R], config: dict[str, Any], quiet: bool) -> None:
        self.function, self.config, self.quiet = function, config, quiet
        self.stop = threading.Event()
        self.context = copy_context()
        self.idle = threading.Condition()
        self.running = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self.function, self.config, self.quiet)  # locks cannot travel to another process

    def __call__(self, item: T) -> R:
        with self.idle:
            self.running += 1
        try:
            return self.context.copy().run(self._run, item)
        finally:
            with self.idle:
                self.running -= 1
                self.idle.notify_all()

    def _run(self, item: T) -> R:
        _STOP.set(self.stop)
        checkpoint()
        with (
            _single_threaded_blas,
            sklearn.config_context(**self.config),
            quietly() if self.quiet else nullcontext(),
        ):
            return self.function(item)

    def halt(self) -> None:
        self.stop.set()
        with self.idle:
            # Bounded, because a worker inside the compiler cannot reach a checkpoint.
            self.idle.wait_for(lambda: self.running == 0, timeout=2)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  # loads the BLAS that Numba calls, so that it is found

    return ThreadpoolController()


class _SingleThreadedBlas:
    """The limit is global to the process, so it is counted: the last thread out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = _thread_pools().limit(limits=1, user_api="blas")
                self._disown()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()
                self._disown()

    @staticmethod
    def _disown() -> None:
        """Only the thread that set OpenBLAS's limit may change it, until that thread leaves a `with`."""
        with _thread_pools().limit(limits=None):
            pass


_single_threaded_blas = _SingleThreadedBlas()


class Progress:
    """Counts finished steps. Without a bar, or in another process, it does nothing."""

    def __init__(self, bar: Any = None, task: Any = None) -> None:
        self.bar, self.task = bar, task

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()

    def advance(self, steps: int = 1) -> None:
        checkpoint()
        if self.bar is not None:
            self.bar.advance(self.task, steps)


@contextmanager
def progress(description: str, total: int | None, show: bool | None) -> Iterator[Progress]:
    """A bar on standard error. With `show=None` it appears only on a terminal."""
    if is_quiet() or _STOP.get() is not None or not (sys.stderr.isatty() if show is None else show):
        yield Progress()
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=show is None, redirect_stdout=False) as bar:
        yield Progress(bar, bar.add_task(description, total=total))
