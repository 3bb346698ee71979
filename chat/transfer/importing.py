"""Imports one session file for an owner."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from django.db import DatabaseError
from django.utils.translation import gettext as _

from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.transfer.export_shapes import NotImported
from django_aiui.chat.transfer.from_export import Export
from django_aiui.chat.transfer.from_praisonaiui import PraisonSession
from django_aiui.chat.transfer.incoming import storing, suffixed

MAX_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Imported:
    session: Session
    outcome: Literal["imported", "present", "outdated"]
    """With `outdated`, the owner has the session already, but the file's version is newer."""
    missing: int = 0


def import_file(path: Path, owner: Owner) -> Imported:
    """Raises `NotImported`."""
    source = _source(_json_in(path))
    session = source.session()
    session.scope, session.account, session.user_id = owner.scope, owner.account, owner.user.pk
    try:
        if twin := _settle_key(session, owner):
            return Imported(twin, "outdated" if session.updated_at > twin.updated_at else "present")
        source.examine()
        with storing(session) as incoming:
            source.fill(incoming)
    except Refusal as refusal:
        raise NotImported(refusal.error) from None
    except DatabaseError as failure:
        raise NotImported(_("The database did not take it: %s") % failure) from failure
    return Imported(session, "imported", incoming.missing)


def _json_in(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise NotImported(_("It is larger than the limit of %d GB.") % (MAX_BYTES // 2**30))
        # Unlike orjson, this reads a byte order mark, and the NaN that PraisonAIUI writes.
        return json.loads(path.read_bytes())
    except OSError as failure:
        raise NotImported(failure.strerror) from None
    except UnicodeDecodeError as failure:
        text = _("It is not UTF-8 text: see byte %d.")
        raise NotImported(text % failure.start) from None
    except (ValueError, RecursionError) as failure:
        raise NotImported(_("It is not JSON: %s") % failure) from None


def _source(data: Any) -> Export | PraisonSession:
    if isinstance(data, dict) and "format" in data:
        return Export(data)
    if isinstance(data, dict) and "messages" in data:
        return PraisonSession(data)
    raise NotImported(_("It is neither a JSON export of a chat nor a PraisonAIUI session file."))


def _settle_key(session: Session, owner: Owner) -> Session | None:
    """The owner's copy of this session, if any. If another has its id, it gets a longer one."""
    spare = suffixed(session.key, f"{session.key} {session.created_at.timestamp()}")
    found = {
        s.key: s for s in Session.objects.writable_by(owner).filter(key__in=[session.key, spare])
    }
    if session.key in found:
        session.key = spare
    return next((each for each in found.values() if each.created_at == session.created_at), None)
