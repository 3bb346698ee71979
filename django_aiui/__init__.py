"""An AI agent chat for Django sites."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from django_aiui.chat.api.python import arun_agent, run_agent
    from django_aiui.chat.refusals import Refusal
    from django_aiui.chat.store.posting import StoredMessage, apost_message, post_message

__all__ = ["Refusal", "StoredMessage", "apost_message", "arun_agent", "post_message", "run_agent"]

_MODULES = {
    "Refusal": "refusals",
    **dict.fromkeys(["StoredMessage", "apost_message", "post_message"], "store.posting"),
    **dict.fromkeys(["arun_agent", "run_agent"], "api.python"),
}


def __getattr__(name: str) -> Any:
    """Django imports this package before the models, which these need, can be loaded."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.chat.{_MODULES[name]}"), name)
