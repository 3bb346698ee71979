"""Decides which card a tool event is about.

SDKs report one call from their stream and again from a hook, with or without its id, and models
reuse ids or give none.
"""

from dataclasses import dataclass
from typing import Any

from django_aiui.chat.transcript.parts import ToolPart

Args = dict[str, Any] | None
SOME_MEMBER = "team"
"""Stands for the member in a team's event that names none."""


@dataclass(slots=True)
class Call:
    card: ToolPart
    given_id: str | None
    """The provider's id. The card has another if this one is missing or taken."""
    args_final: bool
    started: float

    def may_be(self, name: str | None, given_id: str | None) -> bool:
        other_id = given_id and self.given_id and given_id != self.given_id
        return not other_id and name in (None, self.card.name)


def calls_of(member: str, calls: list[Call]) -> list[Call]:
    """Those that an event from `member` can be about: all but other members'."""
    if member in ("", SOME_MEMBER):
        return calls
    return [call for call in calls if call.card.agent_name in (member, "", SOME_MEMBER)]


def repeated_start(
    calls: list[Call], name: str, given_id: str | None, args: Args, args_final: bool
) -> Call | None:
    """The running call that a start event reports again, if any."""
    running = [c for c in calls if c.card.status == "running" and c.may_be(name, given_id)]
    for call in running:
        if args is None or args == call.card.args:
            return call
    for call in running:
        same_id = given_id is not None and given_id == call.given_id
        stream_and_hook = (given_id is None) != (call.given_id is None)
        if (same_id or stream_and_hook) and not (args and call.card.args):
            return call
        if args_final and not call.args_final and (same_id or _begins(call.card.args, args or {})):
            return call
    return None


def completed_call(
    calls: list[Call], name: str | None, given_id: str | None, args: Args, result: Any
) -> Call | None:
    """The call that a result belongs to. It has already ended if the event is a repeat."""
    named = [call for call in calls if call.may_be(name, given_id)]
    by_id = [call for call in named if given_id and call.given_id == given_id]
    by_args = [call for call in by_id or named if args and call.card.args == args]
    candidates = by_args or by_id or [c for c in named if not (args and c.card.args)]
    for call in candidates:
        if call.card.status == "running":
            return call
    # A stream often has only the text of the value that the hook has.
    repeats = (c for c in reversed(candidates) if by_id or str(c.card.result) == str(result))
    return next(repeats, None)


def _begins(partial: dict[str, Any], whole: dict[str, Any]) -> bool:
    return all(str(whole.get(key)).startswith(str(value)) for key, value in partial.items())
