"""The agent loop: ask the model, run the tools that it calls, and ask again."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from django_aiui.providers.agent.base import (
    AgentProvider,
    failure,
    model_or_default,
    step_limit_error,
    system_prompt,
)
from django_aiui.providers.agent.prompt import Feature, Prompt
from django_aiui.providers.agent.requests import ALL_IMAGES, MissingFeatures, ModelRequests
from django_aiui.providers.agent.stream import HiddenOutput, ModelStream
from django_aiui.providers.agent.tool_calls import run_calls
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import RunContext
from django_aiui.providers.endpoint import Endpoint
from django_aiui.providers.events import RunEvent, RunEventType
from django_aiui.providers.tools import resolver
from django_aiui.providers.tools.builtin import builtin_tools

logger = logging.getLogger(__name__)

ABOUT_TOOLS = (
    "The user already sees every image and file that a tool returns, so do not link or embed them."
)
CRITIQUE = (
    "Review your last answer against my request, for errors, omissions and unclear parts. "
    "List what should change, briefly. If nothing should, reply with only: OK"
)
REVISE = (
    "Now write the improved answer in full, in the language of the original. "
    "Do not mention the review."
)


class BuiltinAgent(AgentProvider):
    starters = (
        gettext_lazy("What can you help me with, and which tools do you have?"),
        gettext_lazy("Compare renting and buying a home in a short table"),
        gettext_lazy("Draft a friendly email that moves a meeting to next week"),
    )

    def __init__(
        self,
        *,
        base_url: str = "",
        api_key: str = "",
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        max_steps: int = 15,
        vision: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.endpoint = Endpoint.configured(base_url, api_key, headers)
        self.params = params or {}
        self.max_steps = max_steps
        self.vision = vision
        self._lacking: MissingFeatures = {}

    def check(self) -> list[str]:
        return [*self.endpoint.check(), *super().check()]

    async def run(self, message: str, **context: Any) -> AsyncGenerator[RunEvent, None]:
        run: RunContext = context["run"]
        try:
            requests = await self._prepare(message, run)
            said, hidden = "", HiddenOutput(run.channel)
            for step in range(self.max_steps + 1):
                response = await requests.open()
                if step == 0:
                    for notice in self._notices(requests, run):
                        yield RunEvent.narration(notice)
                # Without a break, the text on both sides of a card would run together in `content`.
                answer = ModelStream(
                    requests.model, hidden, lead_in="\n\n" if said[-1:].strip() else ""
                )
                async with aclosing(answer.read(response)) as events:
                    async for event in events:
                        yield event
                answer.require_finished()
                said = answer.text or said
                if not (calls := answer.tool_calls.calls):
                    break
                if step == self.max_steps:
                    raise step_limit_error(f"max_steps={self.max_steps}")
                requests.prompt.name_calls(calls)
                results = await run_calls(calls, requests.tools, run)
                reasoning = "".join(answer.reasoning_content)
                requests.prompt.add_step(answer.text, reasoning, calls, results)
            if not (step or answer.text or answer.has_images):
                raise ProviderError(
                    _("The assistant gave no answer."), hint=_("The model sent an empty reply.")
                )
            if run.agent.reflection and answer.text.strip():
                async with aclosing(_reflect(requests, answer.text, hidden, run)) as events:
                    async for event in events:
                        yield event
        except ProviderError as error:
            yield failure(error, run)

    async def _prepare(self, message: str, run: RunContext) -> ModelRequests:
        model = model_or_default(run.agent.model or self.model)
        wanted = self.chosen_tools(run)
        tools = await resolver.resolve(
            [tool.name for tool in builtin_tools()] if wanted is None else wanted
        )
        sections = [system_prompt(run, self.instructions), ABOUT_TOOLS if tools else ""]
        prompt = Prompt("\n\n".join(filter(None, sections)), message, run, self.history_chars)
        requests = ModelRequests(self.endpoint, model, prompt, tools, self.params, self._lacking)
        if not self.vision:
            requests.without |= ALL_IMAGES
        return requests

    def _notices(self, requests: ModelRequests, run: RunContext) -> list[str]:
        """Tells the user what was left out of the request."""
        notices = []
        if Feature.IMAGES in requests.without and any(f.kind == "image" for f in run.attachments):
            notices.append(_("The model could not take the attached image, and has not seen it."))
        if Feature.TOOLS in requests.without and self.chosen_tools(run):
            notices.append(_("This model cannot use tools, so it answers without them."))
        return notices


async def _reflect(
    requests: ModelRequests, draft: str, hidden: HiddenOutput, run: RunContext
) -> AsyncGenerator[RunEvent, None]:
    """The critique shows as reasoning, and the revision replaces the draft once it is whole."""
    text = draft
    try:
        for request in (CRITIQUE, REVISE):
            requests.prompt.add_exchange(text, request)
            answer = ModelStream(requests.model, hidden)
            async with aclosing(answer.read(await requests.open(may_call=False))) as events:
                async for event in events:
                    if event.type is RunEventType.USAGE:
                        yield event
                    elif event.token and request is CRITIQUE:
                        yield RunEvent.reasoning(event.token)
                    elif event.token:
                        hidden.add(len(event.token))
            answer.require_finished()
            text = answer.text
            if not text.strip() or (request is CRITIQUE and text.strip(" .*\n") == "OK"):
                return
    except ProviderError:
        logger.warning("Reflection failed in run %s, which keeps its draft.", run.run_id)
        yield RunEvent.narration(_("This answer could not be reviewed."))
    else:
        yield RunEvent.completed(text)
