"""The login behind a socket, which may end while the socket is open."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore as DatabaseStore
from django.core.exceptions import DisallowedHost
from django.utils import timezone
from django.utils.http import is_same_domain
from django.utils.translation import gettext as _

from django_aiui.chat.access import (
    VISITOR_KEY,
    bearer_secret,
    check_may_chat,
    logged_out,
    owner_of,
    token_for,
)
from django_aiui.chat.models import ApiToken
from django_aiui.chat.models.bulk import select_rows
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal

SUBPROTOCOL = "aiui"
"""Browsers cannot set headers on a socket, so they offer this subprotocol and then the token."""


@dataclass(frozen=True)
class Login:
    owner: Owner
    session_key: str | None = None
    token_pk: int | None = None


def _store() -> Any:
    return import_module(settings.SESSION_ENGINE).SessionStore


def authenticate(request: Any, subprotocols: list[str]) -> Login:
    """The login of a socket's handshake."""
    offered = subprotocols[1] if len(subprotocols) == 2 and subprotocols[0] == SUBPROTOCOL else None
    if secret := bearer_secret(request) or offered:
        token = token_for(secret)
        check_may_chat(owner := Owner.of_user(token.user))
        return Login(owner, token_pk=token.pk)
    if not _from_this_site(request):
        raise Refusal("forbidden", _("This socket was opened from another site."))
    request.session = _store()(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    request.user = auth.get_user(request)
    if not (request.user.is_authenticated or VISITOR_KEY in request.session):
        raise logged_out()  # A handshake cannot set the cookie that would make them a visitor.
    return Login(owner_of(request), session_key=request.session.session_key)


def _from_this_site(request: Any) -> bool:
    try:
        origin = urlsplit(request.headers.get("Origin", ""))
        if origin.netloc and origin.netloc == request.get_host():
            return True
    except (ValueError, DisallowedHost):
        return False
    return any(
        trusted.scheme == origin.scheme
        and is_same_domain(origin.netloc, trusted.netloc.lstrip("*"))
        for trusted in map(urlsplit, settings.CSRF_TRUSTED_ORIGINS)
    )


def current_owners(logins: list[Login]) -> list[Owner | None]:
    """Each login's owner with a freshly read user, or None if it has ended."""
    keys = _live_sessions({login.session_key for login in logins if login.session_key})
    token_pks = {login.token_pk for login in logins if login.token_pk}
    if token_pks:
        token_pks = set(ApiToken.objects.filter(pk__in=token_pks).values_list("pk", flat=True))
    wanted = {login.owner.user.pk for login in logins}
    users = {user.pk: user for user in auth.get_user_model()._default_manager.filter(pk__in=wanted)}

    def current(login: Login) -> Owner | None:
        if login.session_key not in keys and login.token_pk not in token_pks:
            return None
        if login.owner.anonymous:
            return login.owner
        user = users.get(login.owner.user.pk)
        if user is None or not user.is_active:
            return None
        # As in Django, a new password ends every session but no token.
        same_password = user.password == login.owner.user.password
        return Owner.of_user(user) if login.token_pk or same_password else None

    return [current(login) for login in logins]


def _live_sessions(keys: set[str]) -> set[str]:
    store = _store()
    if not issubclass(store, DatabaseStore):
        return {key for key in keys if store(key).load()}
    rows = select_rows(store.get_model_class(), ["session_key", "expire_date"], session_key=keys)
    return {key for key, expires in rows if expires > timezone.now()}
