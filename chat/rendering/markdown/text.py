"""Characters, on their way in and out."""

import re

# What HTML cannot carry, and the noncharacters that `dialect` uses as marks.
UNFIT = "\0\ud800-\udfff\ufdd0-\ufdd3"
_UNFIT = re.compile(f"[{UNFIT}]")


def clean(text: str) -> str:
    return _UNFIT.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def escape(text: str) -> str:
    """Escape exactly as comrak does, so that equal text is equal HTML."""
    return (
        text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    )


def unescape(html: str) -> str:
    return (
        html.replace("&quot;", '"').replace("&gt;", ">").replace("&lt;", "<").replace("&amp;", "&")
    )
