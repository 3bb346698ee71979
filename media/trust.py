"""Finds links whose host a model chose. Loading one could send a secret to an attacker."""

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
        self._text = bytearray()
        self._searched: dict[str, int] = {}
        """For each word that was looked for, the place before which it does not occur."""
        self._lock = threading.Lock()

    def append(self, args: Any) -> None:
        self._unread.append(args)

    def chose(self, url: str, host: str) -> bool:
        """Whether the arguments contain the link's domain or, for a link to this site, its path."""
        if not host:
            return self._contain(unquote(urlsplit(url).path).lower())
        if validate_host(host, config().IMAGE_HOSTS):
            return False
        domain = ".".join(host.split(".")[-2:])
        try:
            return self._contain(domain) or self._contain(domain.encode().decode("idna"))
        except UnicodeError:
            return True

    def _contain(self, word: str) -> bool:
        with self._lock:
            while self._unread:
                text = orjson.dumps(strict_json(self._unread.pop())).decode()
                self._text += unicodedata.normalize("NFKC", unquote(text)).lower().encode()
            at = self._text.find(word.encode(), self._searched.get(word, 0))
            self._searched[word] = len(self._text) if at < 0 else at
            return at >= 0
