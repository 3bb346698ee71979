"""Who is asking, and whether they may chat."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from django.contrib.auth.signals import user_logged_in
from django.db import transaction
from django.dispatch import receiver
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _

from django_aiui.chat.models import ApiToken, Run, Session
from django_aiui.chat.owners import NEW_VISITOR, Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.conf import config

VISITOR_KEY = "aiui_visitor"


def logged_out() -> Refusal:
    return Refusal("unauthenticated", _("You are not logged in, or your login has ended."))


def owner_of(request: Any, *, create: bool = True) -> Owner:
    """The owner behind a request. An anonymous visitor, where allowed, is made on first sight.

    With `create=False` such a visitor is `NEW_VISITOR`, and the session is not written.
    """
    if request.user.is_authenticated:
        owner = Owner.of_user(request.user)
    elif not config().ANONYMOUS:
        raise logged_out()
    elif create or VISITOR_KEY in request.session:
        owner = Owner.of_visitor(request.session.setdefault(VISITOR_KEY, uuid4().hex))
    else:
        owner = NEW_VISITOR
    check_may_chat(owner)
    return owner


def check_may_chat(owner: Owner) -> None:
    if hook := config().CAN_CHAT:
        can_chat: Callable[[Any], bool] = import_string(hook) if isinstance(hook, str) else hook
        if not can_chat(owner.user):
            forbidden = Refusal("forbidden", _("Your account may not use this chat."))
            raise logged_out() if owner.anonymous else forbidden


def bearer_secret(request: Any) -> str | None:
    scheme, _space, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def token_for(secret: str) -> ApiToken:
    token = ApiToken.objects.select_related("user").filter(digest=ApiToken.hash(secret)).first()
    if token is None or not token.user.is_active:
        raise Refusal("unauthenticated", _("This API token is unknown or has been revoked."))
    return token


@receiver(user_logged_in)
def keep_visitors_sessions(request: Any, user: Any, **kwargs: Any) -> None:
    """What a visitor said before logging in becomes their user's."""
    if not (key := getattr(request, "session", {}).pop(VISITOR_KEY, None)):
        return
    visitor, owner = Owner.of_visitor(key), Owner.of_user(user)
    sessions = Session.objects.owned_by(visitor)
    clashing = list(sessions.filter(key__in=Session.objects.owned_by(owner).values("key")))
    with transaction.atomic():
        for session in clashing:
            sessions.filter(pk=session.pk).update(key=str(uuid4()))
        Run.objects.filter(session__in=sessions).update(account=owner.account)
        sessions.update(account=owner.account, user=user)
