"""The lists' filters. Each works on every model of a conversation, and reads no whole table."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.admin.relations import linked
from django_aiui.chat.models import Message, Run, Session, ToolCall
from django_aiui.chat.models.conversations import Status
from django_aiui.values import clean_text

RECENT_ROWS = 500
MOST_SUGGESTIONS = 12
VISITORS = "(visitors)"

Choices = Iterable[tuple[str, Any]]
TOOL_STATUSES = {
    "running": _("Running"),
    "done": _("Done"),
    "failed": _("Failed"),
    "cancelled": _("Stopped"),
}


class LinkedFilter(admin.SimpleListFilter):
    """Keeps the rows that are linked to a row of `source` that meets `condition`."""

    source: type[Model]
    field: str
    options: Choices = ()

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return self.options

    def condition(self, value: str) -> Q:
        return Q(**{self.field: value})

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := clean_text(self.value() or "").strip()):
            return queryset
        return queryset.filter(linked(queryset.model, self.source, self.condition(value)))


class TypedFilter(LinkedFilter):
    """For values that are too many to list: it has a box to type one in."""

    template = "aiui/admin/typed_filter.html"

    def has_output(self) -> bool:
        return True

    def choices(self, changelist: Any) -> Iterator[Any]:
        self.other_parameters = [
            (name, value)
            for name, values in changelist.filter_params.items()
            for value in values
            if name != self.parameter_name
        ]
        return super().choices(changelist)


class RecentFilter(TypedFilter):
    """Also lists the values that were used lately."""

    newest_first: str

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        rows = self.source._default_manager.order_by(self.newest_first)
        names = dict.fromkeys(rows.values_list(self.field, flat=True)[:RECENT_ROWS])
        return [(name, name) for name in sorted(list(names)[:MOST_SUGGESTIONS])]


def sessions_of(name: str) -> Q:
    """The sessions of the user with that login name, or those of all `VISITORS`."""
    if name == VISITORS:
        return Q(user=None)
    users = get_user_model()
    named = users._base_manager.filter(**{users.USERNAME_FIELD: name})
    if not named.exists():
        named = users._base_manager.filter(**{f"{users.USERNAME_FIELD}__iexact": name})
    return Q(user__in=named)


class UserFilter(TypedFilter):
    title = _("user")
    parameter_name = "user"
    source = Session
    options = [(VISITORS, _("Anonymous visitors"))]

    def condition(self, value: str) -> Q:
        return sessions_of(value)


class AgentFilter(RecentFilter):
    title = _("agent")
    parameter_name = "agent"
    source, field, newest_first = Run, "agent_name", "-started_at"


class ToolFilter(RecentFilter):
    title = _("tool")
    parameter_name = "tool"
    source, field, newest_first = ToolCall, "name", "-pk"


class StatusFilter(LinkedFilter):
    title = _("status of reply")
    parameter_name = "status"
    source, field = Run, "status"
    options = Status.choices

    def condition(self, value: str) -> Q:
        if value in (Status.RUNNING, Status.PAUSED):  # Only the message knows which it is.
            return Q(status=Status.RUNNING, message__status=value)
        return super().condition(value)


class ToolStatusFilter(LinkedFilter):
    title = _("status")
    parameter_name = "status"
    source, field = ToolCall, "status"
    options = TOOL_STATUSES.items()


RATED = ~Q(rating="")
"""The condition of the ratings' index, which SQLite uses only if a query repeats it."""


class FeedbackFilter(LinkedFilter):
    title = _("feedback")
    parameter_name = "feedback"
    source = Message
    options = [*Message.Rating.choices, ("comment", _("With a comment"))]

    def condition(self, value: str) -> Q:
        return RATED & (~Q(comment="") if value == "comment" else Q(rating=value))


CONVERSATION = (UserFilter, AgentFilter, StatusFilter, ToolFilter, FeedbackFilter)
"""What the lists of sessions, messages and runs all offer."""
