"""Stops and answers, left in a run's row for whichever process owns it."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from django_aiui.chat.models import Run, Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import not_paused
from django_aiui.chat.requests import Abort, Answer
from django_aiui.chat.store.sessions import find_session

Reply = dict[str, Any]
"""The `response` to a question, None if it expired, and who gave it (`by`)."""
UNANSWERED: Reply = {"response": None, "by": ""}


def _runs_named(owner: Owner, session_id: str | None, run_id: UUID | None) -> QuerySet[Run]:
    sessions = Session.objects.owned_by(owner)
    runs = Run.objects.filter(
        session__in=sessions.filter(key=session_id) if session_id else sessions
    )
    return runs.filter(pk=run_id) if run_id else runs


def request_stop(owner: Owner, abort: Abort) -> str | None:
    """The id of the live run that is to stop, if there is one."""
    runs = _runs_named(owner, abort.session_id, abort.run_id)
    pk = runs.filter(ended_at=None).values_list("pk", flat=True).first()
    if pk is None:
        return None
    Run.objects.filter(pk=pk).update(stop_requested=True)
    return str(pk)


@receiver(pre_delete, sender=Session)
def _hold_live_run(instance: Session, **kwargs: Any) -> None:
    """A row that a run stored after Django listed what to delete would fail the deletion.

    The locks keep more from coming, and are taken in an order that cannot deadlock with them:
    a checkpoint begins with the run, and a new file with its message.
    """
    live = Run.objects.live().filter(session=instance.pk)
    if live.update(stop_requested=True):
        instance.messages.select_for_update().filter(pk__in=live.values("pk")).first()
        Session.objects.select_for_update().filter(pk=instance.pk).first()
        instance.files.all().delete()


def open_question(run_id: str, number: int) -> None:
    Run.objects.filter(pk=UUID(run_id)).update(question=number, answer=None)


def _unanswered(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.filter(ended_at=None, question__isnull=False, answer__isnull=True)


def store_answer(owner: Owner, answer: Answer, by: str) -> int:
    """Give the question's part id. Only the first answer counts, from whichever tab or process."""
    find_session(owner, answer.session_id)
    runs = _unanswered(_runs_named(owner, answer.session_id, answer.run_id))
    number = runs.values_list("question", flat=True).first()
    reply = {"response": answer.response, "by": by}
    if (
        number
        and answer.part_id in (None, number)
        and runs.filter(question=number).update(answer=reply)
    ):
        return number
    raise not_paused()


def decline_question(owner: Owner, question: Answer) -> None:
    runs = _runs_named(owner, question.session_id, question.run_id)
    _unanswered(runs).filter(question=question.part_id).update(answer=UNANSWERED)


def expire_question(run_id: str) -> Reply:
    """Close the question. An answer that came first still counts."""
    runs = Run.objects.filter(pk=UUID(run_id))
    _unanswered(runs).update(answer=UNANSWERED)
    return runs.values_list("answer", flat=True).first() or UNANSWERED


def read_commands(run_ids: list[str], engine_id: str) -> dict[str, tuple[int, Reply] | None]:
    """For those of the runs that have a command: a question's number and answer, or None to stop.

    A run also stops if its session was deleted, or another process gave it up for dead.
    """
    mine = Run.objects.live().filter(owner=engine_id, pk__in=[*map(UUID, run_ids)])
    going = mine.filter(stop_requested=False)
    answered = going.filter(answer__isnull=False).values_list("pk", "question", "answer")
    commands: dict[str, Any] = {str(pk): (question, answer) for pk, question, answer in answered}
    if going.count() < len(run_ids):
        commands |= dict.fromkeys(set(run_ids) - {*map(str, going.values_list("pk", flat=True))})
    return commands
