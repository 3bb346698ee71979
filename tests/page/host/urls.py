"""A shop whose pages embed the chat, under a strict policy and with overbearing styles."""

from pathlib import Path

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import include, path
from django.views.static import serve

NPM = Path(__file__).parents[1] / "node_modules"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
)


@login_not_required
def shop(request, name):
    values = {"about": {"order": request.GET.get("order")}, "get": request.GET}
    return render(request, f"shop/{name}.html", values)


def strict(get_response):
    def respond(request):
        response = get_response(request)
        if "library" not in request.GET:  # htmx and Turbo add inline styles.
            response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return respond


urlpatterns = [
    path("shop/<name>", shop),
    path("static/<path:path>", login_not_required(serve), {"document_root": settings.STATIC_ROOT}),
    path("npm/<path:path>", login_not_required(serve), {"document_root": NPM}),
    path("members/", login_not_required(lambda request: HttpResponse("Log in"))),
    path("favicon.ico", login_not_required(lambda request: HttpResponse(status=204))),
    path("help/", include("django_aiui.chat.urls")),
]
