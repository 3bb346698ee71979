"""Decides which card a tool event is about.

SDKs report one call from their stream and again from a hook, with or without its id, and models
reuse ids or give none.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from django_aiui.chat.messages.parts import ToolPart

Args = dict[str, Any] | None
SOME_MEMBER = "team"
"""Stands for the member in a team's event that names none."""
ANYONE = ("", SOME_MEMBER)


class Report(NamedTuple):
    """What an event tells of the call that it is about."""

    name: str | None
    given_id: str | None
    args: Args
    member: str = ""


@dataclass(slots=True)
class Call:
    card: ToolPart
    given_id: str | None
    """The provider's id. The card has another if this one is missing or taken."""
    args_final: bool
    started: float

    def may_be(self, report: Report) -> bool:
        card = self.card
        return (
            report.name in (None, card.name)
            and (not (self.given_id and report.given_id) or self.given_id == report.given_id)
            and (report.member in ANYONE or card.agent_name in (report.member, *ANYONE))
        )


class Calls:
    """A reply's calls, in order, and indexed so that an event is seldom checked against all."""

    def __init__(self) -> None:
        self.all: list[Call] = []
        self.running: dict[int, Call] = {}
        """By step number."""
        self.card_ids: set[str] = set()
        self._by_id: dict[str, list[Call]] = {}

    def add(self, call: Call) -> None:
        self.all.append(call)
        self.card_ids.add(call.card.tool_call_id)
        if call.given_id:
            self._by_id.setdefault(call.given_id, []).append(call)
        if call.card.status == "running":
            self.running[call.card.step_number] = call

    def identify(self, call: Call, given_id: str | None) -> None:
        """Give a running call the id that its first report lacked."""
        if given_id and not call.given_id:
            call.given_id = given_id
            insort(self._by_id.setdefault(given_id, []), call, key=attrgetter("card.step_number"))

    def newest(self, given_id: str) -> Call | None:
        return self._by_id[given_id][-1] if given_id in self._by_id else None

    def started_again(self, report: Report, args_final: bool) -> Call | None:
        """The running call that a start event reports again, if any."""
        given_id, args = report.given_id, report.args
        running = _among(self.running.values(), report)
        for call in running:
            if args is None or args == call.card.args:
                return call
        for call in running:
            same_id = given_id is not None and given_id == call.given_id
            stream_and_hook = (given_id is None) != (call.given_id is None)
            if (same_id or stream_and_hook) and not (args and call.card.args):
                return call
            if args_final and not call.args_final and (same_id or _begins(call.card.args, args)):
                return call
        return None

    def completed(self, report: Report, result: Any) -> Call | None:
        """The call that a result belongs to. It has already ended if the event is a repeat."""
        args = report.args
        by_id = _among(self._by_id.get(report.given_id or "", ()), report)
        for call in [] if by_id else _among(self.running.values(), report):
            if not args or args == call.card.args:
                return call
        named = by_id or _among(self.all, report)
        by_args = [call for call in named if args and call.card.args == args]
        candidates = by_args or by_id or [c for c in named if not (args and c.card.args)]
        for call in candidates:
            if call.card.status == "running":
                return call
        # A stream often has only the text of the value that the hook has.
        repeats = (c for c in reversed(candidates) if by_id or str(c.card.result) == str(result))
        return next(repeats, None)


def _among(calls: Iterable[Call], report: Report) -> list[Call]:
    return [call for call in calls if call.may_be(report)]


def _begins(partial: dict[str, Any], whole: Args) -> bool:
    return all(str((whole or {}).get(key)).startswith(str(value)) for key, value in partial.items())
