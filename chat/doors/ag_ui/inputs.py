"""Reads what an AG-UI request asks for. It has the whole thread, of which the end is news."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ag_ui import core
from django.utils.translation import gettext as _

from django_aiui.chat.api.files import store_upload
from django_aiui.chat.doors.follower import Follower
from django_aiui.chat.doors.progress import Progress
from django_aiui.chat.doors.streams import Follow, rejoin
from django_aiui.chat.models import Message, Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.requests import (
    MAX_ATTACHMENTS,
    Abort,
    Answer,
    Chat,
    Regenerate,
    SessionId,
    parse,
)
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.runs.starts import Start
from django_aiui.chat.transcript.parts import APPROVE, DENY, LIVE
from django_aiui.media.limits import MediaError
from django_aiui.media.models import Attachment
from django_aiui.media.payloads import bytes_of
from django_aiui.values import clean_text

OURS = "ag-ui."
"""A `client_id` goes on with digests of the message's id and of the request's `runId`."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _mark(message: core.UserMessage) -> str:
    return f"{OURS}{_digest(message.id)}."


def session_key(thread_id: str) -> str:
    try:
        return parse(SessionId, thread_id)
    except Refusal:
        return f"thread-{_digest(thread_id)}"


@contextmanager
def asked_for(owner: Owner, given: core.RunAgentInput, agent: str | None) -> Iterator[Follow]:
    """Answers the thread's interrupt, or else runs its last message. Await it within the block."""
    key = session_key(given.thread_id)
    if given.resume:
        yield _resume(owner, given.resume[-1], key)
        return
    asked = [message for message in given.messages if isinstance(message, core.UserMessage)]
    if not asked:
        raise Refusal("invalid", _("messages: there is no message from the user."))
    last = asked[-1]
    parts = [core.TextPart(text=last.content)] if isinstance(last.content, str) else last.content
    text = "\n\n".join(part.text for part in parts if isinstance(part, core.TextPart))
    fields: Any = {
        "session_id": key,
        "agent_name": agent,
        "client_id": _mark(last) + _digest(given.run_id),
    }
    chat = parse(Chat, {**fields, "content": text})

    session = Session.objects.owned_by(owner).filter(key=key).first()
    rows = Message.objects.filter(session=session, active=True).order_by("depth")
    shown = list(rows.only("role", "status", "client_id", "parent"))
    old = _replaced(shown, asked)
    live = shown[-1] if shown and shown[-1].status in LIVE else None
    if old and old.client_id.startswith(_mark(last)) and old.content == chat.content:
        reply = next(row for row in shown if row.parent_id == old.pk)
        if reply is live or reply.client_id == chat.client_id:  # The client lost the stream.
            yield rejoin(owner, Progress(str(reply.pk)))
        else:
            yield partial(_start, owner, Regenerate(**fields, message_id=reply.pk), live)
        return
    chat.edit_of = old.pk if old else None
    files = [part for part in parts if not isinstance(part, core.TextPart)]
    with _uploaded(owner, key, files, new_session=session is None) as chat.attachment_ids:
        yield partial(_start, owner, chat, live)


def _replaced(shown: list[Message], asked: list[core.UserMessage]) -> Message | None:
    """The stored message in whose place the client has its last one."""
    stored = [row for row in shown if row.role == "user" and row.client_id.startswith(OURS)]
    places = {row.client_id.rpartition(".")[0] + ".": place for place, row in enumerate(stored)}
    if (place := places.get(_mark(asked[-1]))) is not None:
        return stored[place]
    if len(asked) == 1:
        # The client has the whole thread only if it began here, and not through another door.
        return stored[0] if stored and stored[0] is shown[0] else None
    before = places.get(_mark(asked[-2]))
    return stored[before + 1] if before is not None and before + 1 < len(stored) else None


async def _start(owner: Owner, request: Chat | Regenerate, live: Message | None) -> Follower:
    # A front end's Stop only drops the stream, which must not keep the thread busy.
    if live and live.client_id.startswith(OURS):
        await engine().stop(owner, Abort(run_id=live.pk))
    return await Follower.start(Start(owner, request))


@contextmanager
def _uploaded(
    owner: Owner, key: str, parts: list[Any], *, new_session: bool
) -> Iterator[list[Any]]:
    """Store the files of a message, and take them back if it is refused."""
    if len(parts) > MAX_ATTACHMENTS:
        raise Refusal("invalid", _("A message may have at most %d files.") % MAX_ATTACHMENTS)
    ids: list[Any] = []
    try:
        for part in parts:
            ids.append(_upload(owner, key, part).pk)
        yield ids
    except Refusal:
        if parts:
            Attachment.objects.filter(pk__in=ids).delete()
        if parts and new_session:
            Session.objects.owned_by(owner).filter(key=key, message_count=0).delete()
        raise


def _upload(owner: Owner, key: str, part: Any) -> Attachment:
    if not isinstance(part.source, core.DataSource):
        raise Refusal("invalid", _("Send a file as data. This site fetches no URL for a client."))
    name = part.metadata.get("filename", "") if isinstance(part.metadata, dict) else ""
    try:
        return store_upload(owner, key, bytes_of(part.source.value), str(name))
    except MediaError as failure:
        raise Refusal(failure.code, str(failure)) from None


def _resume(owner: Owner, entry: core.ResumeEntry, key: str) -> Follow:
    """An interrupt's id holds the question's part, and the progress at which it was asked."""
    part_id, _at, event_id = entry.interrupt_id.partition("@")
    progress = Progress.parse(event_id)
    follow = rejoin(owner, progress, key)
    question = {"session_id": key, "run_id": progress.run_id, "part_id": part_id}
    answer = parse(Answer, {**question, "response": _response(entry) or ""})

    async def respond() -> Follower:
        # If it was answered elsewhere or has expired, the client still needs what came of it.
        with suppress(Refusal):
            if entry.status == "cancelled":
                await engine().decline(owner, answer)
            else:
                await engine().answer(owner, answer)
        return await follow()

    return respond


def _response(entry: core.ResumeEntry) -> str | None:
    if entry.status == "cancelled":
        return None
    match entry.payload:
        case bool(approved) | {"approved": bool(approved)}:
            return APPROVE if approved else DENY
        case str(text) | {"response": str(text)}:
            return clean_text(text)
    text = _('payload: give {"approved": true or false}, or {"response": "..."}.')
    raise Refusal("invalid", text)
