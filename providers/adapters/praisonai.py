"""Runs a PraisonAI `Agent`, `ImageAgent` or `AgentTeam`.

`Agent.chat` runs in a thread, on a copy of the agent whose model calls and tool calls come back to
the run's loop. The SDK's own `iter_stream` allows one round of tools, skips guardrails, hides
errors, and cannot be stopped while it waits for the model.
"""

from dataclasses import replace
from functools import partial

from django.utils.translation import gettext as _

from django_aiui.providers.adapters import praisonai_sdk as sdk
from django_aiui.providers.adapters.base import FrameworkProvider, Job, model_error
from django_aiui.providers.adapters.praisonai_bridge import Bridge, in_own_thread
from django_aiui.providers.adapters.praisonai_speaker import Speaker
from django_aiui.providers.agent.base import model_or_default
from django_aiui.providers.base import ProviderError
from django_aiui.providers.endpoint import ModelError
from django_aiui.providers.events import RunEvent
from django_aiui.providers.tools.threads import invoke


class PraisonAIProvider(FrameworkProvider):
    agent_types = (sdk.Agent, sdk.AgentTeam)

    async def answer(self, job: Job) -> str | None:
        agent, taken = await self.make_agent(job, tools=job.tools)
        if isinstance(agent, sdk.ImageAgent):
            await _draw(agent, job)
            return None
        unused = {name: type(getattr(job, name))() for name in taken - {"run"}}
        bridge = Bridge(replace(job, **unused), await job.messages(), "run" in taken)
        try:
            return await in_own_thread(partial(_chat, bridge, agent))
        finally:
            bridge.stop()


async def _draw(agent: sdk.ImageAgent, job: Job) -> None:
    """Drawing keeps no history, so the agent needs no copy."""
    try:
        result = await invoke(agent.generate_image, job.message)
    except Exception as error:
        raise model_error(error, str(agent.llm)) from error
    if isinstance(result, dict) and result.get("error"):
        raise ModelError("refused", str(agent.llm), str(result["error"]))
    await job.emit(RunEvent.element(result))


def _chat(bridge: Bridge, source: sdk.Agent | sdk.AgentTeam | None) -> str | None:
    if isinstance(source, sdk.AgentTeam):
        return _chat_with_team(bridge, source)
    if source is None:
        told = bridge.job.instructions or "You are a helpful assistant."
        source = sdk.Agent(instructions=told, model=model_or_default(bridge.job.model))
        bridge.job.instructions = ""
    speaker = Speaker(bridge, bridge.job, source, bridge.history)
    speaker.agent.self_reflect |= bridge.job.run.agent.reflection
    answer = speaker.agent.chat(bridge.prompt)
    if answer == "" and speaker.model_calls.wanted_tools:
        raise ProviderError(_("The agent stopped at its limit of steps."))
    return speaker.unsaid(answer)


def _chat_with_team(bridge: Bridge, team: sdk.AgentTeam) -> str:
    def member(agent: sdk.Agent) -> sdk.Agent:
        return Speaker(bridge, bridge.job, agent, bridge.history, agent.display_name).agent

    twin = sdk.copy_team(team, member, bridge.memory_is_scoped)
    final = twin.start(bridge.prompt, output="silent")
    if not isinstance(final, str):
        raise bridge.failure or ProviderError(_("The team ended without an answer."))
    return final
