"""History that is in the database before a page opens."""

from uuid import uuid4

from django.utils import timezone

from django_aiui.chat.messages.parts import ChatMessage, TextPart
from django_aiui.chat.models import Message, Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.store.history import message_row
from django_aiui.chat.store.sessions import open_session


def message(*parts, role="assistant", **fields):
    return ChatMessage(
        message_id=str(uuid4()), role=role, timestamp=timezone.now(), parts=[*parts], **fields
    )


def store_version(key, depth, text, length=1):
    """A hidden branch of `length` messages, beside the shown message at `depth`."""
    shown = Message.objects.get(session__key=key, depth=depth, active=True)
    parent = shown.parent_id and str(shown.parent_id)
    for at in range(depth, depth + length):
        part = TextPart(id=1, text=text if at == depth else f"Other {at}")
        one = message(part, role=("user", "assistant")[at % 2], parent_id=parent)
        row = message_row(one, shown.session_id, at)
        row.active = False
        row.save(force_insert=True)
        parent = one.message_id


def store_conversation(user, key, length=2, **fields):
    session = open_session(Owner.of_user(user), key)
    rows, parent = [], None
    for depth in range(length):
        text = TextPart(id=1, text=f"Message {depth} of **{key}**")
        one = message(text, role=("user", "assistant")[depth % 2], parent_id=parent)
        rows.append(message_row(one, session.pk, depth))
        parent = one.message_id
    Message.objects.bulk_create(rows)
    fields = {"title": key, "message_count": length, "head": parent, **fields}
    Session.objects.filter(pk=session.pk).update(**fields)
