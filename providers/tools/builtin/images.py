"""The `generate_image` tool."""

from typing import Any

from django.utils.translation import gettext as _

from django_aiui.conf import config
from django_aiui.providers.context import current_run
from django_aiui.providers.endpoint import Endpoint, ModelError
from django_aiui.providers.tools.definition import ToolError, tool


@tool(icon="🎨", timeout=240)
async def generate_image(prompt: str, size: str = "") -> Any:
    """Make a picture from a description. The user sees it at once.

    Args:
        prompt: All that the picture should show. The image model sees nothing else of this chat.
        size: Such as 1024x1024, only if the user asks for a size.
    """
    body = {"model": config().IMAGE_MODEL, "prompt": prompt} | ({"size": size} if size else {})
    try:
        return await Endpoint.configured().fetch("images/generations", body)
    except ModelError as error:
        # Why a prompt or a size was refused is what the model needs to try again.
        reason = error.reason[:300] if error.fault == "refused" else ""
        if not reason and getattr(current_run.get().user, "is_staff", False):
            reason = error.hint
        failed = _("The picture could not be made.")
        raise ToolError(f"{failed} {reason}".strip()) from error
