"""HTTP to an OpenAI-compatible server."""

from django_aiui.providers.endpoint.client import Endpoint
from django_aiui.providers.endpoint.errors import ModelError

__all__ = ["Endpoint", "ModelError"]
