"""What tools and providers hand back, as people really write them."""

import base64
import tempfile

from pydantic import BaseModel, HttpUrl

from django_aiui.chat.transcript.parts import ElementPart
from django_aiui.providers import RunEvent, RunEventType
from django_aiui.testing import ScriptedProvider, run_turn
from tests.media.samples import noise
from tests.providers.replies import calls, cards


def shown(result, user):
    provider = ScriptedProvider([RunEvent.tool_completed("make", result, "1")])
    [part] = run_turn("Go", user=user, provider=provider).each(ElementPart)
    return part.element


def test_base64_that_was_left_as_bytes_is_the_image(user):
    element = shown({"image": base64.encodebytes(noise((40, 30)))}, user)
    assert (element["type"], element["width"]) == ("image", 40)


def test_a_named_temporary_file_is_stored(user):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        file.write(b"a,b\n")
        element = shown(file, user)
    assert (element["mime_type"], element["size"]) == ("text/csv", 4)


def test_an_element_may_have_a_pydantic_url(user):
    class Paper(BaseModel):
        type: str = "pdf"
        url: HttpUrl

    assert shown(Paper(url="http://127.0.0.1/a.pdf"), user)["url"] == "http://127.0.0.1/a.pdf"


def test_what_an_async_generator_yields_is_the_result(builtin):
    async def count():
        """Count to two."""
        yield 1
        yield 2

    [card] = cards(builtin(calls("count"), "Done.", tools=[count])("Go"))
    assert card.result == [1, 2]


def test_an_event_may_have_praisonaiuis_further_fields(user):
    step = {"step": "Look", "action": "search", "confidence": 0.9, "next_action": "answer"}
    marks = {"agent_id": "a", "team_id": "t", "time_ms": 1.5, "event_id": "e", "timestamp": 1.0}
    events = [
        RunEvent(type=RunEventType.REASONING_STEP, **step),
        RunEvent(type=RunEventType.RUN_CONTENT, token="Found", **marks),
    ]
    reply = run_turn("Go", user=user, provider=ScriptedProvider(events))
    assert [part.text.strip() for part in reply.parts] == ["Look", "Found"]


def test_one_long_result_does_not_make_the_model_forget_the_chat(builtin, model):
    def dump():
        """Give the whole table."""
        return "a row\n" * 100_000

    send = builtin("Hello, Ada.", calls("dump"), "Many rows.", "Ada.", tools=[dump])
    for message in ("I am Ada", "Show the table", "Who am I?"):
        send(message)
    said = str(model.requests[-1].messages)
    assert "I am Ada" in said and "Many rows." in said
    assert "Shortened from 600,000 characters" in said and len(said) < 10_000
