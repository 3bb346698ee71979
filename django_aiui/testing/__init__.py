"""Helpers for testing agents, tools and providers."""

from django_aiui.testing.turns import ScriptedProvider, arun_turn, run_turn

__all__ = ["ScriptedProvider", "arun_turn", "run_turn"]
