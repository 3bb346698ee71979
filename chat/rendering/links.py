"""Which of the URLs that a tool or a model supplies may go into a page."""

import re

_WEB = re.compile(r"https?://(?:[^/\\?#@\s]*@)*([^/\\?#\s]+)|/(?![/\\\s])", re.IGNORECASE)


def web_url(url: str) -> str:
    """`url` if it is HTTP or a path on this site, and so can run no script; else nothing."""
    return url if _WEB.match(url) else ""


def host_of(url: str) -> str:
    found = _WEB.match(url)
    return (found and found[1]) or ""
