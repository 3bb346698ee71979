"""How much each account may use. Counts are in the database, so they hold across processes."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace

from django.db import connection
from django.db.models import Sum
from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

from django_aiui.chat.models import Meter, Session
from django_aiui.chat.models.bulk import select_rows, tuples
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.conf import config
from django_aiui.media.models import Attachment

MINUTE, DAY = 60, 86_400
COUNTS = ("minute", "messages", "day", "tokens")
ALL_VISITORS = "visitors"
"""The meter that anonymous visitors share, since each can start afresh by dropping a cookie."""


@dataclass(frozen=True)
class Limits:
    """The keys of `LIMITS` and `ANONYMOUS_LIMITS`. None lifts a limit."""

    messages_per_minute: int | None = 120
    live_runs: int | None = 30
    stored_bytes: int | None = 5 * 2**30
    daily_tokens: int | None = None
    all_visitors_per_minute: int | None = 120


LIMIT_KEYS = frozenset(field.name for field in fields(Limits))
VISITOR = Limits(messages_per_minute=10, live_runs=2, stored_bytes=50 * 2**20, daily_tokens=500_000)


def limits_of(owner: Owner) -> Limits:
    given = config().ANONYMOUS_LIMITS if owner.anonymous else config().LIMITS
    usual = VISITOR if owner.anonymous else Limits()
    return replace(usual, **{key: value for key, value in given.items() if key in LIMIT_KEYS})


def _reached(used: int, limit: int | None) -> bool:
    return limit is not None and used >= limit


class Admission:
    """Admits a batch of runs against the meters as they were when it was made."""

    def __init__(self, accounts: Iterable[str], live_runs: Counter[str]) -> None:
        self._now = int(time.time())
        self._live_runs = live_runs
        self._admitted: Counter[str] = Counter()
        self._messages: Counter[str] = Counter()
        self._tokens: Counter[str] = Counter()
        meters = select_rows(Meter, ["account", *COUNTS], account=[ALL_VISITORS, *accounts])
        for account, minute, messages, day, tokens in meters:
            self._messages[account] = messages if minute == self._now // MINUTE else 0
            self._tokens[account] = tokens if day == self._now // DAY else 0

    def admit(self, owner: Owner) -> None:
        limits, account = limits_of(owner), owner.account
        if _reached(self._tokens[account], limits.daily_tokens):
            text = _("You have used today's token budget. It starts again at midnight UTC.")
            raise Refusal("budget_spent", text, retry_after=DAY - self._now % DAY)
        rates = {account: limits.messages_per_minute}
        if owner.anonymous:
            rates[ALL_VISITORS] = limits.all_visitors_per_minute
        if any(_reached(self._messages[m] + self._admitted[m], rate) for m, rate in rates.items()):
            wait = MINUTE - self._now % MINUTE
            text = _("Too many messages in a minute. Try again in %(wait)d s.") % {"wait": wait}
            raise Refusal("rate_limited", text, retry_after=wait)
        if _reached(self._live_runs[account] + self._admitted[account], limits.live_runs):
            text = _("Too many of your chats are answering at once. Try again when one has ended.")
            raise Refusal("too_many_runs", text, retry_after=5)
        self._admitted.update(rates.keys())

    def record(self) -> None:
        _add("minute", self._now // MINUTE, "messages", self._admitted)


def record_tokens(tokens: Mapping[str, int]) -> None:
    _add("day", int(time.time()) // DAY, "tokens", tokens)


def _add(period: str, now: int, counter: str, amounts: Mapping[str, int]) -> None:
    """Add to each account's counter in one statement, starting again in a new period."""
    if not amounts:
        return
    table = Meter._meta.db_table
    others = [name for name in COUNTS if name not in (period, counter)]
    marks = tuples(["%s", "%s", "%s", "0", "0"], len(amounts))
    with connection.cursor() as cursor:
        cursor.execute(
            f'INSERT INTO {table} (account, "{period}", {counter}, "{others[0]}", {others[1]})'
            f" VALUES {marks} ON CONFLICT (account) DO UPDATE SET"
            f' "{period}" = excluded."{period}", {counter} = excluded.{counter} + CASE'
            f' WHEN {table}."{period}" = excluded."{period}" THEN {table}.{counter} ELSE 0 END',
            [value for account in sorted(amounts) for value in (account, now, amounts[account])],
        )


def check_storage(owner: Owner, size: int) -> None:
    """Refuse a file that would take its owner past their limit."""
    limit = limits_of(owner).stored_bytes
    if limit is None:
        return
    files = Attachment.objects.filter(session__in=Session.objects.owned_by(owner))
    if (files.aggregate(used=Sum("size"))["used"] or 0) + size > limit:
        text = _("Your files have reached their limit of %(size)s. Delete a chat and try again.")
        raise Refusal("storage_limit", text % {"size": filesizeformat(limit)})
