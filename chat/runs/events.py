"""A live reply's way in: cleans each event, stores its media and hands it to the fold."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import orjson

from django_aiui.chat.messages.calls import SOME_MEMBER
from django_aiui.chat.messages.changes import MEMBER_ENDS, Change
from django_aiui.chat.messages.parts import APPROVE, DENY, Status, ToolPart
from django_aiui.chat.runs.costs import Usage
from django_aiui.chat.runs.outcomes import MAX_ERROR_CHARS, Ending, said_by, text_of
from django_aiui.chat.runs.output import Feed
from django_aiui.chat.runs.questions import Questions
from django_aiui.chat.store.quotas import check_storage
from django_aiui.chat.store.starts import Start
from django_aiui.conf import config
from django_aiui.media.intake import Intake
from django_aiui.media.reading import StoredFile
from django_aiui.media.shapes import Element
from django_aiui.providers import RunEvent, RunEventType, ToolOutput

ENDS = {type: status for status, type in MEMBER_ENDS.items()}
STILL_TAKEN = (RunEventType.MESSAGE_ELEMENT, RunEventType.USAGE)
"""What counts even after the provider has said that it is done."""


def stored_images(elements: Iterable[Element]) -> list[Any]:
    return [StoredFile(e) for e in elements if e["type"] == "image" and "attachment_id" in e]


class Channel:
    """The `RunChannel` of one run."""

    def __init__(
        self,
        start: Start,
        feed: Feed,
        questions: Questions,
        ending: Ending,
        on_tool_end: Callable[[ToolPart], None],
    ) -> None:
        self.usage: list[Usage] = []
        self._feed = feed
        self._fold = feed.fold
        self._questions = questions
        self._ending = ending
        self._on_tool_end = on_tool_end
        self._copies: dict[str, asyncio.Task[None]] = {}
        room = partial(check_storage, start.owner)
        self._intake = Intake(feed.session.pk, feed.session.head, check_room=room)

    async def emit(self, event: RunEvent) -> None:
        type = RunEventType(event.type)
        if self._ending.reached or (self._ending.said and type not in STILL_TAKEN):
            return
        kind = type.removeprefix("team_")
        member = (text_of(event.agent_name, 100) or SOME_MEMBER) if kind != type else ""
        feed, fold, extra = self._feed, self._fold, event.extra_data or {}
        match kind:
            case "run_content":
                token = event.content if event.token is None else event.token
                if token not in (None, ""):
                    feed.add(str(token), (False, member))
            case "reasoning_step" if event.token is not None:
                feed.add(str(event.token), (True, member))
            case "reasoning_step":
                step = self._prose(event.step or event.content)
                self._publish(fold.reasoning(step, member, paragraph=True))
            case "reasoning_started":
                self._publish(fold.reasoning_started(member, self._prose(event.step)))
            case "reasoning_completed":
                self._publish(fold.reasoning_completed(member))
            case "llm_content" if event.content:
                self._publish(fold.narration(self._prose(event.content)))
            case "tool_call_started" if event.name:
                await self._tool_started(event, extra, member)
            case "tool_call_completed":
                await self._tool_completed(event, extra, member)
            case "message_element":
                await self._show(extra.get("element", extra))
            case "references":
                found = await self._intake.take_value(event.references or [])
                sources = [
                    each if isinstance(each, dict) else {"name": str(each)}
                    for each in (found if isinstance(found, list) else [found])
                ]
                self._publish(fold.references(text_of(event.query or extra.get("query")), sources))
            case "memory_update_started" | "updating_memory" | "memory_update_completed":
                data = await self._object(extra.get("memory_data", extra))
                self._publish(fold.memory(kind, data, member))
            case "run_paused":
                question = extra.get("question") or event.content
                event.result = await self.ask(text_of(question), extra.get("options") or ())
            case "usage":
                self.usage.append(Usage.of(extra))
            case "run_started" if member:
                self._publish(fold.member_started(member))
            case _ if kind in ENDS and member:
                content = text_of(event.content, config().MAX_REPLY_CHARS)
                error = text_of(event.error, MAX_ERROR_CHARS)
                self._publish(fold.member_ended(member, ENDS[kind], content, error))
            case _ if kind in ENDS:
                if extra.get("elements"):
                    await self._show({"elements": extra["elements"]})
                self._ending.say(said_by(event))

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        return await self._questions.ask(text_of(question), [text_of(each) for each in options])

    async def approve(self, tool_call_id: str) -> bool:
        card = self._fold.card(text_of(tool_call_id))
        if card is None:
            raise ValueError(f"No tool call has started with the id {tool_call_id!r}.")
        response = await self._questions.ask(card.description, [APPROVE, DENY], card)
        return (response or "").strip().casefold() == APPROVE.casefold()

    def keep_alive(self) -> None:
        self._feed.active_at = time.monotonic()

    async def digest(self, result: Any, args: Mapping[str, Any] | None = None) -> ToolOutput:
        taken = await self._intake.take_result(result, args)
        return ToolOutput(
            taken.value, taken.elements, stored_images(taken.elements), taken.full_url
        )

    async def copied(self) -> None:
        """Wait for the links that are being copied into storage."""
        if self._copies:
            await asyncio.wait(self._copies.values())

    def close(self, status: Status) -> None:
        """End what the provider left open, once the run's ending is reached."""
        self._questions.close()
        for task in self._copies.values():
            task.cancel()
        self._feed.settle()
        self._feed.publish(map(self._follow_up, self._fold.close(status)))

    def _publish(self, changes: Iterable[Change]) -> None:
        # The run may have ended while this event's media was being stored.
        if not self._ending.reached:
            self._feed.settle()
            self._feed.publish(map(self._follow_up, changes))

    def _follow_up(self, change: Change) -> Change:
        if change.type == "message_element" and change.fields["element"].get("pending"):
            element = change.fields["element"]
            self._in_background(element["id"], self._copy(element))
        elif change.type.endswith("tool_call_completed"):
            self._on_tool_end(cast(ToolPart, change.part))
        return change

    def _in_background(self, element_id: str, work: Coroutine[Any, Any, None]) -> None:
        if earlier := self._copies.get(element_id):
            earlier.cancel()
        self._copies[element_id] = asyncio.create_task(work)

    async def _copy(self, element: Element) -> None:
        copy = await self._intake.copy(element)
        if self._fold.shows(element):
            self._publish(self._fold.element(copy))

    def _prose(self, value: Any) -> str:
        return self._feed.within_limit(text_of(value))

    async def _object(self, value: Any) -> dict[str, Any]:
        data = await self._intake.take_value(value)
        return data if isinstance(data, dict) else {"value": data}

    async def _args(self, event: RunEvent) -> dict[str, Any] | None:
        args: Any = event.args
        if isinstance(args, str):  # As a model's API gives them.
            with suppress(ValueError):
                args = orjson.loads(args or "null")
        args = None if args is None else await self._object(args)
        self._intake.distrust(args)
        return args

    async def _show(self, value: Any) -> None:
        for element in await self._intake.take_element(value):
            self._publish(self._fold.element(element))

    async def _tool_started(self, event: RunEvent, extra: Mapping[str, Any], member: str) -> None:
        started = self._fold.tool_started(
            text_of(event.name, 200) or "tool",
            text_of(event.tool_call_id, 200) or None,
            await self._args(event),
            member,
            args_final=bool(extra.get("has_complete_args")),
            icon=text_of(extra.get("icon"), 20),
            label=text_of(extra.get("label"), 200),
        )
        self._publish(started)

    async def _tool_completed(self, event: RunEvent, extra: Mapping[str, Any], member: str) -> None:
        name, given_id = text_of(event.name, 200) or None, text_of(event.tool_call_id, 200) or None
        args, output = await self._args(event), event.result
        if not isinstance(output, ToolOutput):
            output = await self.digest(output)
        error = text_of(event.error, MAX_ERROR_CHARS)
        final = bool(extra.get("has_complete_args"))
        self._publish(
            self._fold.tool_completed(name, given_id, args, output, error, member, final=final)
        )
        if error and extra.get("detail") and (card := self._fold.last_ended):
            self._feed.record.tool_errors[card.step_number] = text_of(extra["detail"])
