"""Process-wide settings, which are a site's to choose and not a library's."""

import asyncio
import ctypes
import gc
import platform
import sys
from typing import Any

from django.urls import get_resolver

M_ARENA_MAX = -8


def tune_process() -> None:
    _run_daphne_on_uvloop()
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


def _run_daphne_on_uvloop() -> None:
    """daphne has no option for its loop, and makes one on import; but it has not started it yet."""
    reactor: Any = sys.modules.get("twisted.internet.reactor")
    loop = getattr(reactor, "_asyncioEventloop", None)
    if sys.platform == "win32" or not isinstance(loop, asyncio.BaseEventLoop) or loop.is_running():
        return
    import uvloop

    readers = list(reactor.getReaders())
    for reader in readers:
        reactor.removeReader(reader)
    reactor._asyncioEventloop = uvloop.new_event_loop()
    for reader in readers:
        reactor.addReader(reader)
