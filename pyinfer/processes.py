"""Ending a process together with everything that it started, and a worker together with its parent."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def exit_with_children(status: int, clean_up: Callable[[], None] = lambda: None) -> None:
    """End this process at once, leaving no descendant behind."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.suspend()  # were they killed now, threads waiting on them would start their successors
    clean_up()
    for child in {*children, *psutil.Process().children(recursive=True)}:
        with suppress(psutil.Error):
            child.kill()
    os._exit(status)


def end_with(parent: int, clean_up: Callable[[], None] = lambda: None) -> None:
    """Watch from a thread, as a parent that is killed has no chance to stop its workers."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        exit_with_children(1, clean_up)

    threading.Thread(target=watch, daemon=True).start()
