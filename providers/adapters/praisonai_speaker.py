"""Wires one PraisonAI agent's model calls, tools and approvals to the run."""

import contextvars
import copy
import uuid
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from django.utils.translation import gettext as _
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from pydantic_core import to_jsonable_python

from django_aiui.providers.adapters import praisonai_sdk as sdk
from django_aiui.providers.adapters.base import (
    Escape,
    Job,
    call_own_tool,
    model_error,
)
from django_aiui.providers.adapters.praisonai_bridge import Bridge, in_own_thread
from django_aiui.providers.agent.answer import Answer
from django_aiui.providers.agent.messages import Json
from django_aiui.providers.agent.requests import offer
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import current_run
from django_aiui.providers.endpoint import Endpoint, ModelError
from django_aiui.providers.events import RunEvent, RunEventType
from django_aiui.providers.tools import Tool, ToolError, call_tool
from django_aiui.providers.tools.threads import invoke

_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
_REQUEST_KEYS = frozenset(CompletionCreateParamsBase.__annotations__) | {"extra_body"}
_REFUSALS = {
    "available_tools",
    "approval_denied",
    "permission_denied",
    "policy_denied",
    "guardrail_denied",
    "loop_blocked",
    "timeout",
    "handoff_failed",
}
"""The keys by which the SDK marks a result as its own refusal."""
_TEAM_TYPES = {
    RunEventType(kind.removeprefix("team_")): kind
    for kind in RunEventType
    if kind.startswith("team_")
}
_call_id: contextvars.ContextVar[str] = contextvars.ContextVar("aiui_praisonai_call")


