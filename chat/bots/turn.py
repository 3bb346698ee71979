"""One message's turn: start its run, follow it, and post the reply."""

import asyncio
from contextlib import suppress

from django.contrib.auth.models import AnonymousUser
from django.urls import set_script_prefix
from django.utils import translation
from django.utils.translation import gettext as _

from django_aiui.chat.bots import inbox
from django_aiui.chat.bots.attachments import uploaded
from django_aiui.chat.bots.delivery import Delivery, hand_over_if_closing
from django_aiui.chat.bots.listener import Listener
from django_aiui.chat.bots.platform import PlatformError, sender_of
from django_aiui.chat.bots.posts import Post, Span
from django_aiui.chat.bots.registry import Bot
from django_aiui.chat.messages.parts import ChatMessage
from django_aiui.chat.models import BotMessage
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, not_paused
from django_aiui.chat.requests import Chat, parse
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.starts import Start
from django_aiui.db import query, retry_while_db_is_down

PASSING = ("busy", "too_many_runs", "unavailable")
"""Refusals that a message waits out."""
LISTEN_EVERY = 0.5
TYPING_EVERY = 4.0
ALBUM_WAIT = 1.5


class Turn:
    def __init__(self, bot: Bot, owner: Owner, row: BotMessage) -> None:
        self._bot, self._owner, self._row = bot, owner, row
        self._delivery = Delivery(bot.platform, row)
        self._letter = self._delivery.letter
        self._message = self._letter.message
        self._listener = Listener(bot.platform, owner, row, self._delivery)

    async def take(self) -> None:
        if self._message.sender not in self._bot.allowed:  # Removed since the message came.
            return
        set_script_prefix(self._letter.script_prefix)
        if self._letter.language:
            translation.activate(self._letter.language)
        typing = asyncio.create_task(self._show_typing())
        try:
            reply = await self._run()
        except Refusal as refusal:
            await self._delivery.save()  # Its session may be what has gone.
            await self._delivery.tell(refusal.error)
            return
        finally:
            typing.cancel()
        await self._delivery.conclude(reply)

    async def give_up(self) -> None:
        """After `take` has failed. A run left waiting for an answer would hold up the queue."""
        if self._letter.run_id:
            await self._listener.stop()
        await self._bot.platform.send(
            self._message, Post([Span(_("The reply could not be posted here."))])
        )

    async def _show_typing(self) -> None:
        with suppress(PlatformError):
            while True:
                if not self._listener.waits_for_answer:
                    await self._bot.platform.show_typing(self._message)
                await asyncio.sleep(TYPING_EVERY)

    async def _run(self) -> ChatMessage:
        message = self._message
        if message.pressed:
            raise not_paused()
        if message.is_stop:
            raise Refusal("no_active_run", _("There is nothing to stop."))
        if not (message.text.strip() or message.files):
            raise Refusal("unsupported", _("Please send text, a photo or a file."))
        if not self._letter.run_id and await self._start():
            return await self._follow()
        # Its run was started by a process that has gone, so no question of it can be answered.
        return await engine().reply(self._owner, self._letter.run_id)

    async def _start(self) -> bool:
        """Whether the run is a new one."""
        message, platform, session = self._message, self._bot.platform, self._row.session
        await self._gather_album()
        sender = await sender_of(platform, message)
        async with uploaded(platform, self._owner, session.pk, message.files) as ids:
            fields = {"content": message.text, "attachment_ids": ids, "client_id": self._row.key}
            chat = parse(Chat, {**fields, "session_id": session.key, "agent_name": self._bot.agent})
            page = {"bot": self._bot.name, "platform": platform.name, "sender": message.sender}
            start = Start(self._owner, chat, AnonymousUser(), page, platform.name, sender)
            while True:
                await self._delivery.save()  # Or a deleted session would be made anew.
                try:
                    started = await retry_while_db_is_down(engine().start, start)
                    break
                except Refusal as refusal:
                    if refusal.code not in PASSING:
                        raise
                hand_over_if_closing()
                await asyncio.sleep(LISTEN_EVERY)
        self._letter.run_id = started.run_id
        await self._delivery.save()
        return not started.repeated

    async def _gather_album(self) -> None:
        """An album comes as one message for each file, and nothing says how many there are."""
        message = self._message
        while message.album:
            await asyncio.sleep(ALBUM_WAIT)
            waiting = await retry_while_db_is_down(query, inbox.behind, self._row)
            rest = {
                pk: other
                for pk, other in waiting.items()
                if (other.album, other.sender) == (message.album, message.sender)
            }
            if not rest:
                return
            message.files += [file for other in rest.values() for file in other.files]
            message.text = "\n".join(each.text for each in (message, *rest.values()) if each.text)
            await self._delivery.save(rest)

    async def _follow(self) -> ChatMessage:
        asked = 0
        while True:
            news = asyncio.create_task(
                engine().reply(self._owner, self._letter.run_id, or_question=asked)
            )
            try:
                while not (await asyncio.wait([news], timeout=LISTEN_EVERY))[0]:
                    hand_over_if_closing()
                    await self._listener.listen()
            finally:
                news.cancel()
            reply = news.result()
            if not reply.live:
                return reply
            if part := reply.open_question:
                asked = part.id
                await self._delivery.catch_up(reply)
                await self._listener.ask(part)
