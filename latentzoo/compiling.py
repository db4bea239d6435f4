"""Compiling kernels with Numba, and caching them on disk."""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache, UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Reordering sums lets loops vectorise. The flags that assume no NaN or infinity stay off.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"reassoc", "contract", "nsz"},
}
_fingerprints: dict[str, str] = {}
_uncached: set[str] = set()


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, release the GIL while it runs, and keep it between runs."""
    kernel, previous = numba.njit(**_OPTIONS)(function), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_root() / _fingerprint(function))
    try:
        # If it could not write there, Numba would fail, or choose a folder that no fingerprint guards.
        if UserProvidedCacheLocator.from_function(function, function.__code__.co_filename):
            kernel._cache = _ForgivingCache(function)
        else:
            _uncached.add(function.__module__)
        return cast(F, kernel)
    finally:
        numba.config.CACHE_DIR = previous


def cache_folder() -> Path | None:
    """Where the kernels are kept; None if they cannot be."""
    return None if _uncached else _root()


def is_cached(kernel: Any) -> bool:
    """Whether some process has kept this kernel."""
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.__name__}-*.nbi"))


def _root() -> Path:
    return Path(os.environ.get("LATENTZOO_CACHE") or platformdirs.user_cache_dir("latentzoo"))


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call. It is optimised once, as a part of each caller."""
    _fingerprint(function)
    return cast(F, numba.njit(**_INNER, **_OPTIONS)(function))


def lean[F: Callable[..., Any]](function: F) -> F:
    """Like `inner`, for a function that makes no array, and so need not count references to any."""
    _fingerprint(function)
    return cast(F, numba.njit(_nrt=False, **_INNER, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Like `lean`, for a function that is called for every row, where the call itself would cost."""
    _fingerprint(function)
    return cast(F, numba.njit(_nrt=False, forceinline=True, **_INNER, **_OPTIONS)(function))


class _Unoptimised(JITCodeLibrary):
    """Numba would optimise a function and make machine code of it at every level of the calls above it."""

    def _optimize_final_module(self) -> None:
        """Left to the kernel that this is linked into."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForLinking(Compiler):
    """This leans on Numba's internals, so pyproject.toml caps its version."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Unoptimised(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        result = super().compile_extra(function)
        # Numba uses the entry point as a key, and wants a built-in function there. It is never called.
        result = result._replace(entry_point=object().__dir__)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


_INNER = {"no_cpython_wrapper": True, "pipeline_class": _ForLinking}


class _ForgivingCache(FunctionCache):
    """A damaged entry is compiled again, and a full disk loses only the entry."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def _fingerprint(function: Callable[..., Any]) -> str:
    """A hash of the function's module and of every kernel module that it imports.

    Numba alone looks only at the function's own file, and would run stale code after a callee changed.
    """
    module = function.__module__
    if module not in _fingerprints:
        imported = {getattr(value, "__module__", "") for value in function.__globals__.values()}
        digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
        for name in sorted(imported & _fingerprints.keys()):
            digest.update(_fingerprints[name].encode())
        _fingerprints[module] = digest.hexdigest()[:16]
    return _fingerprints[module]


class _FirstUseNotice(event.Listener):
    """Says once why the first fit is slow."""

    once = threading.Lock()

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__ in _fingerprints
        if ours and self.once.acquire(blocking=False):
            kept = "set LATENTZOO_CACHE to a writable folder" if _uncached else "later runs reuse them"
            print(f"Compiling latentzoo's kernels on first use; {kept}.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        """Nothing to add."""


event.register("numba:compile", _FirstUseNotice())
