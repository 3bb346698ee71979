"""The usage page, and the choice of what it covers."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.admin import filters
from django_aiui.chat.admin.base import ReadOnlyAdmin, admin_page
from django_aiui.chat.admin.relations import linked
from django_aiui.chat.admin.usage import charts, figures
from django_aiui.chat.admin.usage.spreadsheet import csv_response
from django_aiui.chat.models import Run, Session, Usage

DEFAULT_DAYS = 30
MOST_DAYS = 3 * 366
MOST_ROWS = 25


def _day_field(label: Any) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
        validators=[MinValueValidator(date(2000, 1, 1)), MaxValueValidator(date(2999, 12, 31))],
    )


class Selection(forms.Form):
    first = _day_field(_("From"))
    last = _day_field(_("To"))
    agent = forms.CharField(label=_("Agent"), required=False)
    user = forms.CharField(label=_("User"), required=False)
    csv = forms.ChoiceField(choices=[(by, by) for by in ("day", "agent", "user")], required=False)

    def clean(self) -> dict[str, Any]:
        chosen = self.cleaned_data
        last = chosen["last"] = chosen.get("last") or _today()
        first = chosen["first"] = chosen.get("first") or last - timedelta(DEFAULT_DAYS - 1)
        if first > last:
            raise forms.ValidationError(_("The period ends before it starts."))
        if (last - first).days >= MOST_DAYS:
            raise forms.ValidationError(_("Choose a period of at most three years."))
        return chosen

    def runs(self) -> QuerySet[Run]:
        chosen = self.cleaned_data
        start, end = _midnight(chosen["first"]), _midnight(chosen["last"] + timedelta(1))
        runs = Run.objects.filter(started_at__gte=start, started_at__lt=end)
        if chosen["agent"]:
            runs = runs.filter(agent_name=chosen["agent"])
        if chosen["user"]:
            runs = runs.filter(linked(Run, Session, filters.sessions_of(chosen["user"])))
        return runs


def _today() -> date:
    return timezone.localdate() if settings.USE_TZ else date.today()


def _midnight(day: date) -> datetime:
    return datetime.combine(
        day, time(), timezone.get_current_timezone() if settings.USE_TZ else None
    )


@admin.register(Usage)
class UsageAdmin(ReadOnlyAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Whoever sees each run may see their sums."""
        sees_runs = request.user.has_perm(f"{self.opts.app_label}.view_run")
        return sees_runs or super().has_view_permission(request, obj)

    def get_urls(self) -> list[URLPattern]:
        """Only the one page: its permission must not open the runs themselves."""
        name = f"{self.opts.app_label}_{self.opts.model_name}_changelist"
        return [path("", self.admin_site.admin_view(self.changelist_view), name=name)]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        selection = Selection(request.GET)
        if selection.is_valid() and selection.cleaned_data["csv"]:
            return _spreadsheet(selection)
        context = _report(selection) if selection.is_valid() else {"form": selection}
        context |= {"title": _("Usage"), **(extra_context or {})}
        return admin_page(self, request, "usage.html", context)


def _spreadsheet(selection: Selection) -> HttpResponse:
    by, first, last = (selection.cleaned_data[name] for name in ("csv", "first", "last"))
    runs = selection.runs()
    if by == "day":
        rows = figures.by_day(runs, first, last)
    else:
        rows = figures.by_agent(runs) if by == "agent" else figures.by_user(runs)
    return csv_response(by, rows, f"usage-by-{by}-{first}-{last}.csv")


def _report(selection: Selection) -> dict[str, Any]:
    chosen, runs, today = selection.cleaned_data, selection.runs(), _today()
    days = figures.by_day(runs, chosen["first"], chosen["last"])
    total = figures.Figures.of(runs)
    return {
        "form": Selection(initial=chosen),
        "periods": [(n, (today - timedelta(n - 1)).isoformat()) for n in (7, 30, 90)],
        "total": total,
        "measures": charts.MEASURES,
        "charts": charts.day_charts(days, total),
        "days": charts.bar_rows([day for day in reversed(days) if day.runs]),
        "agents": charts.bar_rows(figures.by_agent(runs, MOST_ROWS)),
        "users": charts.bar_rows(figures.by_user(runs, MOST_ROWS)),
        "most_rows": MOST_ROWS,
        "visitors": filters.VISITORS,
    }
