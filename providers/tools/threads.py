"""The bounded pool in which sync tools and sync reply functions run."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections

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

    def work() -> Any:
        try:
            return function(*args, **kwargs)
        except (StopIteration, SystemExit) as error:
            # The first would leave its future unfinished, and the second would stop the server.
            raise RuntimeError(f"The function raised {type(error).__name__}.") from error
        finally:
            connections.close_all()

    in_pool = sync_to_async(work, thread_sensitive=False, executor=_pool(config().TOOL_THREADS))
    # In a task of its own: asgiref cancels its task a second time, which would hide a time-out.
    result = await asyncio.ensure_future(in_pool())
    return await result if inspect.isawaitable(result) else result
