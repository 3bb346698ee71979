"""Process-wide settings, which are a site's to choose and not a library's."""

import ctypes
import gc
import platform
import sys
import time

from django.urls import get_resolver

from aiui_site.reactor import tune_reactor

M_ARENA_MAX = -8
YOUNG = 3_000, 10
"""The collector's first two thresholds."""
FULL_IF_CALM, FULL_IF_BUSY = 10, 50
BUSY = 0.5
"""A share of a core."""


def tune_process() -> None:
    tune_reactor()
    # A database thread takes the GIL back after each statement. At the default of 5 ms for each,
    # a busy event loop would hold the start of a run up for a tenth of a second.
    sys.setswitchinterval(0.0005)
    _spare_full_collections()
    # Django gives each request a thread, and glibc would reserve a 64 MB heap for each thread.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)


def _spare_full_collections() -> None:
    """Each pauses every live reply, so a busy process puts it off, up to a limit."""
    # What is loaded by now, the views included, stays for good, and need not be walked again.
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()
    gc.set_threshold(*YOUNG, FULL_IF_CALM)
    then, spent = time.monotonic(), time.process_time()

    def adapt(phase: str, info: dict[str, int]) -> None:
        nonlocal then, spent
        if phase == "stop" and info["generation"] == 1:
            busy = time.process_time() - spent > BUSY * (time.monotonic() - then)
            gc.set_threshold(*YOUNG, FULL_IF_BUSY if busy else FULL_IF_CALM)
            then, spent = time.monotonic(), time.process_time()

    gc.callbacks.append(adapt)
