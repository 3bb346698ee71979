from django.conf import settings
from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.urls import include, path
from django.views.generic import TemplateView
from django.views.static import serve

urlpatterns = [
    path("", TemplateView.as_view(template_name="portal/home.html")),
    path("door/", LoginView.as_view(template_name="portal/door.html", next_page="/")),
    path("assets/<path:path>", login_not_required(serve), {"document_root": settings.STATIC_ROOT}),
    path("admin/", admin.site.urls),
    path("portal/help/", include("django_aiui.chat.urls")),
]
