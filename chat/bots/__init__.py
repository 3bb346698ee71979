"""Channel bots. To add a platform, subclass `Platform`."""

from django_aiui.chat.bots.platform import File, Incoming, Platform, PlatformError, TryAgain
from django_aiui.chat.bots.posts import Button, Post, Span

__all__ = ["Button", "File", "Incoming", "Platform", "PlatformError", "Post", "Span", "TryAgain"]