class Speaker:
    """A private copy of an agent, wired to the run. `member` is its name, if it is not the lead."""

    def __init__(
        self, bridge: Bridge, job: Job, source: sdk.Agent, history: list[Json], member: str = ""
    ) -> None:
        self.bridge, self.job, self.member = bridge, job, member
        self.agent = agent = sdk.copy_agent(source, self.job, bridge.memory_is_scoped)
        agent.chat_history = copy.deepcopy(history)
        self.last_text: str | None = None
        self.tools: dict[str, Tool] = {}
        self.handoffs: set[str] = set()
        own = agent.tools if isinstance(agent.tools, list) else [agent.tools] * bool(agent.tools)
        agent.tools = [self._offer(tool) for tool in [*own, *self.job.tools]]
        agent.execute_tool = partial(self._execute_tool, agent.execute_tool)
        agent.chat = partial(self._chat, agent.chat)
        # Cutting a result would ruin a picture in it. The run shortens it once that is stored.
        agent.tool_output_limit = 2**62
        agent._truncate_tool_output = lambda name, output, *args: output
        # Its default asks on the server's console.
        if type(agent._approval_backend).__name__ in ("NoneType", "ConsoleBackend"):
            agent._approval_backend = self
        if agent._using_custom_llm:
            self._wire_litellm(agent.llm_instance)
            fallback_for = agent._fallback_llm_for
            agent._fallback_llm_for = lambda name: self._wire_litellm(fallback_for(name))
        else:
            client = agent._Agent__openai_client = copy.copy(agent._openai_client)
            endpoint = Endpoint.configured(client.base_url or "", client.api_key)
            client.acreate_completion = partial(self._complete, endpoint)

    def _offer(self, tool: Any) -> Any:
        if isinstance(tool, Tool):
            self.tools[tool.name] = tool
            return offer(tool)
        if handoff := copy.copy(getattr(tool, "_praison_handoff_source", None)):
            return self._handoff_tool(handoff)
        return tool

    def _handoff_tool(self, handoff: Any) -> Any:
        """The other agent would keep what it is told, so it is copied too, once it is called on."""
        original, function = handoff.agent, handoff.to_tool_function(self.agent)
        self.handoffs.add(function.__name__)

        @wraps(function)
        def hand_off(**args: Any) -> Any:
            job = replace(self.job, run=current_run.get(), model="", instructions="", tools=[])
            handoff.agent = Speaker(self.bridge, job, original, [], original.display_name).agent
            return function(**args)

        return hand_off

    def _chat(self, chat: Callable[..., Any], prompt: Any, **options: Any) -> Any:
        self._announce(RunEventType.TEAM_RUN_STARTED)
        try:
            answer = chat(prompt, **{**options, "stream": False, "attachments": self.bridge.images})
        except Escape as escape:
            if isinstance(escape.error, ProviderError):
                self._announce(RunEventType.TEAM_RUN_ERROR, error=str(escape.error))
            raise
        if answer is not None:
            self._announce(RunEventType.TEAM_RUN_COMPLETED, content=self.unsaid(answer))
        return answer

    def _announce(self, kind: RunEventType, **fields: Any) -> None:
        if self.member:
            self.bridge.wait(self.job.emit(RunEvent(kind, agent_name=self.member, **fields)))

    def unsaid(self, answer: Any) -> str | None:
        """The answer, unless it is what has just been streamed."""
        if answer is None:
            raise self.bridge.failure or ProviderError(_("The agent gave no answer."))
        streamed = self.last_text is not None and self.last_text.strip() == str(answer).strip()
        return None if streamed else str(answer)

    # The run's channel, for this speaker

    async def emit(self, event: RunEvent) -> None:
        if self.member and (kind := _TEAM_TYPES.get(event.type)):
            event = replace(event, type=kind, agent_name=self.member)
        await self.job.emit(event)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.job.run.channel, name)

    # Tools

    def _execute_tool(
        self, execute: Callable[..., Any], name: str, args: Json, tool_call_id: str | None = None
    ) -> Any:
        run, call_id = replace(self.job.run, channel=self), tool_call_id or str(uuid.uuid4())

        def work() -> Any:
            _call_id.set(call_id)
            try:
                result = execute(name, dict(args), tool_call_id=call_id)
            except sdk.ToolExecutionError as error:
                if "Expected parameters for" not in str(error):
                    raise
                raise ToolError(str(error)) from None
            if isinstance(result, dict) and result.get("error") and result.keys() & _REFUSALS:
                raise ToolError(str(result["error"]))
            return result

        if name in self.tools:
            call = call_tool(self.tools[name], args, run, call_id)
        else:
            start = partial(in_own_thread if name in self.handoffs else invoke, work)
            call = call_own_tool(name, args, run, call_id, start)
        value = self.bridge.wait(call).value
        # The SDK would send a stored image's short URL as an image, which no model can fetch.
        return {"result": value} if sdk.content_parts(value) else value

    def request_approval_sync(self, request: Any) -> sdk.ApprovalDecision:
        """`@require_approval` asks in the chat. Using the server's shell is not for it to allow."""
        if request.tool_name in sdk.DEFAULT_DANGEROUS_TOOLS:
            return sdk.ApprovalDecision(
                False, "The agent needs an `approval=` that allows this tool."
            )
        approved = self.bridge.wait(current_run.get().channel.approve(_call_id.get()))
        if approved:
            # The decorator checks again, in no agent's name. The mark ends with this call.
            sdk.mark_approved(request.tool_name, request.arguments)
        return sdk.ApprovalDecision(
            approved, "" if approved else "The user did not approve this call."
        )

    # Model calls

    def _model_call(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return self.bridge.wait(work)
        except ProviderError as error:
            self.bridge.failure = error
            if self.agent.fallback_models and isinstance(error, ModelError):
                raise RuntimeError(error.detail) from None
            raise Escape(error) from None

    async def _complete(self, endpoint: Endpoint, **params: Any) -> ChatCompletion:
        """Blocking is harmless here: the SDK makes a loop for this one call."""
        given = {k: v for k, v in params.items() if k in _REQUEST_KEYS and v not in (None, [])}
        return self._model_call(self._stream(endpoint, sdk.normalize_chat_params(given)))

    async def _stream(self, endpoint: Endpoint, params: Json) -> ChatCompletion:
        body = {**params, **params.get("extra_body", {}), **_STREAMED}
        body.pop("extra_body", None)
        body["messages"] = to_jsonable_python(body["messages"], exclude_none=True)
        answer = self._next_answer(params["model"])
        async with aclosing(answer.read(await endpoint.open("chat/completions", body))) as events:
            async for event in events:
                await self._show(event)
        return ChatCompletion.construct(**self._completion(answer))

    def _wire_litellm(self, llm: Any) -> Any:
        def complete(**params: Any) -> Any:
            import litellm

            return self._model_call(self._stream_litellm(litellm, params))

        def build_messages(*args: Any, chat_history: Any = None, **options: Any) -> Any:
            # The SDK has put the new message in the history too, and would send it twice.
            earlier = list(chat_history or ())
            if earlier and earlier[-1]["role"] == "user":
                earlier.pop()
            return build(*args, chat_history=earlier, **options)

        with_retry, build = llm._call_with_retry, llm._build_messages
        llm._build_messages = build_messages
        llm._call_with_retry = lambda function, **params: with_retry(complete, **params)
        llm._supports_responses_api = lambda: False
        return llm

    async def _stream_litellm(self, litellm: Any, params: Json) -> Any:
        answer = self._next_answer(params["model"].split("/", 1)[-1])
        chunks = []
        try:
            stream = await litellm.acompletion(**{**params, **_STREAMED})
            async with aclosing(stream):
                async for chunk in stream:
                    chunks.append(chunk)
                    await self._show(*answer.feed(chunk.model_dump(exclude_none=True)))
        except Exception as error:
            if not chunks:
                raise model_error(error, params["model"]) from error
            answer.finish_reason = ""
        # litellm makes up a finish reason for a stream that merely ended.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            answer.finish_reason = ""
        await self._show(*answer.end())
        self._completion(answer)
        whole = litellm.stream_chunk_builder(chunks, params["messages"])
        whole.choices[0].message.content = answer.text or None
        return whole

    def _next_answer(self, model: str) -> Answer:
        self._usage: Json = {}
        self.job.next_answer()
        return Answer(model)

    @property
    def _reviews(self) -> bool:
        """Text that a guardrail or a reflection may yet reject must not be seen."""
        return bool(self.agent.guardrail or self.agent.self_reflect)

    async def _show(self, *events: RunEvent) -> None:
        for event in events:
            if event.type is RunEventType.USAGE:
                self._usage = event.extra_data or {}
            if not (self._reviews and event.token):
                await self.emit(event)

    def _completion(self, answer: Answer) -> Json:
        answer.require_finished()
        self.last_text = None if self._reviews else answer.text
        calls = [
            {
                "id": call.id or uuid.uuid4().hex[:9],
                "type": "function",
                "function": {"name": call.name, "arguments": call.text or "{}"},
            }
            for call in answer.tool_calls.calls
        ]
        message = {"role": "assistant", "content": answer.text or None, "tool_calls": calls or None}
        read, written = (self._usage.get(f"{way}_tokens", 0) for way in ("input", "output"))
        return {
            "model": answer.model,
            "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": written},
        }
