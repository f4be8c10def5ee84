"""How a command ends when it is interrupted, killed or crashes: with a true message, and nothing left running."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

_saved: list[Path] = []
_STOPS = signal.SIGINT, signal.SIGTERM
_CRASH = (
    "Error: native code crashed ({name}). The likely place is a Stan program in stanli, which cannot run some "
    "(build it with BridgeStan, and pass --library), or a compiled density. Earlier results are intact"
)


def note_saved(place: Path) -> None:
    _saved[:] = [place]


def supervise(command: Callable[[], int]) -> int:
    """Run `command` in a child, which is the only way to outlive a crash in compiled code and explain it."""
    tempfile.tempdir = scratch = tempfile.mkdtemp(prefix="pyinfer-")

    def clean_up() -> None:
        shutil.rmtree(scratch, ignore_errors=True)

    def stop(number: int, frame: Any) -> None:
        # Finished work is already on disk, whole, so nothing is gained by unwinding through busy threads.
        for other in _STOPS:
            signal.signal(other, signal.SIG_IGN)
        kept = (
            f"Finished work is kept in {_saved[0]}" if _saved else "Nothing had been saved; earlier results are intact"
        )
        os.write(2, b"\x1b[?25h" * os.isatty(2) + os.fsencode(f"\nInterrupted. {kept}.\n"))
        import_module("pyinfer.processes").exit_with_children(128 + number, clean_up)

    parent = os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # until each side has its handlers
    child = os.fork()
    for number in _STOPS:
        signal.signal(number, (lambda number, frame: os.kill(child, number)) if child else stop)
    if not child:
        import_module("pyinfer.processes").end_with(parent, clean_up)  # its thread keeps these signals blocked
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    if not child:
        return command()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    clean_up()
    if status == -signal.SIGKILL:
        print("Error: the process was killed; did it run out of memory?", file=sys.stderr)
    elif status < 0:
        print(_CRASH.format(name=signal.strsignal(-status)), file=sys.stderr)
    return 2 if status < 0 else status
