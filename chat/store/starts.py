"""Stores the beginnings of runs: the user's message, an empty reply and the run's row."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.db.models import Q
from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from django_aiui.chat.messages.labels import one_line
from django_aiui.chat.messages.parts import ChatMessage, TextPart
from django_aiui.chat.models import Message, Run, Session
from django_aiui.chat.models.bulk import insert_rows, select_rows, update_rows
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, busy
from django_aiui.chat.requests import Chat, Regenerate
from django_aiui.chat.store.history import message_in, message_row, read_message
from django_aiui.chat.store.leases import LEASE
from django_aiui.chat.store.quotas import Admission
from django_aiui.media.models import Attachment
from django_aiui.providers import BaseProvider

TITLE_CHARS = 60
ATTEMPTS = 3
SESSION_FIELDS = [field.attname for field in Session._meta.concrete_fields]


@dataclass
class Start:
    """What a door asks of the engine."""

    owner: Owner
    request: Chat | Regenerate
    actor: Any = None
    """Whose permissions apply, if not the owner's."""
    page: Mapping[str, Any] = field(default_factory=dict)
    platform: str = ""
    sender: str = ""
    provider: BaseProvider | None = None
    """Answers in place of the agent's own."""
    inherits_files: bool = True
    """Whether an edit also gets the attachments of the message that it replaces."""
    language: str | None = field(default_factory=translation.get_language)
    script_prefix: str = field(default_factory=get_script_prefix)
    key: str = field(init=False)

    def __post_init__(self) -> None:
        request = self.request
        # A repeated send that names no session must find the one that the first made.
        seed = hashlib.sha256(request.client_id.encode()).digest() if request.client_id else None
        self.key = request.session_id or str(UUID(bytes=seed[:16]) if seed else uuid4())

    @property
    def user(self) -> Any:
        return self.owner.user if self.actor is None else self.actor


@dataclass
class Begun:
    session: Session
    message: ChatMessage
    reply: ChatMessage
    branches: bool = False
    """Whether it takes the place of messages that were shown."""
    new_message: bool = True


@dataclass
class Repeated:
    """The `client_id` had been sent before, and started this run."""

    run_id: str


class Overtaken(Exception):
    """A session changed between reading and writing it."""


def begin_runs(engine_id: str, starts: list[tuple[Start, str]]) -> list[Begun | Repeated | Refusal]:
    """Begin each start with the agent named beside it, in a constant number of queries.

    Reading comes first and takes no lock. If another process gets in between, a constraint
    or the session's revision says so, and the batch is planned again.
    """
    for _attempt in range(ATTEMPTS - 1):
        try:
            return _Batch(engine_id, starts).begin()
        except (IntegrityError, Overtaken):
            continue
    return _Batch(engine_id, starts).begin()


