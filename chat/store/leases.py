"""Leases, by which one process holds a run or a bot's message, and others see that it has died.

A leased row has the columns `worker` and `lease_until`.
"""

import time
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

LEASE = timedelta(seconds=15)
RENEW_EVERY = 3.0
LAST_CHANCE = 1.5
"""Seconds in which a worker may still renew, once its lease is seen to have expired."""


def new_lease(worker: str) -> dict[str, str | datetime]:
    return {"worker": worker, "lease_until": timezone.now() + LEASE}


def renew(rows: QuerySet[Any], worker: str, pks: Collection[Any]) -> None:
    rows.filter(worker=worker, pk__in=pks).update(**new_lease(worker))


def abandoned(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Those of `rows` whose worker has died. If there are any, this takes `LAST_CHANCE`.

    Nobody can renew while the table is locked, as it is in a migration. So an expired lease counts
    only if it is still expired some time after a write of our own has gone through.
    """
    expired = rows.filter(lease_until__lt=timezone.now())
    if not (expired.exists() and expired.update(worker=F("worker"))):
        return rows.none()
    time.sleep(LAST_CHANCE)
    return expired
