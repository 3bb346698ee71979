"""Issues and revokes API tokens."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_permission_codename, get_user_model
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.admin.base import admin_page
from django_aiui.chat.models import ApiToken
from django_aiui.values import clean_text

User = get_user_model()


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


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin):
    list_display = ["__str__", "user", "created_at"]
    list_select_related = ["user"]
    ordering = ["-pk"]
    search_fields = ["name", "prefix", f"user__{User.USERNAME_FIELD}"]
    raw_id_fields = ["user"]  # Spares the field below the buttons of a select.

    def get_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> Any:
        return ["user", "name", "prefix", "created_at"] if obj else ["user", "name"]

    def get_readonly_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> list[str]:
        # Whoever holds the secret would become the new user.
        return ["user", "prefix", "created_at"] if obj else []

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        def check(user: Any) -> None:
            if not self.may_act_as(request, user):
                raise forms.ValidationError(
                    _("A token for someone else needs the permission to change that user.")
                )

        return LoginField(validators=[check], initial=request.user.get_username())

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
        token, obj.secret = ApiToken.issue(obj.user, obj.name)
        obj.pk = token.pk
        obj.refresh_from_db()

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: str | None = None
    ) -> HttpResponse:
        """No redirect: a message that survives one would keep the secret in a cookie or session."""
        return admin_page(self, request, "token.html", {"title": _("New API token"), "token": obj})
