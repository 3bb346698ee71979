"""Reads a PraisonAIUI session file, by playing each reply through the fold as if it were live."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.utils.translation import gettext as _
from pydantic import BaseModel, Field

from django_aiui.chat.messages.fold import Fold
from django_aiui.chat.messages.parts import ChatMessage, ToolPart
from django_aiui.chat.models import Session
from django_aiui.chat.transfer.export_shapes import Name, Platform, Text, Time, checked
from django_aiui.chat.transfer.incoming import IncomingSession, rising_keys, suffixed
from django_aiui.media import elements
from django_aiui.media.shapes import Element, settled
from django_aiui.providers import ToolOutput
from django_aiui.providers.labels import one_line
from django_aiui.values import clean_text

# It keeps these files in a temporary folder, and forgets their ids when it restarts.
_ITS_OWN_FILE = re.compile(r"/api/chat/media/[\w-]+")
UNTITLED = "New conversation"


class Call(BaseModel):
    type: Text = ""
    name: Name | None = None
    tool_call_id: Text | None = None
    args: Any = None
    result: Any = None
    error: Text | None = None
    status: Text | None = None
    elements: list[dict[str, Any]] | None = None

    @property
    def starts(self) -> bool:
        """Its socket stores one entry for a call, and its `/run` one for each end of it."""
        return not self.type.endswith("completed")

    @property
    def ends(self) -> bool:
        return not self.starts or self.status == "done" or self.result is not None


class Message(BaseModel):
    role: Literal["user", "assistant", "system", "tool"]
    content: Text | None
    timestamp: Time | None = None
    agent_name: Text | None = None
    platform: Platform | None = None
    sender: Name | None = None
    calls: list[Call] | None = Field(None, alias="toolCalls")
    elements: list[dict[str, Any]] | None = None


class Document(BaseModel):
    id: Text
    title: Text | None = None
    created_at: Time
    updated_at: Time | None = None
    messages: list[Message]


class SdkMessage(BaseModel, extra="allow"):
    metadata: dict[str, Any] | None = None


class SdkDocument(BaseModel, extra="allow"):
    """What it writes where praisonaiagents is installed."""

    session_id: Text
    messages: list[SdkMessage]
    archived_messages: list[SdkMessage] = []

    def flattened(self) -> dict[str, Any]:
        data = {**(self.model_extra or {}), "id": self.session_id, "messages": []}
        for message in (*self.archived_messages, *self.messages):
            metadata = message.metadata or {}
            if metadata.get("_aiui_meta"):
                data["title"] = metadata.get("_aiui_title")
            else:
                data["messages"].append({**metadata, **(message.model_extra or {})})
        return data


class PraisonSession:
    def __init__(self, data: dict[str, Any]) -> None:
        if "session_id" in data and "id" not in data:
            data = checked(SdkDocument, data).flattened()
        self._document = checked(Document, data)

    def session(self) -> Session:
        given = self._document
        key = re.sub(r"[^A-Za-z0-9_-]", "-", given.id)[:64]
        if key != given.id or not key:
            key = suffixed(key, given.id)
        return Session(
            key=key,
            title="" if given.title in (None, UNTITLED) else one_line(str(given.title), 200),
            created_at=given.created_at,
            updated_at=given.updated_at or given.created_at,
        )

    def examine(self) -> None:
        """Its files turn up only as its replies are played."""

    def fill(self, incoming: IncomingSession) -> None:
        given, moment, parent = self._document.messages, self._document.created_at, None
        for depth, (each, pk) in enumerate(zip(given, rising_keys(len(given)), strict=True)):
            moment = max(moment, each.timestamp or moment)
            message = _Replay(each, pk, moment, incoming).message()
            message.parent_id, parent = parent, message.message_id
            incoming.add_message(message, depth)


class _Replay:
    def __init__(
        self, given: Message, pk: UUID, moment: datetime, incoming: IncomingSession
    ) -> None:
        self._given, self.incoming = given, incoming
        self._collector = incoming.collector(pk, moment)
        self._own_files: dict[str, Element] = {}
        """What each link to a file of PraisonAIUI's has become."""
        self._without_url: dict[str, Element] = {}
        self._fold = Fold(
            ChatMessage(
                message_id=str(pk),
                role="user" if given.role == "user" else "assistant",
                timestamp=moment,
                agent_name=(given.agent_name or "")[:100],
                platform=given.platform or "",
                sender=given.sender or "",
            )
        )

    def message(self) -> ChatMessage:
        given, fold = self._given, self._fold
        for call in given.calls or ():
            self._call(call)
        text, shown = given.content or "", []
        if given.role == "assistant" and ";base64," in text:
            taken = self._collector.collect(text, links=False)
            text, shown = taken.value, taken.elements
        if text:
            # A system or tool message is no answer, so it is kept as a remark.
            list(fold.text(text) if given.role in ("user", "assistant") else fold.narration(text))
        for element in (*shown, *self._elements(given.elements or [])):
            list(fold.element(settled(element)))
        list(fold.close("completed"))
        for card in fold.reply.each(ToolPart):
            card.duration_ms = None
        return fold.reply

    def _call(self, call: Call) -> None:
        args = None
        if call.args is not None:
            args = self._collector.collect(call.args, links=False).value
            args = args if isinstance(args, dict) else {"value": args}
            self._collector.arguments.append(args)
        if call.starts:
            list(self._fold.tool_started(call.name or "tool", call.tool_call_id, args))
        if not call.ends:
            return
        taken = self._collector.collect_result(call.result)
        # It lists each base64 image of a result again, in order, as a link to its own copy.
        links = [url for each in call.elements or () if (url := _own_link(each))]
        stored = [element for element in taken.elements if "attachment_id" in element]
        self._own_files.update(zip(links, stored, strict=False))
        found = [self._final(element) for element in taken.elements]
        found += self._elements(call.elements or [])
        output = ToolOutput(taken.value, [*map(settled, found)], [], taken.full_url)
        list(
            self._fold.tool_completed(call.name, call.tool_call_id, args, output, call.error or "")
        )

    def _elements(self, given: list[dict[str, Any]]) -> list[Element]:
        found: list[Element] = []
        for each in given:
            if not (taken := self._collector.collect(each).elements):
                cause = _("An element of type “%.40s” cannot be shown here.") % (each.get("type"),)
                taken = [elements.placeholder(elements.described("", each), clean_text(cause))]
            found += map(self._final, taken)
        return found

    def _final(self, element: Element) -> Element:
        if "url" not in element:  # The fold knows a repeat only by its URL or its id.
            return self._without_url.setdefault(repr({**element, "id": ""}), element)
        if "attachment_id" in element or not (url := _own_link(element)):
            return element
        if url not in self._own_files:
            cause = _("PraisonAIUI did not keep this file with its session.")
            self._own_files[url] = elements.placeholder(element, cause)
            self.incoming.missing += 1
        return self._own_files[url]


def _own_link(element: Mapping[str, Any]) -> str:
    url = element.get("url")
    return url if isinstance(url, str) and _ITS_OWN_FILE.fullmatch(url) else ""
