"""Runs a LangGraph graph, a LangChain agent, or a chain or chat model that takes messages."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from django.utils.translation import gettext as _
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from django_aiui.providers.adapters.base import FrameworkProvider, Job, model_error
from django_aiui.providers.adapters.langgraph_relay import Relay
from django_aiui.providers.adapters.langgraph_tools import adopt_tools, as_langchain_tool
from django_aiui.providers.agent.answer import require_finished
from django_aiui.providers.agent.base import model_or_default
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import PastMessage, RunContext
from django_aiui.providers.tools.threads import invoke

__all__ = ["LangGraphProvider", "as_langchain_tool"]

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
        relay = Relay(job)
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
            model = await invoke(_chat_model, model_or_default(job.model))
            return create_agent(model, tools), job.instructions
        for name, wanted in (("model", job.model), ("tools", tools)):
            if wanted and name not in taken:
                message = _("To give this graph `%(name)s`, make it in a function that takes it.")
                raise ProviderError(message % {"name": name})
        agent = agent.compile() if isinstance(agent, StateGraph) else agent
        adopt_tools(agent)
        return agent, "" if "instructions" in taken else job.instructions

    async def _run_graph(self, graph: Any, system: list[Any], config: Any, relay: Relay) -> None:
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


async def _run_chain(chain: Any, messages: list[Any], config: Any, relay: Relay) -> None:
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
