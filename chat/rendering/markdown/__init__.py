"""Markdown as safe HTML: at once with `render`, or as it arrives with `Stream`."""

from django_aiui.chat.rendering.markdown.oneshot import highlight, render
from django_aiui.chat.rendering.markdown.ops import Op
from django_aiui.chat.rendering.markdown.stream import Stream

__all__ = ["Op", "Stream", "highlight", "render"]
