"""Runs a LangGraph graph, a LangChain agent, or a chain or chat model that takes messages."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import aclosing
from typing import Any
from uuid import UUID

from django.utils.translation import gettext as _
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, ToolException
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphBubbleUp, GraphRecursionError
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from django_aiui.providers.adapters.base import (
    FrameworkProvider,
    Job,
    model_error,
    shown_as_json,
)
from django_aiui.providers.agent.answer import require_finished
from django_aiui.providers.agent.think_tags import ThinkTags
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import PastMessage, RunContext, current_run
from django_aiui.providers.events import RunEvent
from django_aiui.providers.tools import Tool, call_tool, refuse_call, result_text
from django_aiui.providers.tools.threads import invoke

_AT_LENGTH = ("length", "max_tokens", "incomplete")
_PROVIDERS_WITH_REASONS = ("openai", "anthropic")
_LOOK_BACK = 10
"""How many earlier replies are tried for a checkpoint, before the graph starts afresh."""


class LangGraphProvider(FrameworkProvider):
    """`nodes` names those that the user hears; by default, all but tools and middleware."""

    agent_types = (Runnable, StateGraph)

    def __init__(self, *, nodes: Sequence[str] = (), **options: Any) -> None:
        super().__init__(**options)
        self.nodes = nodes

    async def answer(self, job: Job) -> str | None:
        agent, instructions = await self._agent(job)
        # With an id, it replaces the one that a checkpoint holds.
        system = [SystemMessage(instructions, id="aiui-instructions")] if instructions else []
        relay = _Relay(job)
        config: Any = {
            "callbacks": [relay],
            "configurable": {"thread_id": job.run.thread_id, "aiui": job.run},
            "metadata": {"aiui_run": job.run.run_id, "aiui_agent": job.run.agent.name},
        }
        try:
            if isinstance(agent, Pregel):
                await self._run_graph(agent, system, config, relay)
            else:
                await _run_chain(agent, [*system, *await job.messages()], config, relay)
        except GraphRecursionError as error:
            raise ProviderError(_("The agent stopped at its limit of steps.")) from error
        except Exception as error:
            if error is not relay.model_failure:
                raise
            if relay.answering:
                require_finished("")
            raise model_error(error, relay.model) from error
        finally:
            await relay.flush()
        require_finished(relay.finish_reason)
        return None

    async def _agent(self, job: Job) -> tuple[Any, str]:
        """What to run, and the instructions that it has yet to be given."""
        tools = [as_langchain_tool(tool) for tool in job.tools]
        agent, taken = await self.make_agent(job, tools=tools)
        if agent is None:
            model = await invoke(_chat_model, job.default_model())
            return create_agent(model, tools), job.instructions
        for name, wanted in (("model", job.model), ("tools", tools)):
            if wanted and name not in taken:
                message = _("To give this graph `%(name)s`, make it in a function that takes it.")
                raise ProviderError(message % {"name": name})
        agent = agent.compile() if isinstance(agent, StateGraph) else agent
        _refuse_bare_tools(agent)
        return agent, "" if "instructions" in taken else job.instructions

    async def _run_graph(self, graph: Any, system: list[Any], config: Any, relay: "_Relay") -> None:
        job = relay.job
        checkpoint, unseen = await _starting_point(graph, job.run)
        command: Any = {"messages": [*system, *await job.messages(unseen)]}
        start = {**config, "configurable": {**config["configurable"], **checkpoint}}
        while command:
            interrupts: dict[str, Interrupt] = {}
            modes = ["messages", "updates"]
            async with aclosing(
                graph.astream(command, start, stream_mode=modes, subgraphs=True)
            ) as stream:
                async for _namespace, mode, data in stream:
                    if mode == "updates":
                        interrupts |= {each.id: each for each in data.get("__interrupt__", ())}
                        await relay.show_structured(data)
                    elif isinstance(data[0], ToolMessage) or self._speaks(data[1]):
                        await relay.show(data[0])
            if interrupts and not graph.checkpointer:
                raise ProviderError(_("This graph needs a checkpointer to ask a question."))
            answers = {key: await relay.ask(each.value) for key, each in interrupts.items()}
            command, start = Command(resume=answers) if answers else None, config

    def _speaks(self, metadata: dict[str, Any]) -> bool:
        node = metadata.get("langgraph_node", "")
        if self.nodes:
            return node in self.nodes
        in_tool = "|tools:" in f"|{metadata.get('langgraph_checkpoint_ns', '')}"
        return not (in_tool or metadata.get("lc_source"))


async def _run_chain(chain: Any, messages: list[Any], config: Any, relay: "_Relay") -> None:
    structured = None
    async with aclosing(chain.astream(messages, config)) as pieces:
        async for piece in pieces:
            if isinstance(piece, str | AIMessage):
                await relay.show(AIMessage(piece, id="text") if isinstance(piece, str) else piece)
            else:
                structured = piece
    await relay.show_structured({"chain": {"structured_response": structured}})


async def _starting_point(
    graph: Any, run: RunContext
) -> tuple[dict[str, str], Sequence[PastMessage]]:
    """The checkpoint that this branch goes on from, and the messages which that has not seen.

    The thread's latest would bring along a turn that was edited away, or one that was stopped
    with a tool call unanswered.
    """
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        return {}, run.history
    replies = [
        ({"aiui_run": message.run_id}, place + 1)
        for place, message in enumerate(run.history)
        if message.role == "assistant" and message.status == "completed"
    ]
    root = {"checkpoint_ns": "", "thread_id": run.thread_id}
    # Step -1 is the thread's empty state, from before its first message.
    candidates: list[tuple[dict[str, Any], int]] = [
        *reversed(replies[-_LOOK_BACK:]),
        ({"step": -1}, 0),
    ]
    for wanted, seen in candidates:
        if seen:
            wanted["aiui_agent"] = run.agent.name
        found = [each async for each in saver.alist({"configurable": root}, filter=wanted, limit=1)]
        if found:
            return {**root, "checkpoint_id": found[0].checkpoint["id"]}, run.history[seen:]
    return {}, run.history


def _chat_model(name: str) -> Any:
    """A name without a provider, such as `llama3:8b`, is a model of the site's own server."""
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    if ":" in name and name.partition(":")[0] in _BUILTIN_PROVIDERS:
        return init_chat_model(name)
    return init_chat_model(name, model_provider="openai", stream_usage=True)


