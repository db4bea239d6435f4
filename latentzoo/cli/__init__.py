"""The `latentzoo` command. A command's own module, and all that is heavy, loads only once it runs."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from latentzoo.cli.app import app
from latentzoo.cli.console import plain_notices, say
from latentzoo.errors import InputError

_BAD_INPUT = 1
# A shell gives a program that a signal ended the status 128 plus the signal's number.
_INTERRUPTED, _CLOSED_PIPE, _TERMINATED = 130, 141, 143


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with plain_notices(), _tidy_termination():
            status = _run(words or ["--help"])
            sys.stdout.flush()
            return status
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except KeyboardInterrupt:
        say("Interrupted.")
        return _INTERRUPTED
    except InputError as error:
        say(f"Error: {error}")
    except MemoryError:
        say("Error: out of memory. Use fewer rows or draws, or --inference em.")
    except OSError as error:
        say(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
    return _BAD_INPUT


def _run(words: list[str]) -> int:
    command = typer.main.get_command(app)
    try:
        with command.make_context("latentzoo", words) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        where = getattr(getattr(error, "ctx", None), "command_path", "latentzoo")
        message = error.format_message().strip()
        say(f"Error: {message}{'' if message.endswith(('.', '?', '?)')) else '.'} See '{where} --help'.")
        return error.exit_code
    return 0


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """Let `kill` unwind the stack as Ctrl-C does, so that no scratch file is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
