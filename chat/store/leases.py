"""Keeps this engine's claim on its runs, and ends the runs of engines that died."""

import logging
from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from django_aiui.chat.messages.fold import Fold
from django_aiui.chat.models import Run, Session
from django_aiui.chat.store.history import from_rows
from django_aiui.chat.store.saves import Record, Save, save_runs

logger = logging.getLogger("django_aiui")

LEASE = timedelta(seconds=15)


def interrupted_notice() -> str:
    return _("The server stopped before this reply was finished.")


def renew(engine_id: str, run_ids: Collection[str]) -> None:
    mine = Run.objects.live().filter(owner=engine_id, pk__in=[*map(UUID, run_ids)])
    mine.update(lease_until=timezone.now() + LEASE)


def interrupt_abandoned(engine_id: str, driving: Collection[str]) -> list[Session]:
    """End each run whose lease has run out, as it was last stored. Gives their sessions."""
    abandoned = Run.objects.live().filter(lease_until__lt=timezone.now())
    sessions = []
    for pk in abandoned.values_list("pk", flat=True):
        if str(pk) in driving:
            continue
        with transaction.atomic():
            if abandoned.filter(pk=pk).update(owner=engine_id):
                run = Run.objects.select_related("session", "message").get(pk=pk)
                _interrupt(engine_id, run)
                sessions.append(run.session)
    return sessions


def _interrupt(engine_id: str, run: Run) -> None:
    fold = Fold(from_rows([run.message])[0])
    fold.reply.seq += len(list(fold.close("interrupted"))) + 1
    reply, _change = fold.ending("interrupted", error=interrupted_notice())
    record = Record(
        error_detail="The process that ran it stopped without ending it.",
        tool_errors=dict(run.message.tool_calls.values_list("step_number", "error_detail")),
    )
    save_runs(engine_id, [Save(run.session, reply, record, reply.parts)])
    # Watchers may have seen frames that were never stored, so this must count as newer.
    Session.objects.filter(pk=run.session_id).update(revision=F("revision") + 1, writer=engine_id)
    logger.warning("Run %s was abandoned, and is now marked interrupted", run.pk)
