"""Characters, on their way in and out."""

import re

# What HTML cannot carry, and the noncharacters that `dialect` uses as marks.
UNFIT = "\0\ud800-\udfff\ufdd0-\ufdd3"
_UNFIT = re.compile(f"[{UNFIT}]")


def clean(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNFIT.sub("\ufffd", text)


def escape(text: str) -> str:
    """Escape exactly as comrak does, so that equal text is equal HTML."""
    return (
        text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    )
