"""Process-wide settings, which are a site's to choose and not a library's."""

import ctypes
import gc
import platform
import sys

from django.urls import get_resolver

from aiui_site.reactor import tune_reactor

M_ARENA_MAX = -8


def tune_process() -> None:
    tune_reactor()
    # A database thread takes the GIL back after each statement. At the default of 5 ms for each,
    # a busy event loop would hold the start of a run up for a tenth of a second.
    sys.setswitchinterval(0.0005)
    # A full collection pauses every live reply. What is loaded by now, the views included, stays
    # for good, so the collector need not walk it again.
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()
    gc.set_threshold(3_000)
    # Django gives each request a thread, and glibc would reserve a 64 MB heap for each thread.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)
