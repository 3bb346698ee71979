"""What our admins share. Those of a conversation's rows are read-only, and never count a table."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.response import TemplateResponse

from django_aiui.chat.admin.cells import as_uuid
from django_aiui.chat.store.search import containing, terms

LAST_PAGE = 10**9


def admin_page(
    model_admin: admin.ModelAdmin, request: HttpRequest, template: str, context: dict[str, Any]
) -> TemplateResponse:
    """One of `aiui/admin/`, inside the admin's own frame."""
    site = model_admin.admin_site
    request.current_app = site.name
    context = {**site.each_context(request), "opts": model_admin.opts, **context}
    return TemplateResponse(request, f"aiui/admin/{template}", context)


class UncountedList(ChangeList):
    """Reads one row past its page to learn whether another follows."""

    model_admin: "ReadOnlyAdmin"

    def get_results(self, request: HttpRequest) -> None:
        if not 1 <= self.page_num <= LAST_PAGE:
            raise IncorrectLookupParameters
        size = self.list_per_page
        start = (self.page_num - 1) * size
        rows = list(self.queryset.defer(*self.model_admin.list_defer)[start : start + size + 1])
        self.result_list = rows[:size]
        self.first_row, self.last_row = start + 1, start + len(self.result_list)
        self.previous_url = self.get_query_string({PAGE_VAR: self.page_num - 1}) if start else ""
        self.next_url = self.get_query_string({PAGE_VAR: self.page_num + 1}) if rows[size:] else ""
        # With all counts equal, Django offers no action on rows that are not on the page.
        self.result_count = self.full_result_count = len(self.result_list)
        self.show_admin_actions = bool(rows)
        self.show_full_result_count = self.can_show_all = self.multi_page = False


class ReadOnlyAdmin(admin.ModelAdmin):
    change_list_template = "aiui/admin/list.html"
    list_per_page = 50
    list_defer: Sequence[str] = ()
    """Large columns that the list does not show."""
    show_facets = admin.ShowFacets.NEVER
    sortable_by = []

    class Media:
        css = {"all": ["aiui/admin/admin.css"]}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return UncountedList

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if (pk := as_uuid(search_term)) and (row := queryset.filter(self.with_id(pk))).exists():
            return row, False
        for word in terms(search_term):
            queryset = queryset.filter(self.with_word(word))
        return queryset, False

    def with_id(self, pk: UUID) -> Q:
        """The rows for an id that was pasted into the search box."""
        return Q(pk=pk)

    def with_word(self, word: str) -> Q:
        """The rows for one word of a search."""
        return Q(*(containing(field, word) for field in self.search_fields), _connector=Q.OR)
