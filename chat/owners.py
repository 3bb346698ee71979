"""Whose a conversation is, and values that are signed for one owner."""

from collections.abc import Mapping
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


def _salt(owner: Owner) -> str:
    return f"aiui.page:{owner.account}"


def sign(owner: Owner, context: Mapping[str, Any]) -> str:
    """The value holds for this owner alone. It is not encrypted."""
    return signing.dumps(strict_json(context), salt=_salt(owner), compress=True)


def unsign(owner: Owner, signed: str) -> dict[str, Any]:
    try:
        return signing.loads(signed, salt=_salt(owner))
    except (signing.BadSignature, UnicodeError):
        raise Refusal("invalid", _("This page is out of date. Reload it and send again.")) from None
