"""Separates the `<think>…</think>` with which some models open an answer."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Only an opening tag that comes before any text counts, so one in code or prose is literal."""

    def __init__(self) -> None:
        self._state: Literal["start", "thinking", "after", "text"] = "start"
        self._held = ""

    def split(self, token: str) -> tuple[str, str]:
        """The reasoning and the text that are certain once `token` has come."""
        if self._state == "text":
            return "", token
        rest, self._held, reasoning = self._held + token, "", ""
        while rest:
            if self._state == "thinking":
                thought, closed, rest = rest.partition(_CLOSE)
                if closed:
                    self._state = "after"
                elif (at := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[at:]):
                    thought, self._held = thought[:at], thought[at:]
                reasoning += thought
                continue
            opening = rest.lstrip()
            if opening.startswith(_OPEN):
                self._state, rest = "thinking", opening.removeprefix(_OPEN)
            elif _OPEN.startswith(opening):
                self._held = rest
                break
            else:
                text = opening if self._state == "after" else rest
                self._state = "text"
                return reasoning, text
        return reasoning, ""

    def flush(self) -> tuple[str, str]:
        """What was held back in case it became a tag."""
        held, self._held = self._held, ""
        if self._state == "thinking":
            return held, ""
        return "", held.lstrip() if self._state == "after" else held
