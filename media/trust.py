"""Tells the links that a model chose, by which it could send a secret to a place of its choice."""

import threading
import unicodedata
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson
from django.http.request import validate_host

from django_aiui.conf import config
from django_aiui.values import strict_json


class ModelArguments:
    """All that the model has given its tools in one run. It is read only when a link turns up."""

    def __init__(self) -> None:
        self._unread: list[Any] = []
        self._text = ""
        self._lock = threading.Lock()

    def append(self, args: Any) -> None:
        self._unread.append(args)

    def chose(self, url: str, host: str) -> bool:
        """Whether they hold the link's domain or, for a link to this site, its path."""
        if not host:
            return unquote(urlsplit(url).path).lower() in self._said()
        if validate_host(host, config().IMAGE_HOSTS):
            return False
        domain, said = ".".join(host.split(".")[-2:]), self._said()
        try:
            return domain in said or domain.encode().decode("idna") in said
        except UnicodeError:
            return True

    def _said(self) -> str:
        with self._lock:
            while self._unread:
                text = orjson.dumps(strict_json(self._unread.pop())).decode()
                self._text += unicodedata.normalize("NFKC", unquote(text)).lower()
            return self._text
