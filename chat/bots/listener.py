"""While a run goes on: posts its questions, and takes its sender's answers and /stop."""

from uuid import UUID

from django.utils.translation import gettext as _

from django_aiui.chat.bots import inbox
from django_aiui.chat.bots.delivery import Delivery, persistently
from django_aiui.chat.bots.platform import Incoming, Platform, sender_of
from django_aiui.chat.bots.questions import Question
from django_aiui.chat.messages.parts import QuestionPart
from django_aiui.chat.models import BotMessage
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, not_paused
from django_aiui.chat.requests import Abort, Answer, parse
from django_aiui.chat.runs.engine import engine
from django_aiui.db import query, retry_while_db_is_down


class Listener:
    def __init__(
        self, platform: Platform, owner: Owner, row: BotMessage, delivery: Delivery
    ) -> None:
        self._platform, self._owner, self._row, self._delivery = platform, owner, row, delivery
        self._letter, self._message = delivery.letter, delivery.letter.message
        self._question: Question | None = None
        self._reminded: set[int] = set()

    @property
    def waits_for_answer(self) -> bool:
        return self._question is not None and self._question.part.status == "open"

    async def stop(self) -> None:
        await retry_while_db_is_down(
            engine().stop, self._owner, Abort(run_id=UUID(self._letter.run_id))
        )

    async def ask(self, part: QuestionPart) -> None:
        question = Question(self._letter.run_id, part)
        *first, last = self._delivery.posts(question.spans())
        last.buttons = question.buttons()
        for post in first:
            await self._delivery.send(post)

        async def send_last() -> None:
            question.seen_up_to = await retry_while_db_is_down(query, inbox.newest, self._row)
            await self._platform.send(self._message, last)

        await persistently(send_last)
        self._question = question

    async def listen(self) -> None:
        """Act on the waiting messages that are about this run. The others keep their place."""
        for pk, other in (await retry_while_db_is_down(query, inbox.behind, self._row)).items():
            try:
                used = await self._heed(pk, other)
            except Refusal as refusal:
                await self._delivery.tell(refusal.error)
                used = True
            if used:
                await self._delivery.save([pk])

    async def _heed(self, pk: int, other: Incoming) -> bool:
        question = self._question
        if other.sender != self._message.sender:
            if other.pressed or other.is_stop:
                raise Refusal("forbidden", _("Only the person who asked can answer or stop this."))
            return False
        if other.is_stop:
            await self.stop()
            return True
        if question and pk > question.seen_up_to and not other.files:
            response = question.response_in(other)
            if response is not None and await self._answer(question, response):
                if other.pressed:  # A press leaves no trace in the conversation.
                    label = question.labels[question.part.options.index(response)]
                    sender = await sender_of(self._platform, self._message)
                    await self._delivery.tell(f"{sender}: {label}")
                return True
            if response is None and not other.pressed and pk not in self._reminded:
                self._reminded.add(pk)
                await self._remind(question)
        if other.pressed:
            raise not_paused()
        return False

    async def _remind(self, question: Question) -> None:
        if self.waits_for_answer:
            waits = _("Your message waits until the question is answered.")
            await self._delivery.tell(f"{waits} {question.advice()}")

    async def _answer(self, question: Question, response: str) -> bool:
        """Whether the question was still open."""
        named = {"session_id": self._row.session.key, "run_id": question.run_id}
        answer = parse(Answer, {**named, "response": response, "part_id": question.part.id})
        by = f"{self._platform.name}: {await sender_of(self._platform, self._message)}"
        self._question = None
        try:
            await retry_while_db_is_down(engine().answer, self._owner, answer, by)
        except Refusal:
            return False
        return True
