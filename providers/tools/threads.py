"""The bounded pool in which sync tools and sync reply functions run."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from django.db import connections
from django.utils import timezone, translation

from django_aiui.conf import config


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="aiui-tool")


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a sync one in the pool with the caller's context.

    Cancelling abandons a sync function that has begun, since a thread cannot be stopped.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    language, zone = translation.get_language(), timezone.get_current_timezone()

    def work() -> Any:
        try:
            with translation.override(language), timezone.override(zone):
                return function(*args, **kwargs)
        except StopIteration as error:
            # A future cannot hold this one, and would never finish.
            raise RuntimeError("The function raised StopIteration.") from error
        finally:
            connections.close_all()

    pool, context = _pool(config().TOOL_THREADS), contextvars.copy_context()
    result = await asyncio.get_running_loop().run_in_executor(pool, context.run, work)
    return await result if inspect.isawaitable(result) else result
