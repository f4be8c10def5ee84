"""Ending a process together with everything that it started."""

import os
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
