"""Process-wide settings, which are a site's to choose and not a library's."""

import ctypes
import gc
import platform

from django.urls import get_resolver

M_ARENA_MAX = -8


def tune_process() -> None:
    # A full collection pauses every live reply. What is loaded by now, the views included, stays
    # for good, so the collector need not walk it again.
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()
    # Django gives each request a thread, and glibc would reserve a 64 MB heap for each thread.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)
