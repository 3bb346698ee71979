"""Process-wide settings, which are a site's to choose and not a library's."""

import ctypes
import gc
import platform
import sys
import threading
import time

from django.urls import get_resolver

from aiui_site.reactor import tune_reactor

M_ARENA_MAX = -8
DUE, OVERDUE = 5, 50
"""Middle-aged collections after which a full one is made in a lull, and at any time."""
LULL_SECONDS, LULL_LOAD = 0.25, 0.3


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
    """Each pauses every live reply, so it waits for a lull, up to a limit."""
    # What is loaded by now, the views included, stays for good, and need not be walked again.
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()
    gc.set_threshold(3_000, 10, OVERDUE)
    threading.Thread(target=_collect_in_lulls, name="aiui-collector", daemon=True).start()


def _collect_in_lulls() -> None:
    while True:
        spent = time.process_time()
        time.sleep(LULL_SECONDS)
        load = (time.process_time() - spent) / LULL_SECONDS
        if load < LULL_LOAD and gc.get_count()[2] >= DUE:
            gc.collect()
