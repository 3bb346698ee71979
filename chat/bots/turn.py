"""One message's turn: start its run, pass on questions and answers, and post the reply."""

import asyncio
from contextlib import suppress
from uuid import UUID

from django.contrib.auth.models import AnonymousUser
from django.urls import set_script_prefix
from django.utils import translation
from django.utils.translation import gettext as _

from django_aiui.chat.bots import inbox
from django_aiui.chat.bots.attachments import uploaded
from django_aiui.chat.bots.delivery import Delivery, hand_over_if_closing, persistently
from django_aiui.chat.bots.platform import Incoming, PlatformError
from django_aiui.chat.bots.posts import Post, Span
from django_aiui.chat.bots.questions import Question
from django_aiui.chat.bots.registry import Bot
from django_aiui.chat.models import BotMessage
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.requests import Abort, Answer, Chat, parse
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.runs.starts import Start
from django_aiui.chat.transcript.labels import one_line
from django_aiui.chat.transcript.parts import QuestionPart, Transcript
from django_aiui.db import patiently, query

STOP = "/stop"
PASSING = ("busy", "too_many_runs", "unavailable")
"""Refusals that a message waits out."""
LISTEN_EVERY = 0.5
TYPING_EVERY = 4.0
ALBUM_WAIT = 1.5
NAME_CHARS = 60


class Turn:
    def __init__(self, bot: Bot, owner: Owner, row: BotMessage) -> None:
        self._bot, self._owner, self._row = bot, owner, row
        self._delivery = Delivery(bot.platform, row)
        self._letter = self._delivery.letter
        self._message = self._letter.message
        self._question: Question | None = None
        self._reminded: set[int] = set()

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
            await self._say(refusal.error)
            return
        finally:
            typing.cancel()
        await self._delivery.conclude(reply)

    async def give_up(self) -> None:
        """After `take` has failed. A run left waiting for an answer would hold up the queue."""
        if self._letter.run_id:
            await self._stop()
        await self._bot.platform.send(
            self._message, Post([Span(_("The reply could not be posted here."))])
        )

    async def _stop(self) -> None:
        await patiently(engine().stop, self._owner, Abort(run_id=UUID(self._letter.run_id)))

    async def _say(self, text: str) -> None:
        await self._delivery.say(Span(text))

    async def _show_typing(self) -> None:
        with suppress(PlatformError):
            while True:
                if not (self._question and self._question.part.status == "open"):
                    await self._bot.platform.show_typing(self._message)
                await asyncio.sleep(TYPING_EVERY)

    async def _run(self) -> Transcript:
        message = self._message
        if message.pressed:
            raise _closed()
        if _is_stop(message):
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
        sender = await self._sender()
        async with uploaded(platform, self._owner, session.pk, message.files) as ids:
            fields = {"content": message.text, "attachment_ids": ids, "client_id": self._row.key}
            chat = parse(Chat, {**fields, "session_id": session.key, "agent_name": self._bot.agent})
            page = {"bot": self._bot.name, "platform": platform.name, "sender": message.sender}
            start = Start(self._owner, chat, AnonymousUser(), page, platform.name, sender)
            while True:
                await self._delivery.save()  # Or a deleted session would be made anew.
                try:
                    started = await patiently(engine().start, start)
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
            waiting = await patiently(query, inbox.behind, self._row)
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

    async def _sender(self) -> str:
        """With the id, since anyone can take any name."""
        message = self._message
        with suppress(PlatformError):
            message.sender_name = await self._bot.platform.name_of(message)
        name = one_line(message.sender_name, NAME_CHARS)
        return f"{name} ({message.sender})" if name else message.sender

    async def _follow(self) -> Transcript:
        asked = 0
        while True:
            news = asyncio.create_task(
                engine().reply(self._owner, self._letter.run_id, or_question=asked)
            )
            try:
                while not (await asyncio.wait([news], timeout=LISTEN_EVERY))[0]:
                    hand_over_if_closing()
                    await self._listen()
            finally:
                news.cancel()
            reply = news.result()
            if not reply.live:
                return reply
            if part := reply.open_question:
                asked = part.id
                await self._delivery.catch_up(reply)
                await self._ask(part)

    async def _ask(self, part: QuestionPart) -> None:
        question = Question(self._letter.run_id, part)
        *first, last = self._delivery.posts(question.spans())
        last.buttons = question.buttons()
        for post in first:
            await self._delivery.send(post)

        async def send_last() -> None:
            question.seen_up_to = await patiently(query, inbox.newest, self._row)
            await self._bot.platform.send(self._message, last)

        await persistently(send_last)
        self._question = question

    async def _listen(self) -> None:
        """Act on the waiting messages that are about this run. The others keep their place."""
        for pk, other in (await patiently(query, inbox.behind, self._row)).items():
            try:
                used = await self._heed(pk, other)
            except Refusal as refusal:
                await self._say(refusal.error)
                used = True
            if used:
                await self._delivery.save([pk])

    async def _heed(self, pk: int, other: Incoming) -> bool:
        question = self._question
        if other.sender != self._message.sender:
            if other.pressed or _is_stop(other):
                raise Refusal("forbidden", _("Only the person who asked can answer or stop this."))
            return False
        if _is_stop(other):
            await self._stop()
            return True
        if question and pk > question.seen_up_to and not other.files:
            response = question.response_in(other)
            if response is not None and await self._answer(question, response):
                if other.pressed:  # A press leaves no trace in the conversation.
                    label = question.labels[question.part.options.index(response)]
                    await self._say(f"{await self._sender()}: {label}")
                return True
            if response is None and not other.pressed and pk not in self._reminded:
                await self._remind(pk, question)
        if other.pressed:
            raise _closed()
        return False

    async def _remind(self, pk: int, question: Question) -> None:
        self._reminded.add(pk)
        if question.part.status == "open":
            waits = _("Your message waits until the question is answered.")
            await self._say(f"{waits} {question.advice()}")

    async def _answer(self, question: Question, response: str) -> bool:
        """Whether the question was still open."""
        named = {"session_id": self._row.session.key, "run_id": question.run_id}
        answer = parse(Answer, {**named, "response": response, "part_id": question.part.id})
        by = f"{self._bot.platform.name}: {await self._sender()}"
        self._question = None
        try:
            await patiently(engine().answer, self._owner, answer, by)
        except Refusal:
            return False
        return True


def _is_stop(message: Incoming) -> bool:
    return message.text.strip().casefold() == STOP


def _closed() -> Refusal:
    return Refusal("not_paused", _("This question has been answered, or is no longer open."))
