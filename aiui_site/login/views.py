from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from aiui_site.login.links import redeem


@never_cache
@require_GET
def follow_link(request: HttpRequest) -> HttpResponse:
    if user := redeem(request.GET.get("token", "")):
        login(request, user, settings.AUTHENTICATION_BACKENDS[0])
    if request.user.is_authenticated:
        return redirect(settings.LOGIN_REDIRECT_URL)
    return render(request, "aiui_site/link_expired.html", status=403)


class PasswordView(PasswordChangeView):
    """Asks for the old password only if there is one: the first admin starts without."""

    template_name = "aiui_site/password.html"

    def get_form_class(self) -> type[Any]:
        user = self.request.user
        has_password = user.is_authenticated and user.has_usable_password()
        return PasswordChangeForm if has_password else SetPasswordForm

    def get_success_url(self) -> str:
        return f"{self.request.path}?saved"
