"""Process-wide settings, which are a site's to choose and not a library's."""

import gc
import sys

from django.urls import get_resolver


def tune_process() -> None:
    """Lets a process hold more live chats. Call it at the end of `asgi.py`."""
    # A database thread takes the GIL back after each statement. At the default of 5 ms for each,
    # a busy event loop would delay the start of a run by a tenth of a second.
    sys.setswitchinterval(0.0005)
    # A garbage collection pauses every live reply. Make collections rarer, and keep what is
    # loaded for good, the views included, out of them.
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()
    gc.set_threshold(3_000, 10, 50)
