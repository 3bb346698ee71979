import threading
from collections import defaultdict

from django.dispatch import receiver
from office.context import seen
from office.models import Note
from office.tools import arrived

from django_aiui import run_agent
from django_aiui.chat.signals import run_finished, tool_called

heard = defaultdict(list)
"""By session: the context and the newest note that each receiver saw."""
slow_receivers_may_end = threading.Event()


def can_chat(user):
    return user.groups.filter(name="Barred").count() == 0


@receiver([run_finished, tool_called])
def listen(run, **kwargs):
    heard[run.session_id].append({"context": seen(), "note": str(Note.objects.last())})


@receiver(run_finished)
def be_slow(run, **kwargs):
    if run.session_id.startswith("slow"):
        arrived["receivers"] += 1
        slow_receivers_may_end.wait(120)


@receiver(run_finished)
def follow_up(run, **kwargs):
    if run.session_id.startswith("first"):
        run_agent("recall", user=run.user, session_id=f"after-{run.session_id}")
        arrived["followed"] += 1
