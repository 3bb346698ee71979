"""Limits how often passwords can be guessed."""

import math
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from functools import wraps

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac

from aiui_site.models import LoginAttempt

WINDOW = timedelta(minutes=5)
MAX_PER_ACCOUNT_AND_ADDRESS = 5
MAX_PER_ACCOUNT = 50
MAX_PER_ADDRESS = 50

View = Callable[..., HttpResponseBase]


def throttled(login_view: View) -> View:
    @wraps(login_view)
    def view(request: HttpRequest) -> HttpResponseBase:
        if request.method in ("GET", "HEAD"):
            return login_view(request)
        LoginAttempt.objects.filter(at__lt=timezone.now() - WINDOW).delete()
        # Stored before the slow password check, so that guesses sent together see each other.
        attempt = LoginAttempt.objects.create(account=_account(request), address=_address(request))
        if seconds := _wait(attempt):
            attempt.delete()
            return _refusal(request, seconds)
        user_before = request.user
        response = login_view(request)
        if request.user is not user_before:
            LoginAttempt.objects.filter(account=attempt.account, address=attempt.address).delete()
        return response

    return view


def _account(request: HttpRequest) -> str:
    name = unicodedata.normalize("NFKC", request.POST.get("username", "").strip()[:1000])
    return salted_hmac(__name__, name.casefold(), algorithm="sha256").hexdigest()


def _address(request: HttpRequest) -> str:
    forwarded = request.headers.get("X-Forwarded-For") if settings.SECURE_PROXY_SSL_HEADER else None
    # The proxy adds the last entry. The client can forge any before it.
    return (forwarded or request.META.get("REMOTE_ADDR", "")).rpartition(",")[2].strip()[:64]


def _wait(attempt: LoginAttempt) -> int:
    """Seconds until an attempt like this one is allowed; 0 if it is now."""
    account, address = Q(account=attempt.account), Q(address=attempt.address)
    earlier = LoginAttempt.objects.exclude(pk=attempt.pk).order_by("-at")
    waits = [
        math.ceil((blocking.at + WINDOW - attempt.at).total_seconds())
        for alike, limit in (
            (account & address, MAX_PER_ACCOUNT_AND_ADDRESS),
            (account, MAX_PER_ACCOUNT),
            (address, MAX_PER_ADDRESS),
        )
        for blocking in earlier.filter(alike)[limit - 1 : limit]
    ]
    return max([0, *waits])


def _refusal(request: HttpRequest, seconds: int) -> HttpResponse:
    context = {"minutes": math.ceil(seconds / 60)}
    response = render(request, "aiui_site/throttled.html", context, status=429)
    response["Retry-After"] = seconds
    return response
