"""Markdown as safe HTML: at once with `render`, or as it arrives with `Stream`."""

from django_aiui.chat.rendering.markdown.renderer import direction, highlight, render
from django_aiui.chat.rendering.markdown.stream import Stream

__all__ = ["Stream", "direction", "highlight", "render"]
