"""Turns messages into HTML, for the page, the live stream, the admin and the export."""

from django_aiui.chat.rendering.live import LiveView
from django_aiui.chat.rendering.messages import render_message

__all__ = ["LiveView", "render_message"]