class _OurTool(BaseTool):
    tool: Tool
    handle_tool_error: bool = True

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return (tool_input, tool_call_id), {}

    async def _arun(self, args: dict[str, Any], call_id: str | None) -> str:
        result = await call_tool(self.tool, args, current_run.get(), call_id)
        if result.error:
            raise ToolException(result.error)
        return result.text

    def _run(self, args: dict[str, Any], call_id: str | None) -> str:
        loop = current_run.get().loop
        return asyncio.run_coroutine_threadsafe(self._arun(args, call_id), loop).result()


def as_langchain_tool(tool: Tool) -> BaseTool:
    """One of our tools, with its permission and approval, for a graph's own list of tools."""
    return _OurTool(
        tool=tool,
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        metadata={"aiui_tool": tool.name},
    )


def _refuse_bare_tools(agent: Any) -> None:
    """LangChain would call them as plain functions, past their permission and approval."""
    for node in getattr(agent, "nodes", {}).values():
        _refuse_bare_tools(node.bound)
        for name, each in getattr(node.bound, "tools_by_name", {}).items():
            if isinstance(getattr(each, "func", None), Tool):
                raise TypeError(f"Give the graph as_langchain_tool({name}), not {name} itself.")


class _Relay(AsyncCallbackHandler):
    """Turns one run of a graph into our events. A sync node calls back from a loop of its own."""

    raise_error = run_inline = True
    ignore_chain = True

    def __init__(self, job: Job) -> None:
        self.job = job
        self.model = ""
        self.model_failure: BaseException | None = None
        self.answering = False
        self.finish_reason = "stop"
        self._task = asyncio.current_task()
        self._message_id: str | None = None
        self._tags = ThinkTags()
        self._waiting: dict[str | None, ToolCall] = {}
        """Calls that a model has made and that no tool has started on."""
        self._running: dict[UUID, tuple[str, dict[str, Any], str]] = {}

    async def show(self, message: AnyMessage) -> None:
        if isinstance(message, ToolMessage) and message.tool_call_id in self._waiting:
            await self._show_unrun(self._waiting.pop(message.tool_call_id), message)
        if not isinstance(message, AIMessage):
            return
        if message.id != self._message_id:
            await self.flush()
            self._message_id = message.id
            self.job.next_answer()
        if isinstance(message.content, str) and not message.additional_kwargs:
            await self._say(*self._tags.split(message.content))
            return
        blocks: list[Any] = message.content_blocks
        for block in blocks:
            if block["type"] == "text":
                await self._say(*self._tags.split(block["text"]))
            elif block["type"] == "reasoning":
                await self._say(block.get("reasoning", ""), "")
            elif block["type"] in ("image", "audio", "video", "file"):
                await self.job.emit(RunEvent.element(block))

    async def show_structured(self, updates: dict[str, Any]) -> None:
        for update in updates.values():
            if isinstance(update, dict) and (output := update.get("structured_response")):
                self.job.next_answer()
                await self._say("", await shown_as_json(output, self.job.run))

    async def flush(self) -> None:
        await self._say(*self._tags.flush())
        self._tags = ThinkTags()

    async def _say(self, reasoning: str, text: str) -> None:
        if reasoning:
            await self.job.emit(RunEvent.reasoning(reasoning))
        if text:
            await self.job.emit(RunEvent.text(text))

    async def _show_unrun(self, call: ToolCall, answer: ToolMessage) -> None:
        """A call to an unknown tool, a rejected one, or one that a node answered by itself."""
        name, args, call_id = call["name"], call["args"], answer.tool_call_id
        if answer.status == "error":
            await refuse_call(name, args, self.job.run, call_id, answer.text)
        else:
            started = RunEvent.tool_started(name, args, call_id)
            await self.job.emit(started, RunEvent.tool_completed(name, answer.content, call_id))

    async def ask(self, request: Any) -> Any:
        """Put an `interrupt()` to the user."""
        match request:
            case {"action_requests": actions}:
                return {"decisions": [{"type": await self._decide(each)} for each in actions]}
            case {"question": question}:
                options = [str(each) for each in request.get("options") or ()]
            case _:
                question, options = result_text(request), []
        answer = await self.job.run.channel.ask(str(question), options)
        if answer is None:
            raise ProviderError(_("The question was not answered in time."))
        return answer

    async def _decide(self, action: dict[str, Any]) -> str:
        name, args = action["name"], action["args"]
        same = (c for c in self._waiting.values() if (c["name"], c["args"]) == (name, args))
        call_id = next((call["id"] for call in same), None) or name
        await self.job.emit(RunEvent.tool_started(name, args, call_id))
        return "approve" if await self.job.run.channel.approve(call_id) else "reject"

    async def _on_loop(self, work: Coroutine[Any, Any, Any]) -> Any:
        return await asyncio.wrap_future(self.job.submit(work))

    async def on_chat_model_start(self, *args: Any, metadata: Any = None, **kwargs: Any) -> None:
        self.model, self.answering = (metadata or {}).get("ls_model_name", ""), False

    async def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        self.answering = True
        # A sync node cannot be cancelled, and before Python 3.12 the `wait_for` around each chunk
        # loses a cancellation that arrives with one.
        if self._task and (self._task.cancelling() or self._task.done()):
            raise asyncio.CancelledError

    async def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.model_failure = error

    async def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        if not isinstance(message, AIMessage):
            return
        if used := message.usage_metadata:
            usage = RunEvent.usage(self.model, used["input_tokens"], used["output_tokens"])
            await self._on_loop(self.job.emit(usage))
        self.finish_reason = _finish_reason(message.response_metadata)
        if message.tool_calls:
            # LangChain completes arguments that were cut short, and would run the call.
            require_finished(self.finish_reason)
        self._waiting |= {call["id"]: call for call in message.tool_calls}

    async def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        name, call_id = serialized["name"], kwargs.get("tool_call_id") or str(run_id)
        self._waiting.pop(call_id, None)
        if (kwargs.get("metadata") or {}).get("aiui_tool") != name:
            args = kwargs.get("inputs") or ({"input": input_str} if input_str != "{}" else {})
            self._running[run_id] = name, args, call_id
            await self._on_loop(self.job.emit(RunEvent.tool_started(name, args, call_id)))

    async def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self._running.pop(run_id, None):
            await self._on_loop(self._complete(*call, output))

    async def _complete(self, name: str, args: dict[str, Any], call_id: str, output: Any) -> None:
        if isinstance(output, Command):
            sent = output.update.get("messages", ()) if isinstance(output.update, dict) else ()
            output = next((each for each in sent if isinstance(each, ToolMessage)), None)
        message = output if isinstance(output, ToolMessage) else None
        if message and message.status == "error":
            await self.job.emit(RunEvent.tool_completed(name, None, call_id, error=message.text))
            return
        stored = await self.job.run.channel.digest(message.content if message else output, args)
        await self.job.emit(RunEvent.tool_completed(name, stored, call_id))
        if message and (stored.elements or stored.full_url):
            # This is the very message that the model and the checkpointer get next.
            message.content = result_text(stored.value)
        if message and message.artifact is not None:
            for element in (await self.job.run.channel.digest(message.artifact, args)).elements:
                await self.job.emit(RunEvent.element(element))

    async def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._running.pop(run_id, None)
        if call and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            name, _args, call_id = call
            told = str(error) if isinstance(error, ToolException) else _("The tool failed.")
            failed = RunEvent.tool_completed(name, None, call_id, error=told, detail=repr(error))
            await self._on_loop(self.job.emit(failed))


def _finish_reason(metadata: dict[str, Any]) -> str:
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    reason = next((str(metadata[key]).lower() for key in keys if metadata.get(key)), "")
    if reason in _AT_LENGTH:
        return "length"
    return reason if metadata.get("model_provider") in _PROVIDERS_WITH_REASONS else "stop"
