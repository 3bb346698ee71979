"""Earlier messages, as a provider is given them."""

from uuid import UUID

from django_aiui.chat.messages.parts import ChatMessage, ElementPart, TextPart, ToolPart
from django_aiui.chat.runs.events import stored_images
from django_aiui.chat.store.history import read_range
from django_aiui.media.reading import StoredFile
from django_aiui.providers import PastMessage, PastToolCall

MOST_MESSAGES = 200


def read_past(session_pk: UUID, end: int) -> list[PastMessage]:
    """The newest whole turns above depth `end`."""
    start = max(0, end - MOST_MESSAGES)
    messages = read_range(session_pk, start, end)
    if start and messages and messages[0].role != "user":
        del messages[0]
    return [_past(message) for message in messages]


def _past(message: ChatMessage) -> PastMessage:
    if message.role == "user":
        uploads = [StoredFile(upload) for upload in message.attachments]
        return PastMessage("user", message.content, attachments=uploads)
    by_team = all(part.agent_name for part in message.each(TextPart))
    steps: list[str | PastToolCall] = []
    for part in message.parts:
        if isinstance(part, TextPart) and (by_team or not part.agent_name):
            steps.append(part.text)
        elif isinstance(part, ToolPart):
            images = stored_images(part.elements)
            call = (part.tool_call_id, part.name, part.args, part.status, part.result, images)
            steps.append(PastToolCall(*call))
    of_tools = {element["id"] for card in message.each(ToolPart) for element in card.elements}
    own = (part.element for part in message.each(ElementPart) if part.element["id"] not in of_tools)
    shown = stored_images(own)
    return PastMessage(
        "assistant", message.content, message.status, steps, shown, message.run_id or ""
    )
