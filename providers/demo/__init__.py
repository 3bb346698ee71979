"""The offline demo agent."""

from django_aiui.providers.demo.agent import DemoAgent

__all__ = ["DemoAgent"]
