"""Takes stored messages from the inbox, and gives each its turn."""

import asyncio
import logging
import time
import traceback
from contextlib import suppress
from contextvars import Context

from django_aiui.chat.bots import inbox
from django_aiui.chat.bots.platform import PlatformError
from django_aiui.chat.bots.registry import BotFault, get_bot
from django_aiui.chat.bots.turn import Turn
from django_aiui.chat.models import BotMessage
from django_aiui.chat.runs.engine import engine
from django_aiui.conf import config
from django_aiui.db import UNAVAILABLE, query, retry_while_db_is_down

logger = logging.getLogger("django_aiui")

LOOK_EVERY = 1.0
RENEW_EVERY = 3.0
FORGET_EVERY = 3600.0


class Bridge:
    """One for each event loop. It also picks up what a process that died has left."""

    def __init__(self) -> None:
        self._turns: dict[int, asyncio.Task[None]] = {}
        self._poked = asyncio.Event()
        self._renewed_at = self._forgot_at = float("-inf")
        self._service = asyncio.create_task(self._serve(), context=Context())

    def poke(self) -> None:
        self._poked.set()

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                self._poked.clear()
                try:
                    await self._tend()
                except UNAVAILABLE as failure:
                    logger.warning("Bots wait for the database: %s", type(failure).__name__)
                except Exception:
                    logger.exception("The bots' inbox could not be read")
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_EVERY):
                        await self._poked.wait()
        finally:
            del _bridges[loop]

    async def _tend(self) -> None:
        worker, now = engine().id, time.monotonic()
        if self._turns and now - self._renewed_at > RENEW_EVERY:
            turns = dict(self._turns)
            for pk in turns.keys() - await query(inbox.renew, worker, list(turns)):
                turns[pk].cancel()
            self._renewed_at = now
        if not engine().closing:
            for row in await query(inbox.claim, worker, list(config().BOTS), set(self._turns)):
                self._turns[row.pk] = asyncio.create_task(self._answer(row), context=Context())
        if now - self._forgot_at > FORGET_EVERY:
            await query(inbox.forget_old)
            self._forgot_at = now

    async def _answer(self, row: BotMessage) -> None:
        """A message that is not finished here is taken again when its lease has run out."""
        try:
            bot = await asyncio.to_thread(get_bot, row.bot)
            turn = Turn(bot, await retry_while_db_is_down(query, bot.owner), row)
            try:
                await turn.take()
            except inbox.Lost:
                await retry_while_db_is_down(query, inbox.release, row)
                return
            except Exception as failure:
                logger.error("Bot message %s was not answered: %s", row, _describe(failure))
                with suppress(Exception):
                    await turn.give_up()
            await retry_while_db_is_down(query, inbox.finish, row)
        except BotFault as fault:
            logger.error("%s", fault)
        finally:
            del self._turns[row.pk]
            self.poke()


def _describe(failure: Exception) -> str:
    """The text of any other exception may quote a token or a message."""
    if isinstance(failure, PlatformError):
        return str(failure)
    return "".join([f"{type(failure).__name__}\n", *traceback.format_tb(failure.__traceback__)])


_bridges: dict[asyncio.AbstractEventLoop, Bridge] = {}


def bridge() -> Bridge:
    loop = asyncio.get_running_loop()
    if loop not in _bridges:
        _bridges[loop] = Bridge()
    return _bridges[loop]


def wake_bridge() -> None:
    if config().BOTS:
        bridge()
