"""Keeps a host's own saves from failing on SQLite while replies are being saved.

A deferred transaction that reads and then writes, as each save in the admin does, cannot wait for
another writer: it fails at once with "database is locked". An immediate one waits for its turn.
"""

import threading
from collections.abc import Mapping
from typing import Any

from django.core.signals import request_finished, request_started
from django.db import connections, router
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from django_aiui.chat.models import Run


class _Request(threading.local):
    only_reads = False


_request = _Request()


@receiver(connection_created)
def choose_transaction_mode(connection: Any, **kwargs: Any) -> None:
    """Only on the chat's database, and only if the host chose no mode."""
    if not _is_left_to_us(connection):
        return
    # With ATOMIC_REQUESTS every page is a transaction, and pages must not queue for one another.
    is_page = _request.only_reads and connection.settings_dict["ATOMIC_REQUESTS"]
    connection.transaction_mode = None if is_page else "IMMEDIATE"


@receiver([request_started, request_finished])
def note_request(
    scope: Mapping[str, Any] = {}, environ: Mapping[str, Any] = {}, **kwargs: Any
) -> None:
    method = scope.get("method") or environ.get("REQUEST_METHOD")
    _request.only_reads = method in ("GET", "HEAD", "OPTIONS")
    for connection in connections.all(initialized_only=True):
        choose_transaction_mode(connection)


def _is_left_to_us(connection: Any) -> bool:
    return (
        connection.vendor == "sqlite"
        and "transaction_mode" not in connection.settings_dict["OPTIONS"]
        and connection.alias == router.db_for_write(Run)
    )
