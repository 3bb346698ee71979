"""A shop whose pages embed the chat, under a strict policy and with overbearing styles."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import include, path
from django.views.static import serve

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
)


@login_not_required
def shop(request, name):
    return render(request, f"shop/{name}.html", {"about": {"order": request.GET.get("order")}})


def strict(get_response):
    def respond(request):
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return respond


urlpatterns = [
    path("shop/<name>", shop),
    path("static/<path:path>", login_not_required(serve), {"document_root": settings.STATIC_ROOT}),
    path("favicon.ico", login_not_required(lambda request: HttpResponse(status=204))),
    path("help/", include("django_aiui.chat.urls")),
]
