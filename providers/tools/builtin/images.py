"""The `generate_image` tool."""

from typing import Any

from django_aiui.conf import config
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
        reason = f" {error.reason[:300]}" if error.fault == "refused" else ""
        raise ToolError(f"{error}{reason}") from error
