"""Issues and revokes API tokens."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_permission_codename, get_user_model
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.admin import filters
from django_aiui.chat.admin.base import OwnedAdmin, admin_page
from django_aiui.chat.models import ApiToken
from django_aiui.scope import scope_of
from django_aiui.values import clean_text

User = get_user_model()
SECRET = re.compile(r"aiui_[\w-]{43}")


class LoginField(forms.CharField):
    """A user, by login name: a site may have too many to list."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            label=_("User"),
            help_text=_("The token acts as this user, with all of their permissions."),
            widget=forms.TextInput({"class": "vTextField"}),
            **options,
        )

    def to_python(self, value: Any) -> Any:
        if not (name := clean_text(super().to_python(value) or "")):
            return None
        if user := User._default_manager.filter(**{User.USERNAME_FIELD: name}).first():
            return user
        raise forms.ValidationError(_("There is no user named “%(name)s”.") % {"name": name})


class NewTokenForm(forms.ModelForm):
    user = LoginField()
    opened_at = forms.FloatField(widget=forms.HiddenInput, initial=time.time, required=False)

    # The admin gives these for each request.
    tokens: QuerySet[ApiToken]
    may_act_as: Callable[[Any], bool]

    class Meta:
        # The model's own field would look for the user in the chat's database.
        exclude = ["user"]  # noqa: DJ006

    def clean_user(self) -> Any:
        if not self.may_act_as(user := self.cleaned_data["user"]):
            raise forms.ValidationError(
                _("A token for someone else needs the permission to change that user.")
            )
        return user

    def clean(self) -> None:
        """Reloading the page with the secret posts this form again."""
        given = self.cleaned_data
        if self.errors:
            return
        alike = self.tokens.filter(user=given["user"].pk, name=given["name"])
        if any(token.created_at.timestamp() > (given["opened_at"] or 0) for token in alike):
            raise forms.ValidationError(
                _(
                    "This token has been made already, and its secret cannot be shown again. "
                    "If you did not copy it, delete the token and add another."
                )
            )


@admin.register(ApiToken)
class ApiTokenAdmin(OwnedAdmin):
    list_display = ["__str__", "owner_name", "created_at"]
    ordering = ["-pk"]
    sortable_by = ["created_at"]
    search_fields = ["name", "prefix"]
    search_help_text = _("Words of a token's name, its user, or the token itself.")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if secret := SECRET.search(search_term):
            return queryset.filter(digest=ApiToken.hash(secret[0])), False
        return super().get_search_results(request, queryset, search_term)

    def with_term(self, request: HttpRequest, term: str) -> Q:
        return super().with_term(request, term) | Q(user__in=filters.users_named(term))

    def get_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> Any:
        if obj is None:
            return ["user", "name", "opened_at"]
        return ["owner_name", "name", "prefix", "created_at"]

    def get_readonly_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> list[str]:
        # If the user could be changed, whoever holds the secret would become the new one.
        return ["owner_name", "prefix", "created_at"] if obj else []

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"user": request.user.get_username(), "name": request.GET.get("name", "")}

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        if obj:
            return super().get_form(request, obj, change, **kwargs)
        form: Any = super().get_form(request, form=NewTokenForm, **kwargs)
        form.tokens = self.get_queryset(request)
        form.may_act_as = staticmethod(partial(self.may_act_as, request))
        return form

    def may_act_as(self, request: HttpRequest, user: Any) -> bool:
        """A token is as good as its user's password, so it takes the right to set that."""
        if user == request.user:
            return True
        if self.admin_site.is_registered(User):
            return self.admin_site.get_model_admin(User).has_change_permission(request, user)
        codename = get_permission_codename("change", User._meta)
        return request.user.has_perm(f"{User._meta.app_label}.{codename}")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        one_button = {"show_save_and_add_another": False, "show_save_and_continue": False}
        return super().add_view(request, form_url, {**one_button, **(extra_context or {})})

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
            return
        token, obj.secret = ApiToken.issue(form.cleaned_data["user"], obj.name, scope_of(request))
        obj.pk = token.pk
        obj.refresh_from_db()

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: str | None = None
    ) -> HttpResponse:
        """No redirect: a message that survives one would keep the secret in a cookie or session."""
        context = {"title": _("New API token"), "token": obj, "owner": self.owner_name(obj)}
        return admin_page(self, request, "token.html", context)
