"""Asks a model for an answer, and asks again without any feature that its server refuses."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from django_aiui.providers.agent.prompt import Feature, Prompt
from django_aiui.providers.endpoint import Endpoint, ModelError
from django_aiui.providers.tools import Tool

if TYPE_CHECKING:
    from aiohttp import ClientResponse

logger = logging.getLogger(__name__)

ALL_IMAGES = frozenset({Feature.IMAGES, Feature.EARLIER_IMAGES})
REMEMBER_SECONDS = 600
"""How long a refusal is remembered, since the server behind a model's name can change."""

_NO_TOOLS = re.compile(
    r"support(s|ed)?\W+(\w+\W+){0,2}(tool|function.call)|enable-auto-tool-choice|--jinja"
    r"|(tools?|function.calling)\W+(\w+\W+){0,3}(not (supported|enabled|permitted)|unsupported)"
    r"|(unrecognized|unknown|unexpected)\W+(\w+\W+){0,4}tools\b"
)
_ABOUT_IMAGES = re.compile(r"image|vision|multi.?modal")
_NO_VISION = re.compile(
    r"image.inputs? (is|are) not|image_url is only|not (a )?multi.?modal"
    r"|support (images|image.input|vision|multi.?modal)"
)
"""Narrow, so that one user's bad picture does not turn images off for everyone."""
_SUSPECT_FILES = (
    {Feature.EARLIER_IMAGES},
    ALL_IMAGES,
    {Feature.EARLIER_IMAGES, Feature.EARLIER_TEXT_FILES},
    {*ALL_IMAGES, Feature.EARLIER_TEXT_FILES},
)

MissingFeatures = dict[tuple[str, Feature], float]
"""Until when each model is known to lack a feature."""


class ModelRequests:
    """One run's requests to one model."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        prompt: Prompt,
        tools: Sequence[Tool],
        params: Mapping[str, Any],
        lacking: MissingFeatures,
    ) -> None:
        self.model = model
        self.prompt = prompt
        self.tools = tools
        now = time.monotonic()
        self.without = {
            what for (name, what), end in lacking.items() if name == model and end > now
        }
        self._endpoint = endpoint
        self._params = params
        self._lacking = lacking

    async def open(self, *, may_call: bool = True) -> "ClientResponse":
        """The response to the prompt as it stands. Raises `ModelError`."""
        learned: set[Feature] = set()
        suspected: set[Feature] = set()
        guesses: list[set[Feature]] | None = None
        while True:
            body = await self._body(self.without | learned | suspected, may_call)
            try:
                response = await self._endpoint.open("chat/completions", body)
            except ModelError as error:
                if error.fault == "too_long" and self.prompt.earlier_chars:
                    self.prompt.budget = self.prompt.earlier_chars // 2
                    continue
                if error.fault not in ("refused", "server"):
                    raise
                if named := self._named_in(error, body) - self.without - learned:
                    learned |= named
                    continue
                if guesses is None:
                    guesses = self._guesses(error)
                if not guesses:
                    raise
                suspected = guesses.pop(0)
            else:
                self._remember(learned)
                self.without |= learned | suspected
                return response

    async def _body(self, without: set[Feature], may_call: bool) -> dict[str, Any]:
        messages = await self.prompt.messages(without if self.tools else {*without, Feature.TOOLS})
        body = {**self._params, "model": self.model, "messages": messages, "stream": True}
        if Feature.USAGE not in without:
            body["stream_options"] = {"include_usage": True}
        if self.tools and Feature.TOOLS not in without:
            body["tools"] = [tool_schema(tool) for tool in self.tools]
            if not may_call:
                body["tool_choice"] = "none"
        return body

    def _named_in(self, error: ModelError, body: Mapping[str, Any]) -> set[Feature]:
        """The features that the server says it lacks."""
        reason = error.reason.lower()
        if "stream_options" in reason or "include_usage" in reason:
            return {Feature.USAGE}
        if self.prompt.used & ALL_IMAGES and _NO_VISION.search(reason):
            return set(ALL_IMAGES)
        if "tools" in body and "schema" not in reason and _NO_TOOLS.search(reason):
            return {Feature.TOOLS}
        if Feature.SYSTEM_ROLE in self.prompt.used and "system" in reason and error.unsupported:
            return {Feature.SYSTEM_ROLE}
        return set()

    def _guesses(self, error: ModelError) -> list[set[Feature]]:
        """Files to leave out, old ones first: one bad file would otherwise fail every turn."""
        if error.fault == "server" and not _ABOUT_IMAGES.search(error.reason.lower()):
            return []
        present = (frozenset(self.prompt.used & files) for files in _SUSPECT_FILES)
        return [set(files) for files in dict.fromkeys(present) if files]

    def _remember(self, features: set[Feature]) -> None:
        for feature in features:
            logger.info("The server of model %s refuses %s.", self.model, feature.name.lower())
            self._lacking[self.model, feature] = time.monotonic() + REMEMBER_SECONDS


def tool_schema(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
