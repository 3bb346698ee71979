"""Leaves a question unanswered at once, as its time-out would later."""

from django_aiui.chat.models import Run
from django_aiui.chat.owners import Owner
from django_aiui.chat.requests import Answer
from django_aiui.chat.runs.commands import _unanswered
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.runs.questions import UNANSWERED
from django_aiui.db import query


async def decline(owner: Owner, question: Answer) -> None:
    """An approval is denied, and `ask` returns None. An answer that came first still counts."""
    run = Run.objects.filter(account=owner.account, pk=question.run_id, question=question.part_id)
    await query(_unanswered(run).update, answer=UNANSWERED)
    engine()._poke()
