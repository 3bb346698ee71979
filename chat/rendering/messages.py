"""A whole message: its heading, its parts and the footer with its buttons."""

from collections.abc import Iterable

from django.utils.safestring import SafeString

from django_aiui.chat.rendering.partials import fill, fill_cached
from django_aiui.chat.rendering.parts import render_part
from django_aiui.chat.transcript.parts import Transcript


def render_message(transcript: Transcript, *, readonly: bool = False) -> SafeString:
    """With `readonly` it has no buttons, and needs only `aiui/message_styles.html`."""
    parts = (render_part(part, transcript, readonly=readonly) for part in transcript.parts)
    return assemble(transcript, parts, readonly=readonly)


def assemble(transcript: Transcript, parts: Iterable[str], *, readonly: bool = False) -> SafeString:
    """The message around parts that are already HTML."""
    return fill(
        "message",
        message=transcript,
        heading=_heading(transcript),
        attachments=fill("attachments", message=transcript) if transcript.attachments else "",
        parts=SafeString("".join(parts)),
        footer=render_footer(transcript, readonly=readonly),
    )


def render_footer(transcript: Transcript, *, readonly: bool = False) -> SafeString:
    """All that depends on the message's status."""
    if transcript.live:
        return fill_cached("working", status=transcript.status)
    outcome = actions = versions = ""
    if transcript.status != "completed" or (transcript.role != "user" and not transcript.parts):
        outcome = fill("outcome", message=transcript, readonly=readonly)
    if not readonly:
        actions = fill_cached("actions", role=transcript.role, rating=transcript.rating)
        versions = _versions(transcript)
    return fill("footer", message=transcript, outcome=outcome, actions=actions, versions=versions)


def _heading(transcript: Transcript) -> SafeString:
    named = transcript.role == "assistant" and transcript.agent_name != "default"
    return fill_cached(
        "heading",
        role=transcript.role,
        agent=transcript.agent_name if named else "",
        platform=transcript.platform,
        sender=transcript.sender if transcript.role == "user" else "",
    )


def _versions(transcript: Transcript) -> str:
    ids = transcript.siblings
    if len(ids) < 2 or transcript.message_id not in ids:
        return ""
    at = ids.index(transcript.message_id)
    return fill(
        "versions",
        number=at + 1,
        count=len(ids),
        previous=ids[at - 1] if at else "",
        next=ids[at + 1] if at + 1 < len(ids) else "",
    )
