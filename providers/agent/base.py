"""The options and the failures that the built-in agent and the adapters have in common."""

import logging
from collections.abc import Sequence

from django.utils.translation import gettext as _

from django_aiui.conf import config
from django_aiui.providers.base import BaseProvider, ProviderError
from django_aiui.providers.context import RunContext
from django_aiui.providers.endpoint import ModelError
from django_aiui.providers.events import RunEvent
from django_aiui.providers.tools import ToolNameError, resolver
from django_aiui.providers.tools.definition import ToolOrName, as_tool

logger = logging.getLogger(__name__)


class AgentProvider(BaseProvider):
    """An agent's own `model`, `instructions` and `tools` come before these options."""

    def __init__(
        self,
        *,
        model: str = "",
        instructions: str = "",
        tools: Sequence[ToolOrName] | None = None,
        history_chars: int = 300_000,
    ) -> None:
        self.model = model
        self.instructions = instructions
        # Made once, since a tool keeps the schema that it reads from its function.
        self.tools = tools and [each if isinstance(each, str) else as_tool(each) for each in tools]
        self.history_chars = history_chars

    def check(self) -> list[str]:
        try:
            resolver.validate(each for each in self.tools or () if isinstance(each, str))
        except ToolNameError as error:
            return [str(error)]
        return []

    def chosen_tools(self, run: RunContext) -> Sequence[ToolOrName] | None:
        """None if neither the agent nor the options say."""
        return self.tools if run.agent.tools is None else run.agent.tools


def model_or_default(model: str) -> str:
    if model := model or config().MODEL:
        return model
    raise ProviderError(_("No model is named. Set AIUI_MODEL, or give the agent a model."))


def failure(error: ProviderError, run: RunContext) -> RunEvent:
    """The event that ends a run with `error`."""
    if not isinstance(error, ModelError):
        return RunEvent.failed(str(error))
    logger.warning("The model server failed run %s: %s", run.run_id, error.fault)
    return RunEvent.failed(str(error), detail=error.detail)
