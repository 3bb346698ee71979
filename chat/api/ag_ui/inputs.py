"""Reads what an AG-UI request asks for: to run its last message, or to answer a question."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ag_ui import core
from django.utils.translation import gettext as _

from django_aiui.chat.api.ag_ui.thread import Place, client_id, place_of, session_key
from django_aiui.chat.api.follower import Follower
from django_aiui.chat.api.rest.files import store_upload
from django_aiui.chat.api.streams import Follow, rejoin
from django_aiui.chat.live.progress import Progress
from django_aiui.chat.messages.parts import APPROVE, DENY
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.requests import MAX_ATTACHMENTS, Abort, Answer, Chat, Regenerate, parse
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.changes import show_branch
from django_aiui.chat.store.starts import Start
from django_aiui.db import query
from django_aiui.media.limits import MediaError
from django_aiui.media.models import Attachment
from django_aiui.media.payloads import bytes_of
from django_aiui.values import clean_text


@contextmanager
def asked_for(owner: Owner, given: core.RunAgentInput, agent: str | None) -> Iterator[Follow]:
    """Answers the thread's interrupt, or else runs its last message. Await it within the block."""
    key = session_key(given.thread_id)
    if given.resume:
        yield _resume(owner, given.resume[-1], key)
        return
    asked = [(at, m) for at, m in enumerate(given.messages, 1) if isinstance(m, core.UserMessage)]
    if not asked:
        raise Refusal("invalid", _("messages: there is no message from the user."))
    end, last = asked[-1]
    parts = [core.TextPart(text=last.content)] if isinstance(last.content, str) else last.content
    text = "\n\n".join(part.text for part in parts if isinstance(part, core.TextPart))
    fields: Any = {
        "session_id": key,
        "agent_name": agent,
        "client_id": client_id(last, given.run_id, text),
    }
    chat = parse(Chat, {**fields, "content": text})

    session = Session.objects.owned_by(owner).filter(key=key).first()
    place = place_of(session, given.messages[:end])
    old, reply = place.replaces, place.reply
    if old and reply and old.content == chat.content:
        if reply is place.live or reply.client_id == chat.client_id:  # The client lost the stream.
            yield rejoin(owner, Progress(str(reply.pk)))
        else:
            yield partial(_start, owner, Regenerate(**fields, message_id=reply.pk), place)
        return
    chat.edit_of = old.pk if old else None
    files = [part for part in parts if not isinstance(part, core.TextPart)]
    with _uploaded(owner, key, files, new_session=session is None) as chat.attachment_ids:
        yield partial(_start, owner, chat, place)


async def _start(owner: Owner, request: Chat | Regenerate, place: Place) -> Follower:
    # A front end's Stop only drops the stream, which must not keep the thread busy.
    if place.live:
        await engine().stop(owner, Abort(run_id=place.live.pk))
    if place.hidden:
        await query(show_branch, place.hidden)
    return await Follower.start(Start(owner, request, inherits_files=False))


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
    except (Refusal, MediaError):
        Attachment.objects.filter(pk__in=ids).delete()
        if parts and new_session:
            Session.objects.owned_by(owner).filter(key=key, message_count=0).delete()
        raise


def _upload(owner: Owner, key: str, part: Any) -> Attachment:
    if not isinstance(part.source, core.DataSource):
        raise Refusal("invalid", _("Send a file as data. This site fetches no URL for a client."))
    name = part.metadata.get("filename", "") if isinstance(part.metadata, dict) else ""
    return store_upload(owner, key, bytes_of(part.source.value), str(name))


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
