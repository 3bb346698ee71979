"""A cache that is bounded in bytes. `lru_cache` counts entries, and one may be megabytes."""

from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from sys import getsizeof
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

_ENTRY_BYTES = 400

_Draw = TypeVar("_Draw", bound=Callable[..., Any])


def remembered(megabytes: int) -> Callable[[_Draw], _Draw]:
    """For a function that turns a text, and small positional arguments, into HTML."""

    def decorate(draw: _Draw) -> _Draw:
        @cached(LRUCache(megabytes * 2**20, itemgetter(1)), lambda *key: key, Lock())
        def with_size(text: str, *how: Hashable) -> tuple[Any, int]:
            html = draw(text, *how)
            return html, getsizeof(text) + getsizeof(html) + _ENTRY_BYTES

        return cast(_Draw, wraps(draw)(lambda *arguments: with_size(*arguments)[0]))

    return decorate
