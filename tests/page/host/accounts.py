"""The ready-made site, with a page that has a logout of its own, and one that embeds the chat."""

from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path

SIGN_OUT = """<form id="form" method="post" action="{% url 'logout' %}">
{% csrf_token %}<button>Sign out</button></form>"""


def page_of(source):
    template = f"<!doctype html><title>Host</title>{source}"
    return lambda request: HttpResponse(Template(template).render(RequestContext(request)))


urlpatterns = [
    path("home", page_of(SIGN_OUT)),
    path("embedded", page_of("{% load aiui %}{% aiui_chat %}")),
    path("", include("aiui_site.urls")),
]
