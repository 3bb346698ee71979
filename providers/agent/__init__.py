"""The built-in agent, for any OpenAI-compatible server."""

from django_aiui.providers.agent.loop import BuiltinAgent

__all__ = ["BuiltinAgent"]