class _Batch:
    def __init__(self, engine_id: str, starts: list[tuple[Start, str]]) -> None:
        self.engine_id = engine_id
        self.starts = starts
        self.now = timezone.now()
        accounts = {start.owner.account for start, _agent in starts}
        keys = {start.key for start, _agent in starts}
        rows = select_rows(Session, SESSION_FIELDS, account=accounts, key=keys)
        found = [Session.from_db(DEFAULT_DB_ALIAS, SESSION_FIELDS, row) for row in rows]
        self.sessions = {(session.account, session.key): session for session in found}
        self.titles = {session.pk: session.title for session in found}  # A rename has no revision.
        live = select_rows(Run, ["session", "account"], account=accounts, ended_at=None)
        self.busy = {session_pk for session_pk, _account in live}
        self.admission = Admission(accounts, Counter(account for _session_pk, account in live))
        self.sent = self._sent_before()

    def _sent_before(self) -> dict[tuple[UUID, str], str]:
        """The run that each `client_id` started, which its reply carries."""
        client_ids = {start.request.client_id for start, _agent in self.starts} - {None, ""}
        if not (client_ids and self.sessions):
            return {}
        replies = Message.objects.filter(
            ~Q(client_id=""),
            role="assistant",
            session__in=self.sessions.values(),
            client_id__in=client_ids,
        )
        return {(s, c): str(pk) for s, c, pk in replies.values_list("session", "client_id", "pk")}

    def begin(self) -> list[Begun | Repeated | Refusal]:
        results: list[Begun | Repeated | Refusal] = []
        for start, agent_name in self.starts:
            set_script_prefix(start.script_prefix)
            with translation.override(start.language):
                try:
                    results.append(self._plan(start, agent_name))
                except Refusal as refusal:
                    results.append(refusal)
        if begun := [result for result in results if isinstance(result, Begun)]:
            with transaction.atomic():
                self.admission.record()
                self._write_sessions([each.session for each in begun])
                self._write_messages(begun)
        return results

    def _plan(self, start: Start, agent_name: str) -> Begun | Repeated:
        owner, request = start.owner, start.request
        client_id = request.client_id or ""
        session = self.sessions.get((owner.account, start.key)) or Session(
            account=owner.account, key=start.key, user_id=owner.user.pk, created_at=self.now
        )
        if run_id := self.sent.get((session.pk, client_id)):
            return Repeated(run_id)
        if session.pk in self.busy:
            raise busy()
        reply = self._message(start, "assistant", status="running", agent_name=agent_name, seq=1)
        reply.run_id = reply.message_id
        if isinstance(request, Regenerate):
            begun, depth = self._regenerate(session, request, reply)
        else:
            begun, depth = self._chat(session, start, request, reply)
        self.admission.admit(owner)

        message = begun.message
        reply.parent_id = message.message_id
        named = message.content.strip() or ", ".join(
            each["filename"] for each in message.attachments
        )
        session.title = session.title or one_line(named, TITLE_CHARS)
        session.agent_name, session.updated_at = agent_name, self.now
        session.head, session.message_count = UUID(reply.message_id), depth + 1
        session.revision, session.seq, session.writer = session.revision + 1, 1, self.engine_id
        self.sessions[owner.account, start.key] = session
        self.busy.add(session.pk)
        if client_id:
            self.sent[session.pk, client_id] = reply.message_id
        return begun

    def _message(self, start: Start, role: Any, **fields: Any) -> ChatMessage:
        return ChatMessage(
            message_id=str(uuid4()),
            role=role,
            timestamp=self.now,
            client_id=start.request.client_id or "",
            platform=start.platform,
            sender=start.sender,
            **fields,
        )

    def _chat(
        self, session: Session, start: Start, request: Chat, reply: ChatMessage
    ) -> tuple[Begun, int]:
        """The beginning, and the depth of its reply."""
        message = self._message(
            start, "user", parent_id=str(session.head) if session.head else None
        )
        depth = session.message_count
        if request.edit_of:
            old, depth = _beside(message, _shown(session, request.edit_of, "user"))
            message.parent_id = old.parent_id
            message.attachments = old.attachments if start.inherits_files else []
        have = {each["id"] for each in message.attachments}
        ids = [pk for pk in dict.fromkeys(request.attachment_ids or ()) if str(pk) not in have]
        if ids:
            uploads = Attachment.objects.filter(session=session.pk, uploaded=True).in_bulk(ids)
            if len(uploads) < len(ids):
                raise Refusal("not_found", _("An attachment is not among this chat's uploads."))
            message.attachments = [*message.attachments, *(uploads[pk].info() for pk in ids)]
        if not (request.content.strip() or message.attachments):
            raise Refusal("invalid", _("The message is empty."))
        message.parts = [TextPart(id=1, text=request.content)] if request.content else []
        return Begun(session, message, reply, branches=bool(request.edit_of)), depth + 1

    def _regenerate(
        self, session: Session, request: Regenerate, reply: ChatMessage
    ) -> tuple[Begun, int]:
        row = _shown(session, request.message_id, "assistant")
        if row.parent is None or row.parent.role != "user":
            raise Refusal("invalid", _("This message answers nothing, so it cannot be made again."))
        _old, depth = _beside(reply, row)
        message = read_message(row.parent)
        return Begun(session, message, reply, branches=True, new_message=False), depth

    def _write_sessions(self, sessions: list[Session]) -> None:
        names = ("agent_name", "updated_at", "head", "message_count", "revision", "seq", "writer")
        old = [session for session in sessions if not session._state.adding]
        changes = [
            (
                {"id": s.pk, "revision": s.revision - 1, "title": self.titles[s.pk]},
                {name: getattr(s, name) for name in (*names, "title")},
            )
            for s in old
        ]
        if update_rows(Session, changes) < len(old):
            raise Overtaken
        insert_rows([session for session in sessions if session._state.adding])

    def _write_messages(self, begun: list[Begun]) -> None:
        messages, runs = [], []
        for each in begun:
            session = each.session
            new = [each.message, each.reply] if each.new_message else [each.reply]
            first = session.message_count - len(new)
            if each.branches:
                session.messages.filter(depth__gte=first).update(active=False)
            messages += [message_row(m, session.pk, depth) for depth, m in enumerate(new, first)]
            if ids := [upload["id"] for upload in each.message.attachments]:
                unsent = Attachment.objects.filter(pk__in=ids, message=None)
                unsent.update(message=each.message.message_id)
            runs.append(
                Run(
                    message_id=session.head,
                    session_id=session.pk,
                    account=session.account,
                    agent_name=session.agent_name,
                    started_at=self.now,
                    owner=self.engine_id,
                    lease_until=self.now + LEASE,
                )
            )
        insert_rows(messages)
        insert_rows(runs)


def _shown(session: Session, message_id: UUID, role: str) -> Message:
    row = message_in(session, message_id)
    if row.role != role or not row.active:
        text = _("Only a shown message of yours can be edited, and only a shown reply made again.")
        raise Refusal("invalid", text)
    return row


def _beside(new: ChatMessage, row: Message) -> tuple[ChatMessage, int]:
    """Make `new` the latest version of the message in `row`; give that message and its depth."""
    old = read_message(row)
    new.siblings = [*(old.siblings or [old.message_id]), new.message_id]
    return old, row.depth
