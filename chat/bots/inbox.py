"""The stored queue of each conversation, which all processes share. All of this blocks."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import Max, Q, QuerySet
from django.urls import get_script_prefix
from django.utils import timezone, translation
from django.utils.translation import gettext as _
from pydantic import TypeAdapter

from django_aiui.chat.bots.platform import Incoming
from django_aiui.chat.bots.registry import Bot
from django_aiui.chat.models import BotMessage, Session
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.store.leases import LEASE
from django_aiui.chat.store.sessions import open_session
from django_aiui.values import strict_json

MOST_WAITING = 200
REMEMBERED = timedelta(days=7)
"""Telegram and Slack give up redelivering after a day."""


@dataclass
class Letter:
    """A message, and how far its answer has got: enough for another process to carry on."""

    message: Incoming
    script_prefix: str = field(default_factory=get_script_prefix)
    language: str | None = field(default_factory=translation.get_language)
    run_id: str = ""
    told: str = ""
    """The reply's text that has been posted in full."""
    posts: int = 0
    """How many posts of the text after that have gone."""
    elements: list[str] = field(default_factory=list)


LETTER = TypeAdapter(Letter)


class Lost(Exception):
    """The message went with its session, or is now for another process to answer."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _waiting() -> QuerySet[BotMessage]:
    return BotMessage.objects.filter(done=False).order_by("pk")


def storable(message: Incoming) -> Incoming:
    """`message` as it will be read back, or a `ValueError`."""
    return LETTER.validate_python({"message": strict_json(message)}).message


def put(bot: Bot, message: Incoming) -> None:
    """Store a message, unless it has been stored before or is not meant for the bot."""
    owner = bot.owner()
    key = f"bot-{_digest(f'{bot.name} {message.conversation}')}"
    if not (message.addressed or Session.objects.owned_by(owner).filter(key=key).exists()):
        return
    session = open_session(owner, key)
    if not message.pressed and _waiting().filter(session=session).count() >= MOST_WAITING:
        raise Refusal("rate_limited", _("Too many messages are waiting."), retry_after=60)
    fields = {"bot": bot.name, "letter": LETTER.dump_python(Letter(message))}
    BotMessage.objects.get_or_create(session=session, key=_digest(message.id), defaults=fields)


def claim(worker: str, bots: Collection[str], held: Collection[int]) -> list[BotMessage]:
    """Take the next message of each conversation that nobody is answering."""
    now = timezone.now()
    free = Q(worker="") | Q(lease_until__lt=now)
    leased = _waiting().filter(Q(lease_until__gte=now) | Q(pk__in=held))
    rows = _waiting().filter(bot__in=bots).exclude(session__in=leased.values("session"))
    heads = {}
    for pk, session, lapsed in rows.values_list("pk", "session", "worker"):
        if lapsed or session not in heads:
            heads[session] = pk
    taken = []
    for pk in heads.values():
        # The constraint refuses it if another process has just taken one of its conversation.
        with suppress(IntegrityError):
            if _waiting().filter(free, pk=pk).update(worker=worker, lease_until=now + LEASE):
                taken.append(pk)
    return list(BotMessage.objects.filter(pk__in=taken).select_related("session")) if taken else []


def renew(worker: str, held: Collection[int]) -> set[int]:
    """Extend the leases, and give those that are still this worker's."""
    mine = BotMessage.objects.filter(worker=worker, pk__in=held)
    mine.update(lease_until=timezone.now() + LEASE)
    return set(mine.values_list("pk", flat=True))


def save(row: BotMessage, letter: Letter, absorbed: Collection[int] = ()) -> None:
    """Note the progress, and finish the messages that `letter` has taken in."""
    with transaction.atomic():
        mine = BotMessage.objects.filter(pk=row.pk, worker=row.worker)
        if not mine.update(letter=LETTER.dump_python(letter)):
            raise Lost
        _empty(BotMessage.objects.filter(pk__in=absorbed))


def behind(row: BotMessage) -> dict[int, Incoming]:
    """What waits in the same conversation, oldest first."""
    others = _waiting().filter(session=row.session_id).exclude(pk=row.pk)
    return {
        pk: LETTER.validate_python(letter).message
        for pk, letter in others.values_list("pk", "letter")
    }


def newest(row: BotMessage) -> int:
    return _waiting().filter(session=row.session_id).aggregate(pk=Max("pk"))["pk"] or 0


def release(row: BotMessage) -> None:
    BotMessage.objects.filter(pk=row.pk, worker=row.worker).update(worker="", lease_until=None)


def finish(row: BotMessage) -> None:
    _empty(BotMessage.objects.filter(pk=row.pk, worker=row.worker))


def _empty(rows: QuerySet[BotMessage]) -> None:
    rows.update(done=True, letter=None, worker="", lease_until=None)


def forget_old() -> None:
    BotMessage.objects.filter(done=True, received_at__lt=timezone.now() - REMEMBERED).delete()
