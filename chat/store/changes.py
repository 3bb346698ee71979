"""Changes to a session that no run makes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from django_aiui.chat.models import Message, Session
from django_aiui.chat.refusals import busy
from django_aiui.chat.runs.engine import session_changed
from django_aiui.chat.store.history import branch_through


@contextmanager
def changing(session: Session) -> Iterator[None]:
    """Change the messages of a session with no live run; its watchers then get a snapshot.

    `session` is fresh inside the block, and its `head` and `message_count` are saved after it.
    """
    with transaction.atomic():
        # Writing first takes the lock that a starting run needs too.
        row = Session.objects.filter(pk=session.pk)
        row.update(revision=F("revision") + 1, seq=0, writer="", updated_at=timezone.now())
        session.refresh_from_db()
        if session.runs.live().exists():
            raise busy()
        yield
        row.update(head=session.head, message_count=session.message_count)
        transaction.on_commit(partial(session_changed, session))


def show_branch(message: Message) -> None:
    """Show the branch through `message`."""
    session = message.session
    with changing(session):
        path = branch_through(message)
        shown = set(session.messages.filter(active=True).values_list("pk", flat=True))
        Message.objects.filter(pk__in=shown.difference(path)).update(active=False)
        Message.objects.filter(pk__in=set(path) - shown).update(active=True)
        session.head, session.message_count = path[-1], len(path)


def rate(message: Message, rating: str, comment: str) -> None:
    message.rating, message.comment = rating, comment if rating else ""
    message.save(update_fields=["rating", "comment"])
    session_changed(message.session)


def rename(session: Session, title: str) -> None:
    session.title = " ".join(title.split())
    session.save(update_fields=["title"])
    session_changed(session)
