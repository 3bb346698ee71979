"""What a Pydantic AI run says and does, as our events."""

from collections.abc import AsyncIterable
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils.translation import gettext as _
from pydantic_ai import exceptions
from pydantic_ai import messages as m
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import DeferredToolRequests, DeferredToolResults

from django_aiui.providers.adapters.base import Escape, Job, call_own_tool, shown_as_json
from django_aiui.providers.agent.answer import require_finished
from django_aiui.providers.base import ProviderError
from django_aiui.providers.events import RunEvent
from django_aiui.providers.tools import ToolError, ToolResult, refuse_call

_TOLD_TO_MODEL = (
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    exceptions.ToolRetryError,
    exceptions.ToolFailedError,
)
_STEERING = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.AgentRunError,
    exceptions.UserError,
)


@dataclass
class Relay(AbstractCapability[Any]):
    """Turns what happens in one run of an agent into our events."""

    job: Job
    _text: list[str] = field(default_factory=list)
    _calls: dict[str, m.ToolCallPart] = field(default_factory=dict)
    """Calls that the model has made and that have no card yet."""

    async def stream(self, context: Any, events: AsyncIterable[Any]) -> None:
        async for event in events:
            match event:
                case (
                    m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=token))
                    | m.PartStartEvent(part=m.TextPart(content=token))
                ):
                    self._text.append(token)
                    await self.job.emit(RunEvent.text(token))
                case (
                    m.PartDeltaEvent(delta=m.ThinkingPartDelta(content_delta=thought))
                    | m.PartStartEvent(part=m.ThinkingPart(content=thought))
                ) if thought:
                    await self.job.emit(RunEvent.reasoning(thought))
                case m.PartStartEvent(part=m.FilePart(content=file)):
                    await self.job.emit(RunEvent.element(file))
                case m.PartEndEvent(part=m.NativeToolCallPart() as native):
                    await self.job.emit(_started(native))
                case m.PartStartEvent(part=m.NativeToolReturnPart() as part):
                    done = RunEvent.tool_completed(part.tool_name, part.content, part.tool_call_id)
                    await self.job.emit(done)
                case m.FunctionToolResultEvent(part=part) if part.tool_call_id in self._calls:
                    # It never ran: its name is unknown, its arguments are bad, or it was denied.
                    call, error = self._calls.pop(part.tool_call_id), part.model_response_str()
                    await refuse_call(
                        call.tool_name, _args(call), self.job.run, call.tool_call_id, error
                    )

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        self.job.next_answer()
        self._text.clear()
        return request_context

    async def after_model_request(
        self, ctx: Any, *, request_context: Any, response: m.ModelResponse
    ) -> m.ModelResponse:
        used = response.usage
        model = response.model_name or ""
        await self.job.emit(RunEvent.usage(model, used.input_tokens, used.output_tokens))
        # Its chat completions model says `stop` for a stream that merely ended.
        is_chat = any(kind.__name__ == "OpenAIChatModel" for kind in type(ctx.model).__mro__)
        unfinished = is_chat and "finish_reason" not in (response.provider_details or {})
        require_finished("" if unfinished else response.finish_reason or "stop")
        self._calls = {call.tool_call_id: call for call in response.tool_calls}
        return response

    async def wrap_tool_execute(
        self, ctx: Any, *, call: m.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        self._calls.pop(call.tool_call_id, None)
        if (tool_def.metadata or {}).get("aiui"):
            return await handler(args)
        outcome: Any = None

        async def work() -> Any:
            nonlocal outcome
            try:
                outcome = await handler(args)
            except _TOLD_TO_MODEL as error:
                outcome = error
                raise ToolError(str(error)) from None
            except _STEERING as error:
                raise Escape(error) from None
            if not isinstance(outcome, m.ToolReturn):
                return outcome
            for item in outcome.content or ():
                if not isinstance(item, str):
                    await self.job.emit(RunEvent.element(item))
            return outcome.return_value

        try:
            result = await call_own_tool(
                call.tool_name, _args(call), self.job.run, call.tool_call_id, work
            )
        except Escape as escape:
            self._calls[call.tool_call_id] = call
            raise escape.error from None
        if isinstance(outcome, _TOLD_TO_MODEL):
            raise outcome
        value = for_model(result)
        return replace(outcome, return_value=value) if isinstance(outcome, m.ToolReturn) else value

    async def handle_deferred_tool_calls(
        self, ctx: Any, *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Tools with `requires_approval` are approved in the chat."""
        answers = {}
        for call in requests.approvals:
            await self.job.emit(_started(call))
            answers[call.tool_call_id] = await self.job.run.channel.approve(call.tool_call_id)
        return requests.build_results(approvals=answers) if answers else None

    async def final_text(self, output: Any) -> str | None:
        """Only an output that was not streamed as it stands needs saying."""
        if isinstance(output, DeferredToolRequests):
            raise ProviderError(_("The agent called a tool that this site cannot run."))
        if isinstance(output, str):
            return None if output.strip() == "".join(self._text).strip() else output
        if output is None or isinstance(output, m.BinaryContent):
            return None
        return await shown_as_json(output, self.job.run)


def _started(call: m.BaseToolCallPart) -> RunEvent:
    return RunEvent.tool_started(call.tool_name, _args(call), call.tool_call_id)


def _args(call: m.BaseToolCallPart) -> dict[str, Any]:
    try:
        return call.args_as_dict()
    except (ValueError, AssertionError):
        return {}


def for_model(result: ToolResult) -> Any:
    if result.error:
        raise exceptions.ToolFailed(result.error)
    return result.text
