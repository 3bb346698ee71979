from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from aiui_site.login.throttle import throttled
from aiui_site.login.views import PasswordView, follow_link
from aiui_site.static_files import favicon, serve_static

log_in = LoginView.as_view(template_name="aiui_site/login.html")

urlpatterns = [
    re_path(r"^static/(?:(?P<version>[0-9a-f]{12})/)?(?P<name>.+)$", serve_static),
    path("favicon.ico", favicon),
    path("accounts/login/", throttled(log_in), name="login"),
    path("accounts/link/", follow_link, name="login_link"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/password/", PasswordView.as_view(), name="password_change"),
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/login/", throttled(admin.site.login)),
    path("admin/password_change/", RedirectView.as_view(pattern_name="password_change")),
    path("admin/", admin.site.urls),
    path("", include("django_aiui.chat.urls")),
]
