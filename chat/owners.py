"""Whose a conversation is, and values that are signed for one owner."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from django.contrib.auth.models import AnonymousUser
from django.core import signing
from django.utils.translation import gettext as _

from django_aiui.chat.refusals import Refusal
from django_aiui.values import strict_json


@dataclass(frozen=True)
class Owner:
    """A user, or an anonymous visitor. `account` stands for either in one indexed column."""

    account: str
    user: Any

    @classmethod
    def of_user(cls, user: Any) -> Self:
        return cls(f"user:{user.pk}", user)

    @classmethod
    def of_visitor(cls, key: str) -> Self:
        return cls(f"visitor:{key}", AnonymousUser())

    @property
    def anonymous(self) -> bool:
        return self.user.pk is None


NEW_VISITOR = Owner.of_visitor("")
"""Stands for a visitor who has no key yet. It owns nothing."""


def _salt(owner: Owner) -> str:
    return f"aiui.page:{owner.account}"


def sign(owner: Owner, context: Mapping[str, Any]) -> str:
    """The value holds for this owner alone. It is not encrypted."""
    return signing.dumps(strict_json(context), salt=_salt(owner), compress=True)


def unsign(owner: Owner, signed: str) -> dict[str, Any]:
    # A visitor's first page is drawn before they have a key.
    for signed_for in (owner, NEW_VISITOR) if owner.anonymous else (owner,):
        with suppress(signing.BadSignature, UnicodeError):
            return signing.loads(signed, salt=_salt(signed_for))
    raise Refusal("invalid", _("This page is out of date. Reload it and send again."))
