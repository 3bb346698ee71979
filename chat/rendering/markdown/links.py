"""Which links may be followed, and which images may be requested. Arguments are HTML."""

import re

from django.http.request import validate_host

from django_aiui.chat.rendering.markdown.options import Options

_SAFE = re.compile(r"https?://|mailto:|(?![^/?#]*:).", re.I)
_AUTHORITY = re.compile(r"(?:https?:)?//+(?:[^/?#]*@)?([^/?#]*)", re.I)
_PLAIN_HOST = re.compile(r"https?://([a-z0-9.-]+)(?::[0-9]+)?(?:[/?#]|$)", re.I | re.A)
_STORED_MEDIA = re.compile(r"(?:^|/)api/chat/media/[0-9a-f-]{32,36}(?:[?#]|$)")


def open_link(url: str, attributes: str = "") -> str:
    """The opening tag, or "" for a URL that must not be followed."""
    if not _SAFE.match(url):
        return ""
    return f'<a href="{url}"{attributes} target="_blank" rel="noopener noreferrer nofollow">'


def image(url: str, alt: str, options: Options, *, in_link: bool) -> str:
    """An image's URL can carry the chat away, so only a listed host is asked without a click."""
    name = alt.strip() or options.image
    if not _SAFE.match(url) or url.lower().startswith("mailto:"):
        return name
    is_stored = _STORED_MEDIA.search(url)
    if not is_stored and _is_listed(url, options):
        return f'<img src="{url}" alt="{name}" loading="lazy" referrerpolicy="no-referrer" />'
    if in_link:
        return name
    if is_stored:
        return f"{open_link(url)}{name}</a>"
    authority = _AUTHORITY.match(url)
    offer = options.load_image % {"host": authority[1] if authority else options.this_site}
    link = open_link(url, f' data-action="load-image" data-alt="{name}"')
    return f"{link}{name} <small>{offer}</small></a>"


def _is_listed(url: str, options: Options) -> bool:
    host = _PLAIN_HOST.match(url)
    return host is not None and validate_host(host[1].lower(), options.image_hosts)
