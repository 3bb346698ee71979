"""Turns the files that a sender attached into uploads of the session."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from uuid import UUID

from django.utils.translation import gettext as _

from django_aiui.chat.bots.delivery import FILE_PATIENCE, persistently
from django_aiui.chat.bots.platform import File, Platform, PlatformError
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.store.quotas import check_storage
from django_aiui.db import query, retry_while_db_is_down
from django_aiui.media.limits import MediaError, check_size
from django_aiui.media.models import Attachment
from django_aiui.media.store import StorageError, store_bytes
from django_aiui.media.workers import workers

logger = logging.getLogger("django_aiui")


@asynccontextmanager
async def uploaded(
    platform: Platform, owner: Owner, session_pk: UUID, files: list[File]
) -> AsyncIterator[list[UUID]]:
    """The uploads' ids, or a `Refusal`. Those that end up on no message are deleted."""
    ids: list[UUID] = []
    try:
        for file in files:
            ids.append(await _upload(platform, owner, session_pk, file))
        yield ids
    finally:
        if ids:
            await query(Attachment.objects.filter(pk__in=ids, message=None).delete)


async def _upload(platform: Platform, owner: Owner, session_pk: UUID, file: File) -> UUID:
    try:
        check_size(file.size, platform.download_bytes)
        data = await persistently(partial(platform.download, file), FILE_PATIENCE)
        await retry_while_db_is_down(query, check_storage, owner, len(data))
        store = partial(store_bytes, session_pk, data, file.name, uploaded=True)
        return (await retry_while_db_is_down(workers, store)).pk
    except MediaError as error:
        cause = str(error)
    except (PlatformError, StorageError) as failure:
        logger.warning("A file for session %s was not taken: %r", session_pk, failure)
        cause = _("The file could not be fetched.")
    text = _("Your message was not passed on because of “%(name)s”. %(cause)s")
    raise Refusal("invalid", text % {"name": file.name or _("a file"), "cause": cause})
