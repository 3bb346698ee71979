"""Static files straight from the apps' folders: compressed and cached, with no collectstatic.

The version is a folder in the URL, not part of each name, so it also covers what a module imports.
ServeStatic and WhiteNoise get both compression and versioned URLs only from collectstatic.
"""

import gzip
import hashlib
import mimetypes
from functools import cache
from pathlib import Path

import brotli
from django.conf import settings
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.templatetags.static import static
from django.utils.cache import get_conditional_response, set_response_etag
from django.views.decorators.http import require_safe

# Some systems map these to a type that browsers refuse to run.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")


@cache
def _paths() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for finder in finders.get_finders():
        for name, storage in finder.list([".*"]):
            url = Path(getattr(storage, "prefix", None) or "", name).as_posix()
            found.setdefault(url, Path(storage.path(name)))
    return found


@cache
def _version() -> str:
    """From the content, so that every machine with the same files gives the same URLs."""
    digest = hashlib.sha256()
    for name, path in sorted(_paths().items()):
        digest.update(name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


@cache
def _compressed(name: str, encoding: str) -> bytes:
    data = _paths()[name].read_bytes()
    if encoding == "gzip":
        return gzip.compress(data, mtime=0)
    return brotli.compress(data, quality=11 if len(data) < 100_000 else 5)  # 11 is slow.


class VersionedStorage(StaticFilesStorage):
    def url(self, name: str | None) -> str:
        return super().url(name if settings.DEBUG else f"{_version()}/{name}")


@require_safe
def serve_static(request: HttpRequest, name: str, version: str | None = None) -> HttpResponse:
    """Another version's URL works too, uncached, for pages that were opened before an upgrade."""
    if name not in _paths():
        raise Http404
    response = HttpResponse(content_type=mimetypes.guess_type(name)[0] or "text/plain")
    accepted = request.headers.get("Accept-Encoding", "")
    encoding = next((each for each in ("br", "gzip") if each in accepted), "")
    if settings.DEBUG or not encoding:
        response.content = _paths()[name].read_bytes()
    else:
        response.content = _compressed(name, encoding)
        response["Content-Encoding"] = encoding
    response["Content-Length"] = len(response.content)
    response["Vary"] = "Accept-Encoding"
    if version == _version():
        response["Cache-Control"] = "max-age=31536000, immutable"
        return response
    response["Cache-Control"] = "no-cache"
    set_response_etag(response)
    return (
        get_conditional_response(request, etag=response.get("ETag"), response=response) or response
    )


def favicon(request: HttpRequest) -> HttpResponse:
    """For pages that name no icon, such as the admin's."""
    return redirect(static("aiui/icon.svg"))
