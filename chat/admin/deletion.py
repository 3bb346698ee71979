"""What the confirmation page says will go with a session, the host's own rows included."""

from collections import Counter

from django.contrib.admin import AdminSite
from django.db import router
from django.db.models import Model, ProtectedError, RestrictedError
from django.db.models.deletion import Collector
from django.http import HttpRequest
from django.utils.text import capfirst

from django_aiui.chat.models import Message, Session, ToolCall
from django_aiui.chat.models.base import OUR_APPS, rows_by_model
from django_aiui.media.models import Attachment

COUNTED = (Session, Message, ToolCall, Attachment)

Confirmation = tuple[list[str], dict[str, int], set[str], list[str]]
"""The rows named, counts by kind, the kinds that the user may not delete, and protecting rows."""


def confirmation(sessions: list[Session], request: HttpRequest, site: AdminSite) -> Confirmation:
    """What is in a session is only counted, and needs no permission of its own."""
    collector = Collector(router.db_for_write(Session))
    try:
        collector.collect(sessions)
    except ProtectedError as error:
        return [], {}, set(), sorted(map(_label, error.protected_objects))
    except RestrictedError as error:
        return [], {}, set(), sorted(map(_label, error.restricted_objects))
    counts: Counter[str] = Counter()
    forbidden = set()
    for model, rows in rows_by_model(collector, *COUNTED).items():
        if model._meta.app_label not in OUR_APPS and site.is_registered(model):
            may_delete = site.get_model_admin(model).has_delete_permission
            if not all(may_delete(request, row) for row in rows):
                forbidden.add(str(model._meta.verbose_name))
        counts[str(model._meta.verbose_name_plural)] += len(rows)
    return [*map(str, sessions)], dict(+counts), forbidden, []


def _label(row: Model) -> str:
    return f"{capfirst(row._meta.verbose_name)}: {row}"
