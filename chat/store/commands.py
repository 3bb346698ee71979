"""Stops and answers, left in a run's row for whichever process drives it."""

from typing import TypedDict
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from django_aiui.chat.messages.parts import approves
from django_aiui.chat.models import Run, Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, not_paused
from django_aiui.chat.requests import Abort, Answer
from django_aiui.chat.store.sessions import find_session

STOP_WAIT = 3.0
"""Seconds to wait for a run to end, once it has been told to stop."""
POLL = 0.1


class StoredAnswer(TypedDict):
    response: str | None
    """None if the question expired."""
    by: str


UNANSWERED: StoredAnswer = {"response": None, "by": ""}


def _runs_named(owner: Owner, session_id: str | None, run_id: UUID | None) -> QuerySet[Run]:
    sessions = Session.objects.writable_by(owner)
    runs = Run.objects.live().filter(
        session__in=sessions.filter(key=session_id) if session_id else sessions
    )
    return runs.filter(pk=run_id) if run_id else runs


def request_stop(owner: Owner, abort: Abort) -> str | None:
    """The id of the live run that is to stop, if there is one."""
    pk = _runs_named(owner, abort.session_id, abort.run_id).values_list("pk", flat=True).first()
    if pk is None:
        return None
    Run.objects.filter(pk=pk).update(stop_requested=True)
    return str(pk)


def open_question(run_id: str, part_id: int, needs_part_id: bool) -> None:
    run = Run.objects.filter(pk=UUID(run_id))
    run.update(question=part_id, needs_part_id=needs_part_id, answer=None)


def _unanswered(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.filter(question__isnull=False, answer__isnull=True)


def store_answer(owner: Owner, answer: Answer, by: str) -> int:
    """Give the question's part id. Only the first answer counts, from whichever tab or process."""
    find_session(owner, answer.session_id, to_write=True)
    runs = _unanswered(_runs_named(owner, answer.session_id, answer.run_id))
    part_id, needs_part_id = runs.values_list("question", "needs_part_id").first() or (None, False)
    if needs_part_id and answer.part_id is None and approves(answer.response):
        text = _("This call follows another question, so approving it needs its part_id.")
        raise Refusal("not_paused", text)
    if (
        part_id
        and answer.part_id in (None, part_id)
        and runs.filter(question=part_id).update(answer={"response": answer.response, "by": by})
    ):
        return part_id
    raise not_paused()


def decline_question(owner: Owner, question: Answer) -> None:
    runs = _runs_named(owner, question.session_id, question.run_id)
    _unanswered(runs).filter(question=question.part_id).update(answer=UNANSWERED)


def expire_question(run_id: str) -> StoredAnswer:
    """Close the question. An answer that came first still counts."""
    runs = Run.objects.filter(pk=UUID(run_id))
    _unanswered(runs).update(answer=UNANSWERED)
    return runs.values_list("answer", flat=True).first() or UNANSWERED


def read_commands(
    worker: str, run_ids: list[str]
) -> tuple[set[str], list[tuple[UUID, int | None, StoredAnswer]]]:
    """The runs that are to stop; and each answer, with its run and its question's part id.

    A run also stops if its session was deleted, or if another process has ended it.
    """
    going = Run.objects.live().filter(worker=worker, stop_requested=False)
    rows = going.values_list("pk", "question", "answer")
    answers = [(pk, part_id, answer) for pk, part_id, answer in rows if answer]
    return set(run_ids) - {str(row[0]) for row in rows}, answers
