"""Runs a Pydantic AI agent, and with it Anthropic, Gemini, Bedrock and the rest of its models."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from pydantic_ai import Agent, exceptions
from pydantic_ai import Tool as PydanticTool
from pydantic_ai import messages as m
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt, UseThreadExecutor
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.toolsets import FunctionToolset

from django_aiui.providers.adapters.base import FrameworkProvider, Job, model_error
from django_aiui.providers.adapters.pydantic_ai_relay import Relay, for_model
from django_aiui.providers.agent.answer import require_finished
from django_aiui.providers.agent.base import model_or_default
from django_aiui.providers.agent.messages import Json
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import current_run
from django_aiui.providers.tools import Tool, call_tool
from django_aiui.providers.tools.threads import invoke


class PydanticAIProvider(FrameworkProvider):
    """`deps` is a function of the `RunContext`. Without it, the agent's deps are that context."""

    agent_types = (AbstractAgent,)

    def __init__(self, *, deps: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.deps = deps

    async def answer(self, job: Job) -> str | None:
        tools = [as_pydantic_tool(tool) for tool in job.tools]
        agent, taken = await self.make_agent(job, tools=tools)
        agent = agent or Agent()
        _refuse_bare_tools(agent)
        model = "" if "model" in taken else job.model
        if not (agent.model or "model" in taken):
            model = model_or_default(model)
        *history, last = await job.messages()
        relay = Relay(job)
        try:
            result = await agent.run(
                _user_content(last),
                message_history=_history(history),
                model=_model_id(model) if model else None,
                instructions=None if "instructions" in taken else job.instructions or None,
                toolsets=[FunctionToolset(tools)] if tools and "tools" not in taken else None,
                deps=await self._deps(job),
                capabilities=[relay, ReinjectSystemPrompt(), UseThreadExecutor(_ToolPool(job))],
                event_stream_handler=relay.stream,
                infer_name=False,
            )
        except exceptions.ModelAPIError as error:
            if getattr(error, "phase", None) == "read":
                require_finished("")
            raise model_error(error, error.model_name) from None
        except exceptions.UsageLimitExceeded as error:
            raise ProviderError(_("The agent stopped at its usage limit.")) from error
        return await relay.final_text(result.output)

    async def _deps(self, job: Job) -> Any:
        make = await invoke(import_string, self.deps) if isinstance(self.deps, str) else self.deps
        return await invoke(make, job.run) if make else job.run


def as_pydantic_tool(tool: Tool) -> PydanticTool[Any]:
    """One of our tools, with its permission and approval, for an agent's `tools=`."""

    async def function(context: Any, /, **args: Any) -> Any:
        return for_model(await call_tool(tool, args, current_run.get(), context.tool_call_id))

    return PydanticTool.from_schema(
        function, tool.name, tool.description, tool.parameters, True, metadata={"aiui": True}
    )


def _refuse_bare_tools(agent: AbstractAgent[Any, Any]) -> None:
    """Pydantic AI would call them as plain functions, past their permission and approval."""

    def inspect(toolset: Any) -> None:
        for name, each in getattr(toolset, "tools", {}).items():
            if isinstance(getattr(each, "function", None), Tool):
                raise TypeError(f"Give the agent as_pydantic_tool({name}), not {name} itself.")

    for toolset in agent.toolsets:
        toolset.apply(inspect)


@dataclass
class _ToolPool(Executor):
    """Runs sync tools in our pool, which closes their database connections."""

    job: Job

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self.job.submit(invoke(function, *args, **kwargs))


def _model_id(name: str) -> str:
    """A name without a provider, such as `llama3:8b`, is a model of the site's own server."""
    try:
        infer_provider_class(name.partition(":")[0] if ":" in name else "")
    except ValueError:
        return f"openai-chat:{name}"
    return name


def _user_content(message: Json) -> str | list[m.UserContent]:
    if isinstance(message["content"], str):
        return message["content"]
    return [
        part["text"] if "text" in part else m.BinaryContent.from_data_uri(part["image_url"]["url"])
        for part in message["content"]
    ]


def _history(messages: Sequence[Json]) -> list[m.ModelMessage]:
    history: list[m.ModelMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        content = message["content"]
        if message["role"] == "user":
            history.append(m.ModelRequest([m.UserPromptPart(_user_content(message))]))
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            history.append(m.ModelRequest([m.ToolReturnPart(names[call_id], content, call_id)]))
        else:
            parts: list[m.ModelResponsePart] = [m.TextPart(content)] if content else []
            for call in message.get("tool_calls", ()):
                names[call["id"]] = name = call["function"]["name"]
                parts.append(m.ToolCallPart(name, call["function"]["arguments"], call["id"]))
            history.append(m.ModelResponse(parts))
    return history
