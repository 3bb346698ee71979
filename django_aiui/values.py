"""Makes any value safe to store and send: strict JSON, with no NUL and no lone surrogate."""

import re

_UNSAFE = re.compile("[\0\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Drop NULs, join surrogate pairs, and turn a lone half into U+FFFD."""
    if not _UNSAFE.search(text):
        return text
    return text.replace("\0", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
