"""Signs what a host's page tells the tools, so that the browser cannot change it."""

from collections.abc import Mapping
from typing import Any

from django.core import signing
from django.utils.translation import gettext as _

from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.values import strict_json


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
