"""Runs one turn through the real engine, with no server."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from asgiref.sync import async_to_sync

from django_aiui.providers import BaseProvider, RunEvent

if TYPE_CHECKING:
    from django_aiui.chat.transcript.parts import Transcript


class ScriptedProvider(BaseProvider):
    """Gives every message the same reply. A string is a token, and an exception is raised."""

    def __init__(self, script: Iterable[RunEvent | str | Exception] = ()) -> None:
        self.script = list(script)

    async def run(self, message: str, **context: Any) -> AsyncIterator[RunEvent]:
        for step in self.script:
            if isinstance(step, Exception):
                raise step
            yield RunEvent.text(step) if isinstance(step, str) else step


async def arun_turn(
    message: str,
    *,
    user: Any,
    agent: str | None = None,
    provider: BaseProvider | None = None,
    session_id: str | None = None,
    attachment_ids: Sequence[Any] = (),
    page: Mapping[str, Any] | None = None,
    answers: Iterable[str] = (),
) -> "Transcript":
    """Send `message` as `user` and return the stored reply.

    `provider` answers in place of the agent's own. Questions and approvals get `answers` in
    order; one too many stops the run. The engine has its own database connections, so use
    `TransactionTestCase` or pytest-django's `transactional_db`.
    """
    # Settings modules may import this package, and the engine needs the models.
    from django_aiui.chat.owners import Owner
    from django_aiui.chat.requests import Abort, Answer, Chat, parse
    from django_aiui.chat.runs.engine import engine
    from django_aiui.chat.runs.starts import Start

    owner, runs, left = Owner.of_user(user), engine(), iter(answers)
    sent = {"content": message, "agent_name": agent, "attachment_ids": list(attachment_ids)}
    chat = parse(Chat, {**sent, "session_id": session_id})
    started = await runs.start(Start(owner, chat, page=page or {}, provider=provider))
    ids = {"session_id": started.session_id, "run_id": started.run_id}
    answered = 0
    while (reply := await runs.reply(owner, started.run_id, or_question=answered)).live:
        if (response := next(left, None)) is None:
            await runs.stop(owner, parse(Abort, ids))
        else:
            answered = await runs.answer(owner, parse(Answer, {**ids, "response": response}))
    await runs.finished(started.run_id)
    return reply


run_turn = async_to_sync(arun_turn)
