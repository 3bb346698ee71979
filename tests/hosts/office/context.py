"""Middleware that sets a request's context, and what reads it back."""

import threading
from contextvars import ContextVar

from django.core.signals import request_started
from django.dispatch import receiver
from django.utils import timezone, translation

branch = ContextVar("branch", default=None)
local = threading.local()
twenty = threading.Barrier(20, timeout=30)


def seen():
    return [branch.get(), timezone.get_current_timezone_name(), translation.get_language()]


def branch_from_cookie(get_response):
    def middleware(request):
        if "branch" not in request.COOKIES:
            return get_response(request)
        name, zone, language = request.COOKIES["branch"].split("|")
        token = branch.set(name)
        try:
            with timezone.override(zone), translation.override(language):
                return get_response(request)
        finally:
            branch.reset(token)

    return middleware


@receiver(request_started)
def note_start(**kwargs):
    local.started = True


def wait_for_twenty(get_response):
    """Holds a request that has `X-Caller` until there are twenty."""

    def middleware(request):
        if "X-Caller" not in request.headers:
            return get_response(request)
        local.caller = request.headers["X-Caller"]
        twenty.wait()
        response = get_response(request)
        response["X-Caller"] = local.caller
        response["X-Started"] = getattr(local, "started", False)
        response["X-Status"] = response.status_code
        return response

    return middleware
